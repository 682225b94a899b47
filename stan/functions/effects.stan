// Zero-mean Gaussian effects of subjects or items, with sds `sd`. The first effects are correlated,
// with Cholesky factor `correlation`, which may be empty; the rest are independent.

/** The effects' precision matrix. */
matrix effect_precision(vector sd, matrix correlation) {
  int n = rows(correlation);
  matrix[rows(sd), rows(sd)] precision = diag_matrix(inv_square(sd));
  if (n > 0) {
    precision[:n, :n] = chol2inv(diag_pre_multiply(sd[:n], correlation));
  }
  return precision;
}

/** Log density, up to a constant, of effects that hold one group in each row. */
real effects_log_density(matrix effects, vector sd, matrix correlation) {
  matrix[rows(sd), rows(sd)] precision = effect_precision(sd, correlation);
  return -0.5 * sum((effects * precision) .* effects)
         - rows(effects) * (sum(log(sd)) + sum(log(diagonal(correlation))));
}

/** Each subject's coefficients, a row each: from_population * beta + from_subject * u[j]. */
matrix subject_coefficients(vector beta, matrix u, data matrix from_population,
                            data matrix from_subject) {
  row_vector[rows(from_population)] shared = rep_row_vector(0 * beta[1], rows(from_population));
  shared += (from_population * beta)';
  return u * from_subject' + ones_vector(rows(u)) * shared;
}
