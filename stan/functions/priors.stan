// The priors of the population's coefficients, and of the correlations of Gaussian effects.

/**
 * The coefficients' log prior, up to a constant. `standardise` * (beta - mean) has uncorrelated
 * elements of scale one. Each row of `in_term` marks those of one term that share a multivariate
 * t with that term's `df`; the others are normal.
 */
real coefficients_log_prior(vector beta, data vector mean, data matrix standardise,
                            data matrix in_term, data vector df) {
  vector[rows(beta)] squares = square(standardise * (beta - mean));
  vector[rows(beta)] is_normal = 1 - in_term' * ones_vector(rows(df));
  vector[rows(df)] power = df + in_term * ones_vector(rows(beta));
  return -0.5 * (dot_product(is_normal, squares) + dot_product(power, log1p(in_term * squares ./ df)));
}

/**
 * The symmetric matrix with the first elements of `raw` below its diagonal, row after row. The
 * rest move the diagonal along the columns of `unequal`. If `raw` is normal with one sd, the
 * matrix has the same distribution in any orthonormal contrasts of a factor's levels.
 */
matrix symmetric_matrix(vector raw, data matrix unequal) {
  int n = rows(unequal);
  matrix[n, n] x = diag_matrix(sqrt2() * unequal * tail(raw, cols(unequal)));
  for (i in 2:n) {
    for (j in 1:(i - 1)) {
      x[i, j] = raw[choose(i - 1, 2) + j];
      x[j, i] = x[i, j];
    }
  }
  return x;
}

/**
 * The Cholesky factor of a group's covariance matrix, before its sds scale it. The first
 * rows(unequal) effects have learned correlations.
 *
 * With `is_lkj` they are Stan's usual ones. Otherwise the covariance is the matrix exponential of
 * symmetric_matrix(raw), scaled to variances of one (Archakov and Hansen, 2021). A factor's levels
 * then enter as orthonormal contrasts, whose variances may be unequal and are one on average, and
 * `levels` turns those into the effects of the named levels.
 */
matrix effect_factor_jacobian(vector raw, int is_lkj, data matrix levels, data matrix unequal) {
  int n = rows(unequal);
  matrix[rows(levels), rows(levels)] factor = levels;
  if (n > 0 && is_lkj) {
    factor[:n, :n] = cholesky_factor_corr_jacobian(raw, n);
  } else if (n > 0) {
    tuple(matrix[n, n], vector[n]) eigen = eigendecompose_sym(symmetric_matrix(raw, unequal));
    matrix[n, n] covariance = tcrossprod(diag_post_multiply(eigen.1, exp(0.5 * eigen.2)));
    vector[n] mean_variance = (identity_matrix(n) - unequal * unequal') * diagonal(covariance);
    factor[:n, :n] = levels[:n, :n]
                     * diag_pre_multiply(inv_sqrt(mean_variance), cholesky_decompose(covariance));
  }
  return factor;
}

/**
 * The log prior of the `raw` and `factor` of effect_factor_jacobian, with n correlated effects.
 * `argument` has the sd of each raw value, or else is filled with the LKJ's eta.
 */
real correlations_log_prior(vector raw, matrix factor, int n, int is_lkj, data vector argument) {
  if (n > 0 && is_lkj) {
    return lkj_corr_cholesky_lpdf(factor[:n, :n] | argument[1]);
  }
  return -0.5 * dot_self(raw ./ argument);
}
