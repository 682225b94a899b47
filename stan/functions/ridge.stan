// Straightening a curved ridge in each subject's likelihood, such as the LBA's between threshold,
// start range and nondecision time (rtstan/engine/ridge.py).
//
// A few scores, each linear in a subject's theta, say where the subject is along the ridge. A
// quadratic function of them is added to the subject's effects, in directions that leave the scores
// as they were. That change of variables has a Jacobian of one, so the posterior is unchanged.

/** What is added to each subject's effects. `bend` has a matrix for each pair of scores. */
matrix ridge_bend(matrix theta, data array[] matrix direction, data matrix centre,
                  data array[] matrix bend) {
  matrix[rows(theta), size(direction)] score = rep_matrix(0 * sum(theta), rows(theta), size(direction));
  for (a in 1:size(direction)) {
    score[:, a] = (theta .* direction[a]) * ones_vector(cols(theta)) - centre[:, a];
  }
  matrix[rows(theta), cols(bend[1])] total = rep_matrix(0 * sum(theta), rows(theta), cols(bend[1]));
  int pair = 0;
  for (a in 1:size(direction)) {
    for (b in a:size(direction)) {
      pair += 1;
      total += diag_pre_multiply(score[:, a] .* score[:, b] - (a == b), bend[pair]);
    }
  }
  return total;
}
