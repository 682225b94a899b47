// Zero-mean Gaussian effects of subjects or items. Their covariance matrix has the Cholesky factor
// diag(sd) * factor, with `factor` from effect_factor_jacobian (priors.stan).

/** The effects' precision matrix. */
matrix effect_precision(vector sd, matrix factor) {
  return chol2inv(diag_pre_multiply(sd, factor));
}

/**
 * The prior precision of a subject's P effects: its own, then those of each nested session. The
 * rest belong to the contaminants, whose priors are not Gaussian, and get none.
 */
matrix subject_precision(matrix precision, matrix session_precision, int sessions, int P) {
  int G = rows(precision);
  int Q = rows(session_precision);
  matrix[P, P] joint_precision = rep_matrix(0, P, P);
  joint_precision[:G, :G] = precision;
  for (s in 1:sessions) {
    int last = G + s * Q;
    joint_precision[(last - Q + 1):last, (last - Q + 1):last] = session_precision;
  }
  return joint_precision;
}

/** Log density, up to a constant, of effects that hold one group in each row. */
real effects_log_density(matrix effects, vector sd, matrix factor) {
  matrix[rows(sd), rows(sd)] precision = effect_precision(sd, factor);
  return -0.5 * sum((effects * precision) .* effects)
         - rows(effects) * (sum(log(sd)) + sum(log(diagonal(factor))));
}

/** Each subject's coefficients, a row each: from_population * beta + from_subject * u[j]. */
matrix subject_coefficients(vector beta, matrix u, data matrix from_population,
                            data matrix from_subject) {
  row_vector[rows(from_population)] shared = rep_row_vector(0 * beta[1], rows(from_population));
  shared += (from_population * beta)';
  return u * from_subject' + ones_vector(rows(u)) * shared;
}

/**
 * The table of distinct parameter values. The linear predictors are design * [theta, w], with the
 * design in compressed sparse rows. The first linked[1] have a log link, the next linked[2] a logit
 * link and the rest none. The `fixed` values follow them.
 */
vector cell_values(matrix theta, matrix w, data vector design, array[] int column, array[] int start,
                   array[] int linked, data vector fixed) {
  int first_item = num_elements(theta) + 1;
  int predictors = size(start) - 1;
  vector[num_elements(theta) + num_elements(w)] coefficients;
  coefficients[:(first_item - 1)] = to_vector(theta);
  if (num_elements(w)) {
    coefficients[first_item:] = to_vector(w);
  }
  vector[predictors] linear
    = csr_matrix_times_vector(predictors, rows(coefficients), design, column, start, coefficients);
  vector[predictors + rows(fixed)] value = rep_vector(0 * sum(coefficients[:1]), predictors + rows(fixed));
  if (linked[1]) {
    value[:linked[1]] = exp(linear[:linked[1]]);
  }
  if (linked[2]) {
    value[(linked[1] + 1):sum(linked)] = inv_logit(linear[(linked[1] + 1):sum(linked)]);
  }
  if (sum(linked) < predictors) {
    value[(sum(linked) + 1):predictors] = linear[(sum(linked) + 1):];
  }
  if (rows(fixed)) {
    value += append_row(zeros_vector(predictors), fixed);
  }
  return value;
}
