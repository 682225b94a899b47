// Pieces of cyclic_race.stan. Equation numbers are those of Kunkel et al. (2019).

/**
 * The thresholds and rates of Eq. 3.1, as the table that families/race.stan reads. That works in
 * seconds and with unit noise: an inverse Gaussian with mean alpha / nu and shape alpha, in ms, has
 * the threshold sqrt(alpha / 1000) and the rate nu / threshold.
 *
 * The table starts with the threshold of every subject at every column of `basis`, for one process
 * and then the other. A rate follows for each pair of `nu_at` and `alpha_at`, and last a zero.
 */
vector cyclic_values(matrix theta, data matrix rate_design, data matrix basis,
                     array[] int nu_at, array[] int alpha_at) {
  int K = rows(basis);
  int last = rows(rate_design);
  int per_process = rows(theta) * cols(basis);
  vector[rows(theta) * cols(rate_design)] nu
    = exp(to_vector(theta[:, :last] * rate_design));  // Eq. 3.4 and 3.5
  vector[2 * per_process + size(nu_at) + 1] value
    = rep_vector(0 * sum(nu[:1]), 2 * per_process + size(nu_at) + 1);
  for (s in 1:2) {
    // B-splines sum to one, so the change of unit can be made in their coefficients.
    matrix[rows(theta), K] half_phi
      = 0.5 * (theta[:, (last + (s - 1) * K + 1):(last + s * K)] - log(1000));
    value[((s - 1) * per_process + 1):(s * per_process)] = exp(to_vector(half_phi * basis));  // Eq. 3.6
  }
  vector[size(nu_at)] rate = nu[nu_at] ./ value[alpha_at];
  value[(2 * per_process + 1):(2 * per_process + size(nu_at))] = rate;
  return value;
}

// The other functions are changes of variables, which turn standard normals z into quantities near
// their conditional posterior. They affect the sampler's speed, not the model.

/**
 * Each subject's coefficients (a row each) less their prior mean. Along the rows of `axes[j]` the
 * pilot's posterior is independent, with mean `shift[j]` and variance 1. The prior on the gap between
 * the two thresholds gives `gap_share[j]` of that precision, and is now `ratio` times as precise.
 */
matrix coefficients_jacobian(matrix z, real ratio, data array[] matrix axes, data matrix shift,
                             data matrix gap_share) {
  matrix[rows(z), cols(z)] sd = inv_sqrt((1 - gap_share) + ratio * gap_share);
  matrix[rows(z), cols(z)] along = sd .* (z + sd .* shift);
  matrix[rows(z), cols(z)] coefficients;
  for (j in 1:rows(z)) {
    coefficients[j] = along[j] * axes[j];
  }
  jacobian += sum(log(sd));
  return coefficients;
}

/**
 * Skewed values from normal scores, along lines that are steeper below a bend. A row of `line`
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
vector each_mean_jacobian(vector z, vector prior_means, vector prior_variances, vector estimates,
                          vector variances) {
  vector[rows(z)] variance = inv(inv(prior_variances) + inv(variances));
  jacobian += 0.5 * sum(log(variance));
  return variance .* (prior_means ./ prior_variances + estimates ./ variances) + sqrt(variance) .* z;
}
