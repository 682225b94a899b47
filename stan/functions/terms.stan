// The likelihood is computed from plain numbers, with its derivatives written out: for these long
// vectors that is several times faster than Stan's automatic differentiation.
//
// A matrix of "terms" has a row for each density or probability. Its first column is the log of
// that, and the others are the log's derivatives in whatever it depends on.

/** The log of zero, in terms. Unlike minus infinity, it can be subtracted from itself. */
real log_zero() {
  return -1e300;
}

/** The terms of n weighted sums. Row i of `terms` is part of sum owner[i]. */
matrix summed_terms(matrix terms, vector weight, array[] int owner, int n) {
  vector[n] largest = rep_vector(log_zero(), n);
  for (i in 1:rows(terms)) {
    largest[owner[i]] = terms[i, 1] > largest[owner[i]] ? terms[i, 1] : largest[owner[i]];
  }
  vector[rows(terms)] relative = terms[:, 1] - largest[owner];
  vector[rows(terms)] part = weight .* exp_of_small(relative);
  matrix[n, cols(terms)] sums = rep_matrix(0, n, cols(terms));
  for (i in 1:rows(terms)) {
    int row = owner[i];
    sums[row, 1] += part[i];
    for (c in 2:cols(terms)) {
      sums[row, c] += part[i] * terms[i, c];
    }
  }
  vector[n] total = sums[:, 1];
  vector[n] inverse = inv(total);
  matrix[n, cols(terms)] summed = diag_pre_multiply(inverse, sums);
  summed[:, 1] = largest + log(total);
  return summed;
}

/** The terms of each row's difference. */
matrix subtracted_terms(matrix larger, matrix smaller) {
  vector[rows(larger)] log_ratio = -abs(larger[:, 1] - smaller[:, 1]);
  vector[rows(larger)] ratio = exp_of_small(log_ratio);
  vector[rows(larger)] left = abs(1 - ratio) + 1e-200;
  vector[rows(larger)] inverse = inv(left);
  matrix[rows(larger), cols(larger)] difference
    = diag_pre_multiply(inverse, larger - diag_pre_multiply(ratio, smaller));
  difference[:, 1] = larger[:, 1] + log(left);
  return difference;
}
