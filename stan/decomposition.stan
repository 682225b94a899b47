// RT as decision time + sensorimotor time + noise, mixed with uniform outliers (Meibodi et al.,
// 2022), with the components integrated out and subjects pooled. Times are in seconds.
//
// Subject j has a row of theta, from_population * beta + from_subject * u[j]: the K coordinates of
// natural_scale, then the shares of outliers and, where there are any, of omissions.
//
// A trial's likelihood is the mass of its row, in which the sum of the components has weight 1 and
// each other kind of trial its odds, over the mass of its window: all that could have entered the data.
//
// The program samples, or gives a pilot the gradients of each subject's likelihood, or evaluates
// that likelihood at given draws.
functions {
  #include functions/wald.stan
  #include functions/convolution_nodes.stan
  #include functions/convolution.stan
  #include functions/contaminants.stan
  #include functions/effects.stan
  #include functions/whitening.stan
  #include functions/printing.stan

  /**
   * Each row's decision mean, decision shape, sensorimotor mean and sensorimotor sd.
   *
   * The data fix the mean and sd of RT far better than they divide them between the components.
   * These coordinates keep the two apart, so that the ridges of the likelihood are straight:
   *   1. the log of the mean RT;
   *   2. the log of the sensorimotor mean over the decision mean;
   *   3. the log of a spread c, where the decision variance is c^4 / (c^2 + sd^2), or about c^2 - sd^2;
   *   4. if the family has a free sd, the x for which it is softplus(x) times 10 ms.
   */
  matrix natural_scale(matrix theta, int family) {
    vector[rows(theta)] decision_mean = exp(theta[:, 1]) .* inv_logit(-theta[:, 2]);
    vector[rows(theta)] sensorimotor_mean = decision_mean .* exp(theta[:, 2]);
    vector[rows(theta)] spread_squared = exp(2 * theta[:, 3]);
    vector[rows(theta)] sensorimotor_sd = (family == exponential_family()) * sensorimotor_mean;
    if (family != exponential_family() && family != constant_family()) {
      sensorimotor_sd += 0.01 * log1p_exp(theta[:, 4]);
    }
    matrix[rows(theta), 4] value = 0 * theta[:, :4];
    value[:, 1] = decision_mean;
    value[:, 2] = decision_mean .* square(decision_mean ./ spread_squared)
                  .* (spread_squared + square(sensorimotor_sd));
    value[:, 3] = sensorimotor_mean;
    value[:, 4] = sensorimotor_sd;
    return value;
  }

  /** Each row's log mass: `other`, plus a response's density or another row's probability. */
  vector row_log_mass(vector density, vector other, data vector whole, data vector integral,
                      array[] int column, array[] int start) {
    int N = rows(other) - rows(whole);
    vector[rows(other)] mass = other + append_row(zeros_vector(N), whole);
    mass[:N] = mass[:N] + density[:N];
    if (rows(integral)) {
      mass[(N + 1):] = mass[(N + 1):] + csr_matrix_times_vector(rows(whole), rows(density), integral,
                                                                column, start, density);
    }
    return log(mass);
  }
}
data {
  int<lower=0, upper=1> sampling;
  int<lower=0, upper=1 - sampling> piloting;

  int<lower=1> J;  // subjects
  int<lower=1, upper=5> family;
  real<lower=0> noise_sd;

  // The times at which the density is needed: N responses, then the nodes of integrals over time.
  int<lower=1> M;
  int<lower=0, upper=M> N;
  vector[M] time;
  array[M] int<lower=1, upper=J> time_subject;

  // The rows: the N responses, then omissions and windows, whose probabilities under the sum of
  // the components are whole + integral * density, in sparse rows.
  int<lower=N + 1> R;
  vector[R] weight;  // how many trials a row stands for; negative for a window
  array[R] int<lower=1, upper=J> subject;
  vector<lower=0, upper=1>[R - N] whole;
  int<lower=0> nonzero;
  vector[nonzero] integral;
  array[nonzero] int<lower=N + 1, upper=M> integral_column;
  array[R - N + 1] int<lower=1, upper=nonzero + 1> integral_start;

  // Outliers, then omissions if they have a share.
  int<lower=1, upper=2> shares;
  matrix<lower=0>[R, shares] share_mass;
  vector<lower=1>[J] share_trials;
  vector<lower=0>[shares + 1] concentration;

  // The hierarchy. u holds a subject's G effects, none if there is one subject, then the shares.
  int<lower=3, upper=4> K;
  int<lower=0, upper=K> G;
  matrix[K + shares, K] from_population;
  matrix[K + shares, G + shares] from_subject;
  vector[3] log_prior_mean;  // of the central subject's decision mean and shape and sensorimotor mean
  vector<lower=0>[3] log_prior_sd;
  vector<lower=0>[K - 3] sensorimotor_sd_prior_sd;
  vector<lower=0>[G] sd_prior_sd;
  real<lower=0> lkj_eta;

  // From the pilot (functions/whitening.stan).
  vector[K * sampling] beta_centre;
  matrix[K * sampling, K] beta_scale;
  matrix[J * sampling, choose(G + shares + 1, 2)] curvature;
  vector[J * (G + shares) * sampling] shift;
  matrix[J * (G + shares) * sampling, K] coupling;

  // Draws to evaluate: the columns of natural_scale, and the odds of each share.
  int<lower=0> D;
  int<lower=0, upper=1> pointwise;
  int<lower=0, upper=1> expecting;
  array[D] matrix<lower=0>[J, 4] value_draws;
  array[D] matrix<lower=0>[J, shares] odds_draws;
}
transformed data {
  int C = K + shares;
  int P = G + shares;
  int pairs = choose(G, 2);
  array[choose(P + 1, 2)] int triangle = triangle_positions(P);
}
parameters {
  vector[K * sampling] beta_raw;
  vector[G * sampling] sd_raw;
  vector[pairs * sampling] correlation_raw;
  matrix[J * sampling, P] z;

  matrix[J * piloting, C] pilot_theta;
  vector[J * piloting] probe;  // held at zero: its gradient is each subject's log likelihood
}
transformed parameters {
  vector[K * sampling] beta;
  vector[G * sampling] sd = sd_prior_sd[:(G * sampling)] .* log1p_exp(sd_raw);
  matrix[G * sampling, G * sampling] correlation
    = cholesky_factor_corr_jacobian(correlation_raw, G * sampling);
  matrix[J * sampling, P] u = z;
  if (sampling) {
    jacobian += sum(log_inv_logit(sd_raw));
    beta = beta_centre + beta_scale * beta_raw;
    matrix[P, P] precision = rep_matrix(0, P, P);
    precision[:G, :G] = effect_precision(sd, correlation);
    matrix[J, cols(curvature)] total = shared_triangles(precision, triangle, J) + curvature;
    matrix[J, cols(curvature)] L = cholesky_rows(total, P);
    matrix[J, P] pull = to_matrix(shift - coupling * beta, J, P);
    u = unwhiten(z, L, pull);
    jacobian += unwhiten_log_scale(L, P);
  }
}
model {
  if (sampling) {
    // The priors are on the central subject's natural parameters, with the Jacobian of natural_scale.
    matrix[1, C] centre = to_matrix(from_population * beta, 1, C);
    matrix[1, 4] central = natural_scale(centre, family);
    target += normal_lupdf(log(central[1, :3]) | log_prior_mean, log_prior_sd);
    target += log(2 - inv(1 + square(central[1, 4]) * exp(-2 * centre[1, 3])));
    if (K == 4) {
      target += normal_lupdf(central[1, 4] | 0, sensorimotor_sd_prior_sd) + log_inv_logit(centre[1, 4]);
    }
    if (G > 0) {
      sd ~ normal(0, sd_prior_sd);
      correlation ~ lkj_corr_cholesky(lkj_eta);
      target += effects_log_density(u[:, :G], sd, correlation);
    }
  }
  if (sampling || piloting) {
    matrix[J, C] theta;
    if (sampling) {
      theta = subject_coefficients(beta, u, from_population, from_subject);
    } else {
      theta = pilot_theta;
    }
    matrix[J, shares] share_raw = theta[:, (K + 1):];
    matrix[J, shares] log_odds = share_log_odds(share_raw, share_trials);
    vector[J] own_prior = share_log_prior(share_raw, log_odds, concentration);
    matrix[J, shares] odds = exp(log_odds);

    matrix[J, 4] value = natural_scale(theta, family);
    vector[J] own_threshold = sqrt(value[:, 2]);
    vector[J] own_rate = own_threshold ./ value[:, 1];
    vector[M] threshold = own_threshold[time_subject];
    vector[M] rate = own_rate[time_subject];
    vector[M] sensorimotor_mean = value[time_subject, 3];
    vector[M] sensorimotor_sd = value[time_subject, 4];
    vector[M] density = convolution_density(time, threshold, rate, sensorimotor_mean,
                                            sensorimotor_sd, noise_sd, family);
    vector[R] other = rows_dot_product(share_mass, odds[subject]);
    vector[R] log_mass = row_log_mass(density, other, whole, integral, integral_column, integral_start);

    target += sum(own_prior) + dot_product(weight, log_mass);
    if (piloting) {
      target += dot_product(probe, own_prior) + dot_product(probe[subject] .* weight, log_mass);
    }
  }
}
generated quantities {
  vector[D] log_likelihood;
  // Means over the draws: for each response, the probability that it is an outlier; and, weighted by
  // the probability that it is not, 1, the decision time and the sensorimotor time.
  vector[N * (D > 0) * (1 - pointwise)] outlier_probability;
  matrix[N * expecting, 3] expected = rep_matrix(0, N * expecting, 3);
  outlier_probability = rep_vector(0, rows(outlier_probability));
  for (d in 1:D) {
    matrix[M, 4] value = value_draws[d, time_subject];
    vector[M] threshold = sqrt(value[:, 2]);
    vector[M] rate = threshold ./ value[:, 1];
    vector[M] sensorimotor_mean = value[:, 3];
    vector[M] sensorimotor_sd = value[:, 4];
    vector[M] density = convolution_density(time, threshold, rate, sensorimotor_mean,
                                            sensorimotor_sd, noise_sd, family);
    vector[R] other = rows_dot_product(share_mass, odds_draws[d, subject]);
    vector[R] log_mass = row_log_mass(density, other, whole, integral, integral_column, integral_start);

    log_likelihood[d] = dot_product(weight, log_mass);
    if (pointwise) {
      print_encoded(log_mass);
    } else {
      outlier_probability += other[:N] ./ (other[:N] + density[:N]) / D;
    }
    if (expecting) {
      matrix[M, 2] times = convolution_expectations(time, threshold, rate, sensorimotor_mean,
                                                    sensorimotor_sd, noise_sd, family);
      for (n in 1:N) {
        if (!is_nan(times[n, 1])) {
          expected[n] += density[n] / (other[n] + density[n]) / D * [1, times[n, 1], times[n, 2]];
        }
      }
    }
  }
}
