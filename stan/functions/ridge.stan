// Straightening a curved ridge in each subject's likelihood, such as the LBA's between threshold,
// start range and nondecision time (rtstan/engine/ridge.py).
//
// A few scores say where a subject is along the ridge. Each is (exp(k x) - 1) / k, where x is linear
// in the subject's theta: that is x itself if k is tiny, and otherwise undoes a log link. A quadratic
// function of the scores is added to the subject's effects, in directions that leave every x as it
// was. That change of variables has a Jacobian of one, so the posterior is unchanged.

/** What is added to each subject's effects. `bend` has a matrix for each score, then for each pair. */
matrix ridge_bend(matrix theta, data array[] matrix direction, data matrix centre, data matrix k,
                  data array[] matrix bend) {
  int n = size(direction);
  matrix[rows(theta), n] x = rep_matrix(0 * sum(theta), rows(theta), n);
  for (a in 1:n) {
    x[:, a] = (theta .* direction[a]) * ones_vector(cols(theta));
  }
  matrix[rows(theta), n] score = (exp(k .* (x - centre)) - 1) ./ k;
  matrix[rows(theta), cols(bend[1])] total = rep_matrix(0 * sum(theta), rows(theta), cols(bend[1]));
  int pair = n;
  for (a in 1:n) {
    total += diag_pre_multiply(score[:, a], bend[a]);
    for (b in a:n) {
      pair += 1;
      total += diag_pre_multiply(score[:, a] .* score[:, b] - (a == b), bend[pair]);
    }
  }
  return total;
}
