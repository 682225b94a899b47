// Pieces of cyclic_race.stan. Equation numbers are those of Kunkel et al. (2019); times are in ms.

/**
 * The thresholds and rates of Eq. 3.1 in unit-noise terms, as the table that racing.stan reads.
 * An inverse Gaussian with mean alpha / nu and shape alpha has threshold sqrt(alpha) and rate
 * nu / sqrt(alpha).
 *
 * The table starts with the threshold of every subject at every column of `basis`, for one process
 * and then the other. A rate follows for each pair of `nu_at` and `alpha_at`.
 */
vector cyclic_values(matrix theta, data matrix rate_design, data matrix basis,
                     array[] int nu_at, array[] int alpha_at) {
  int K = rows(basis);
  int last = rows(rate_design);
  int size_of_one = rows(theta) * cols(basis);
  vector[rows(theta) * cols(rate_design)] nu
    = exp(to_vector(theta[:, :last] * rate_design));  // Eq. 3.4 and 3.5
  vector[2 * size_of_one + size(nu_at)] value;
  for (s in 1:2) {
    matrix[rows(theta), K] half_phi = 0.5 * theta[:, (last + (s - 1) * K + 1):(last + s * K)];
    value[((s - 1) * size_of_one + 1):(s * size_of_one)] = exp(to_vector(half_phi * basis));  // Eq. 3.6
  }
  vector[size(nu_at)] rate = nu[nu_at] ./ value[alpha_at];
  value[(2 * size_of_one + 1):] = rate;
  return value;
}

/**
 * The log density of each trial under H, times its odds, with a response made at random.
 * A row of `lapse` holds a subject's log a and log b.
 */
vector slow_log_density(vector log_odds, matrix lapse, data vector log_rt, array[] int subject) {
  vector[rows(lapse)] a = exp(lapse[:, 1]);
  vector[rows(lapse)] log_b = lapse[:, 2];
  vector[rows(lapse)] log_weight = log_odds - log2();
  vector[size(subject)] location = a[subject];
  vector[size(subject)] log_scale = log_b[subject];
  return log_weight[subject] + lognormal_log_density(log_rt, location, log_scale);
}

// The other functions are changes of variables, which turn standard normals z into quantities near
// their conditional posterior. They affect the sampler's speed, not the model.

/**
 * Each subject's coefficients (a row each) less their prior mean. Along the rows of `axes[j]` the
 * pilot's posterior is independent, with mean `pull[j]` and variance 1. The prior on the gap between
 * the two thresholds gives `gap_share[j]` of that precision, and is now `ratio` times as precise.
 */
matrix coefficients_jacobian(matrix z, real ratio, data array[] matrix axes, data matrix pull,
                             data matrix gap_share) {
  matrix[rows(z), cols(z)] sd = inv_sqrt((1 - gap_share) + ratio * gap_share);
  matrix[rows(z), cols(z)] along = sd .* (z + sd .* pull);
  matrix[rows(z), cols(z)] coefficients;
  for (j in 1:rows(z)) {
    coefficients[j] = along[j] * axes[j];
  }
  jacobian += sum(log(sd));
  return coefficients;
}

/**
 * Lopsided values from normal scores, along lines that are steeper below a bend. A row of `line`
 * has an intercept, a slope, the score at the bend, and the slope's relative growth below it.
 */
vector bent_jacobian(vector score, data matrix line) {
  vector[rows(score)] depth = 2 * (line[:, 3] - score);
  jacobian += sum(log1p(line[:, 4] .* inv_logit(depth)));
  return line[:, 1] + line[:, 2] .* (score - 0.5 * line[:, 4] .* log1p_exp(depth));
}

/** One mean, with the prior N(0, prior_variance), of which there are several noisy estimates. */
real common_mean_jacobian(real z, real prior_variance, vector estimates, vector variances) {
  real variance = inv(inv(prior_variance) + sum(inv(variances)));
  jacobian += 0.5 * log(variance);
  return variance * sum(estimates ./ variances) + sqrt(variance) * z;
}

/** Several means, each with its own normal prior and one noisy estimate. */
vector own_means_jacobian(vector z, vector prior_means, vector prior_variances, vector estimates,
                          vector variances) {
  vector[rows(z)] variance = inv(inv(prior_variances) + inv(variances));
  jacobian += 0.5 * sum(log(variance));
  return variance .* (prior_means ./ prior_variances + estimates ./ variances) + sqrt(variance) .* z;
}
