// Trials that do not come from the modelled process. Times are in seconds.

/** Log density of a log-normal RT, given the log of that RT. */
vector lognormal_log_density(vector log_time, vector location, vector log_scale) {
  return -0.5 * square((log_time - location) .* exp(-log_scale)) - log_scale
         - (log_time + 0.5 * log(2 * pi()));
}

/** Probability that a log-normal RT is over, given the log of the time. */
vector lognormal_finished(vector log_time, vector location, vector log_scale) {
  return 0.5 * erfc((location - log_time) .* exp(-log_scale) / sqrt(2));
}

/**
 * Log odds of each subject's (row's) contaminant kinds against the modelled process, from
 * unconstrained values: odds = softplus(x)^2 / `trials`. A share that few trials support has a
 * steep wall in its logit, which holds the step size down; in x its curvature is bounded.
 */
matrix share_log_odds(matrix x, data vector trials) {
  return 2 * log(log1p_exp(x)) - rep_matrix(log(trials), cols(x));
}

/**
 * Each subject's Dirichlet log prior, up to a constant, as a density in the x of share_log_odds.
 * The first `concentration` belongs to the modelled process.
 */
vector share_log_prior(matrix x, matrix log_odds, data vector concentration) {
  vector[cols(x)] ones = ones_vector(cols(x));
  return log_odds * concentration[2:] - sum(concentration) * log1p(exp(log_odds) * ones)
         - (log1p_exp(-x) + log(log1p_exp(x))) * ones;
}

/** Each subject's log prior, up to a constant, for a row of log a and log b: both are normal. */
vector lapse_log_prior(matrix lapse, data vector mean, data vector sd) {
  return -0.5 * square(lapse - rep_matrix(mean', rows(lapse))) * inv_square(sd);
}
