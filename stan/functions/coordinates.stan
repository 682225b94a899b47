// The coordinates in which a decomposition's intercepts vary between subjects, and are sampled.
//
// The data fix the mean and sd of RT far better than they divide them between decision time and
// sensorimotor time. In these coordinates the ridges of the likelihood are therefore straight:
//
//   1. mean_rt           log(decision mean + sensorimotor mean)
//   2. ratio             log(sensorimotor mean / decision mean)
//   3. spread            log c, where the decision variance is c^4 / (c^2 + sensorimotor sd^2);
//                        c is about the sd of RT
//   4. sensorimotor_sd   x, where that sd is log(1 + exp(x)) times sd_unit
//
// They stand for the decision mean, sensorimotor mean, decision shape and sensorimotor sd, in that
// order. `estimated` is above zero for each of those that is estimated. One that is fixed has its
// log as its coordinate, and so do both means if either is fixed. Times are in seconds.

/** The logs of the four parameters, from a row of coordinates for each subject. */
matrix log_intercepts(matrix x, array[] int estimated, int family, real sd_unit) {
  matrix[rows(x), 4] y = 0 * x + x;
  if (estimated[1] && estimated[2]) {
    y[:, 1] = x[:, 1] - log1p_exp(x[:, 2]);
    y[:, 2] = x[:, 1] - log1p_exp(-x[:, 2]);
  }
  if (estimated[4]) {
    y[:, 4] = log(sd_unit * log1p_exp(x[:, 4]));
  } else if (family == exponential_family()) {
    y[:, 4] = y[:, 2];
  }
  if (estimated[3]) {
    // An inverse Gaussian's shape is its mean cubed, over its variance.
    vector[rows(x)] sensorimotor_variance = (family != constant_family()) * exp(2 * y[:, 4]);
    y[:, 3] = 3 * y[:, 1] - 4 * x[:, 3] + log(exp(2 * x[:, 3]) + sensorimotor_variance);
  }
  return y;
}

/**
 * The log Jacobian, up to a constant, of the change from one subject's coordinates x to the scales
 * of the priors: the first three of the logs y, and the sensorimotor sd itself.
 */
real log_jacobian_of_intercepts(row_vector x, row_vector y, array[] int estimated) {
  real total = 0;
  if (estimated[3]) {
    total += log(2 - exp(3 * y[1] - y[3] - 2 * x[3]));  // the exponential is c^2 / (c^2 + sd^2)
  }
  if (estimated[4]) {
    total += log_inv_logit(x[4]);
  }
  return total;
}
