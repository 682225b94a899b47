// The density of RT = decision time + sensorimotor time + Gaussian noise (Meibodi et al., 2022,
// Eq. 1), with the components integrated out. Include numerics.stan, wald.stan and
// convolution_nodes.stan first.
//
// Decision time is Wald: inverse Gaussian with mean threshold / rate and shape threshold^2.
// Times are in seconds and densities per second. Every vector has one element a row.
//
// Each integral is a trapezoid rule over the range where that row's integrand lives, in a variable
// that makes it nearly Gaussian, for which that rule converges very fast. The integrals take a
// `moment`: 0 for the density, 1 for the density times the expected decision time.
//
// Where the density is above exp(-15) per ms, the error in its log is below 1e-3 for decision
// shapes from 0.1 s and sensorimotor sds up to 0.2 s. The exception is the foot of the leading
// edge in the gamma and exponential families, where a noise sd of 2 ms makes it a few times that,
// and a few percent for RTs under 15 ms.

int gaussian_family() { return 1; }
int laplace_family() { return 2; }
int gamma_family() { return 3; }
int exponential_family() { return 4; }
int constant_family() { return 5; }

/** The Wald density at t, times t^moment. */
vector wald_moment(vector t, vector threshold, vector rate, int moment) {
  vector[rows(t)] integrand = wald_density(t, threshold, rate);
  if (moment == 1) {
    integrand = integrand .* t;
  }
  return integrand;
}

/**
 * Wald plus Gaussian with mean zero and `variance` > 0, at any real x.
 * The nodes are evenly spaced in the fourth root of the decision time.
 */
vector wald_plus_gaussian(vector x, vector threshold, vector rate, vector variance, int moment) {
  int n = rows(x);
  int nodes = 10;
  vector[n] shape = square(threshold);
  vector[n] tilted_x = x - 0.5 * square(rate) .* variance;
  vector[n] cubic_constant = 0.5 * shape .* variance;
  vector[n] peak = cubic_root(tilted_x, cubic_constant);
  vector[n] wald = shape ./ peak;
  vector[n] kernel = square(peak) ./ variance;
  vector[n] root = sqrt(sqrt(peak .* gaussian_lower_end(wald, kernel)));
  vector[n] spacing = (sqrt(sqrt(peak .* gaussian_upper_end(wald, kernel))) - root) / (nodes - 1);
  vector[n] curvature = -0.5 * inv(variance);
  vector[n] total = rep_vector(0, n);
  for (node in 1:nodes) {
    vector[n] root_squared = square(root);
    vector[n] t = square(root_squared);
    total += wald_moment(t, threshold, rate, moment) .* exp(curvature .* square(x - t))
             .* root_squared .* root;
    root += spacing;
  }
  return (4 / sqrt(2 * pi())) * total .* spacing .* inv_sqrt(variance);
}

/**
 * Wald plus Gaussian noise at t, by the three-point Gauss-Hermite rule: for a noise sd that is
 * small beside the width of the Wald's leading edge. `noise_step` is sqrt(3) times that sd.
 */
vector blurred_wald(vector t, vector threshold, vector rate, vector noise_step, int moment) {
  vector[rows(t)] shifted = t - noise_step;
  vector[rows(t)] before = positive_part(shifted);
  vector[rows(t)] after = t + noise_step;
  return (wald_moment(before, threshold, rate, moment) + 4 * wald_moment(t, threshold, rate, moment)
          + wald_moment(after, threshold, rate, moment)) / 6;
}

/**
 * Wald plus gamma (mean and sd > 0) plus noise (sd above 0 and at most 3 ms), at any real rt.
 *
 * A nearly Gaussian gamma takes the noise in: their sum is the shifted gamma with the same first
 * three cumulants. A skewed gamma leaves the noise to the Wald. The nodes are evenly spaced in the
 * log odds of decision time to gamma time.
 */
vector wald_plus_gamma(vector rt, vector threshold, vector rate, vector gamma_mean,
                       vector gamma_sd, real noise_sd, int moment) {
  int n = rows(rt);
  int nodes = 14;
  vector[n] gamma_variance = square(gamma_sd);
  vector[n] gamma_scale = gamma_variance ./ gamma_mean;
  vector[n] left_to_wald = inv(1 + square(gamma_mean ./ gamma_scale / 200));
  vector[n] noise_step = (sqrt(3) * noise_sd) * sqrt(left_to_wald);
  vector[n] variance = gamma_variance + square(noise_sd) * (1 - left_to_wald);
  // The second term bounds the shape, and so the rounding error, as the sd goes to zero.
  vector[n] scale = gamma_scale .* gamma_variance ./ variance
                    + (noise_sd / 3000) * (1 - left_to_wald);
  vector[n] shape = variance ./ square(scale);
  vector[n] shifted = rt - gamma_mean + shape .* scale;
  vector[n] x = positive_part(shifted) + 1e-12;
  vector[n] scaled_x = x ./ scale;

  vector[n] wald = square(threshold) ./ x;
  vector[n] balance = 0.5 * square(rate) .* x - scaled_x + shape;
  vector[n] s = gamma_peak(wald, shape, balance);
  vector[n] wald_at_peak = wald .* (1 + s);
  vector[n] odds = gamma_lower_end(wald_at_peak, shape, s);
  vector[n] spacing = log(gamma_upper_end(wald_at_peak, shape, s) ./ odds) / (nodes - 1);
  vector[n] growth = exp(spacing);
  vector[n] normaliser = lgamma(shape);
  vector[n] total = rep_vector(0, n);
  if (noise_sd > 0.003) {
    reject("The gamma and exponential families need a noise sd of at most 0.003 s, not ", noise_sd);
  }
  for (node in 1:nodes) {
    vector[n] gamma_share = inv(1 + odds);
    vector[n] t = x .* odds .* gamma_share;
    vector[n] y = scaled_x .* gamma_share;
    vector[n] integrand = blurred_wald(t, threshold, rate, noise_step, moment)
                          .* exp(shape .* log(y) - y - normaliser) .* t;
    if (node == nodes) {
      // All further nodes form a geometric series, which matters where the shape is small.
      integrand = integrand ./ -expm1(-shape .* spacing);
    }
    total += integrand;
    odds = odds .* growth;
  }
  return total .* spacing ./ x;
}

/**
 * A symmetric family as a mixture of Gaussians: a row for each, with its weight and its variance
 * as a multiple of the family's. A Laplace's multiple u is exponential with mean 1; its rows are
 * the eight-point rule for u that keeps the total and the mean at 1 and was fitted to minimise the
 * largest error in the log density, over sds up to 0.2 s. A Gaussian quadrature needs twelve.
 */
array[,] real gaussian_mixture(int family) {
  array[family == laplace_family() ? 8 : 1, 2] real mixture;
  if (family == laplace_family()) {
    mixture = {{0.0223470, 0.0083164}, {0.0829104, 0.0583327}, {0.1878450, 0.2099617},
               {0.2779473, 0.5592517}, {0.2548348, 1.2233144}, {0.1370455, 2.3568613},
               {0.0348052, 4.2546790}, {0.0022647, 7.6256877}};
  } else if (family == gaussian_family()) {
    mixture = {{1.0, 1.0}};
  } else if (family == constant_family()) {
    mixture = {{1.0, 0.0}};
  } else {
    reject("There is no sensorimotor family ", family);
  }
  return mixture;
}

/** The integral over decision time t of t^moment times the joint density of t and the RT. */
vector convolution_moment(vector rt, vector threshold, vector rate, vector sensorimotor_mean,
                          vector sensorimotor_sd, real noise_sd, int family, int moment) {
  vector[rows(rt)] total = rep_vector(0, rows(rt));
  if (family == gamma_family() || family == exponential_family()) {
    vector[rows(rt)] spread = sensorimotor_sd;
    if (family == exponential_family()) {
      spread = sensorimotor_mean;
    }
    total += wald_plus_gamma(rt, threshold, rate, sensorimotor_mean, spread, noise_sd, moment);
  } else {
    array[size(gaussian_mixture(family)), 2] real mixture = gaussian_mixture(family);
    vector[rows(rt)] x = rt - sensorimotor_mean;
    for (k in 1:size(mixture)) {
      vector[rows(rt)] variance = square(noise_sd) + mixture[k, 2] * square(sensorimotor_sd);
      total += mixture[k, 1] * wald_plus_gaussian(x, threshold, rate, variance, moment);
    }
  }
  return total;
}

/**
 * Density of each RT, which may be any real number; every other argument is positive.
 * Sensorimotor time is given by its mean and sd; the exponential and constant families ignore the
 * sd. Far in the tails the density underflows, with a finite gradient: mix it before taking logs.
 */
vector convolution_density(vector rt, vector threshold, vector rate, vector sensorimotor_mean,
                           vector sensorimotor_sd, real noise_sd, int family) {
  return convolution_moment(rt, threshold, rate, sensorimotor_mean, sensorimotor_sd, noise_sd,
                            family, 0);
}

/**
 * For each RT: its density, and its expected decision time and sensorimotor time if the trial is no
 * outlier. All three are zero where the density is below 1e-200. For generated quantities.
 *
 * By Tweedie's formula the expected noise is -noise_sd^2 times the slope of the log density, and
 * the sensorimotor time is what remains of the RT.
 */
matrix convolution_expectations(data vector rt, data vector threshold, data vector rate,
                                data vector sensorimotor_mean, data vector sensorimotor_sd,
                                data real noise_sd, int family) {
  real nudge = noise_sd / 100;
  array[4] real offsets = {0, 0, -nudge, nudge};
  array[4] int moments = {0, 1, 0, 0};
  matrix[rows(rt), 4] integral;
  matrix[rows(rt), 3] expected = rep_matrix(0, rows(rt), 3);
  for (k in 1:4) {
    integral[:, k] = convolution_moment(rt + offsets[k], threshold, rate, sensorimotor_mean,
                                        sensorimotor_sd, noise_sd, family, moments[k]);
  }
  for (i in 1:rows(rt)) {
    if (min(integral[i]) > 1e-200) {
      real decision = integral[i, 2] / integral[i, 1];
      real noise = -square(noise_sd) * log(integral[i, 4] / integral[i, 3]) / (2 * nudge);
      expected[i] = [integral[i, 1], decision, rt[i] - decision - noise];
    }
  }
  return expected;
}
