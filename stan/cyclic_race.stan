// The race model of Kunkel, Potter, Craigmile, Peruggia and Van Zandt (2019), Annals of Applied
// Statistics 13(1). Section, equation and table numbers are the paper's, and times are in ms.
//
// The model is all in the model block. By the symmetry of Eq. 3.3 there are two processes s, correct
// and incorrect. The paper's two colour intensities c are the two levels of any factor.
//
// Subject j has a row of theta:
//   mu_jsc   4      baseline log rates: both processes at the first level, then at the second
//   beta_j   H      harmonic coefficients of the correct process's log rate
//   phi_jsi  2 K    spline coefficients of the log thresholds: the correct process's, then the other's
// and, with the mixture, eta_G and eta_H (on the scale of share_log_odds), log a and log b.
//
// The program samples, or gives a pilot the gradients of each subject's likelihood, or evaluates
// that likelihood at given draws.
functions {
  #include functions/wald.stan
  #include functions/racing.stan
  #include functions/contaminants.stan
  #include functions/cyclic.stan
  #include functions/printing.stan
}
data {
  int<lower=0, upper=1> sampling;
  int<lower=0, upper=1 - sampling> piloting;
  int<lower=0, upper=1> mixture;  // or else the cognitive process alone

  int<lower=1> J;  // subjects
  int<lower=1> H;  // sines and cosines
  int<lower=4> K;  // B-splines
  int<lower=4 + H + 2 * K + 4 * mixture, upper=4 + H + 2 * K + 4 * mixture> C;  // columns of theta
  vector<lower=1>[H] D;  // 1 / (2 f) for the frequency f of each sine and cosine

  int<lower=1> R;  // distinct log rates of a subject, from mu_jsc and beta_j
  matrix[4 + H, R] rate_design;
  int<lower=1> T;  // distinct trial numbers
  matrix[K, T] basis;

  // Where each trial's winner, then each trial's loser, finds its nu (subjects by R) and its alpha
  // (subjects by T by processes).
  int<lower=1> N;
  vector<lower=0>[N] rt;
  array[N] int<lower=1, upper=J> subject;
  array[2 * N] int<lower=1, upper=J * R> nu_at;
  array[2 * N] int<lower=1, upper=2 * J * T> alpha_at;

  // Section 3.3.1: G; the means and sds of P_a and P_b; and m, of P_eta.
  vector[2] fast_lognormal;
  vector[2] lapse_prior_mean;
  vector<lower=0>[2] lapse_prior_sd;
  vector<lower=0>[3] concentration;
  vector<lower=1>[J] share_trials;

  // From the pilot (coefficients_jacobian, and bent_jacobian for each level).
  matrix[J * sampling, C] centre;
  array[J * sampling] matrix[C, C] axes;
  matrix[J * sampling, C] pull;
  matrix<lower=0, upper=1>[J * sampling, C] gap_share;
  vector<lower=0>[sampling] gap_variance;
  array[2 * sampling] matrix[J, C] height;  // an incorrect baseline, less its regression on the rest
  array[2 * sampling] vector[J] height_mean, height_sd;
  array[2 * sampling] matrix[J, 4] own_line;
  array[2 * sampling] matrix[1, 4] shared_line;

  // Draws to evaluate, with log odds in the columns of eta.
  int<lower=0> draws;
  int<lower=0, upper=1> pointwise;
  array[draws] matrix[J, C] theta_draws;
}
transformed data {
  int first_phi = 4 + H + 1;
  int first_eta = first_phi + 2 * K;
  array[2] int side = {1, -1};  // of delta, for the two processes

  array[2, N] int threshold = {alpha_at[:N], alpha_at[(N + 1):]};
  array[2, N] int rate = {linspaced_int_array(N, 2 * J * T + 1, 2 * J * T + N),
                          linspaced_int_array(N, 2 * J * T + N + 1, 2 * J * T + 2 * N)};
  vector[N] log_rt = log(rt);
  vector[N] fast_density = 0.5 * exp(lognormal_log_density(log_rt, rep_vector(fast_lognormal[1], N),
                                                           rep_vector(log(fast_lognormal[2]), N)));
  vector[J] trials = rep_vector(0, J);
  for (j in subject) {
    trials[j] += 1;
  }
}
parameters {
  vector[5 * sampling] log_precision;
  matrix[J * sampling, 3] subject_log_precision;
  vector[sampling] rho_raw;
  vector[(6 + H) * sampling] population_z;
  matrix[J * sampling, 4] subject_z;
  matrix[J * sampling, C] z;

  matrix[J * piloting, C] pilot_theta;
  vector[J * piloting] probe;  // held at zero: its gradient is each subject's log likelihood
}
transformed parameters {
  real mu, delta, gamma, mu_phi, rho_phi;
  vector[2] gamma_s;
  vector[H] beta;
  real tau_mu, tau_gamma, tau_beta, tau_phi, tau_mu_phi;
  vector[J * sampling] mu_j, mu_phi_j, tau_mu_j;
  matrix[J * sampling, 2] mu_js, tau_mu_js;
  matrix[J * sampling, C] theta;

  // An exact change of variables that makes the posterior nearly a standard normal. The subjects'
  // coefficients come first, and then each mean above them, given those coefficients.
  if (sampling) {
    tau_mu = exp(-0.5 * log_precision[1]);
    tau_gamma = exp(-0.5 * log_precision[2]);
    tau_beta = exp(-0.5 * log_precision[3]);
    tau_phi = exp(-0.5 * log_precision[4]);
    tau_mu_phi = exp(-0.5 * log_precision[5]);
    tau_mu_js = exp(-0.5 * subject_log_precision[:, :2]);
    tau_mu_j = exp(-0.5 * subject_log_precision[:, 3]);
    jacobian += sum(log_precision) + sum(subject_log_precision);

    real root = log1p_exp(rho_raw[1]);  // unlike a logit, this has no steep wall as rho nears 1
    rho_phi = exp(-square(root) / (J * K));
    jacobian += log(rho_phi) + log(root) + log_inv_logit(rho_raw[1]);

    real ratio = gap_variance[1] / (square(tau_phi) * (1 - rho_phi));
    matrix[J, C] deviation = coefficients_jacobian(z, ratio, axes, pull, gap_share);
    theta = centre + deviation;
    // Errors bound an incorrect baseline sharply from above, but hardly from below, where
    // contaminants explain them. That holds for each subject, and for all of them together.
    for (c in 1:2) {
      vector[J] own_height = rows_dot_product(theta, height[c]);
      vector[J] score = (own_height - height_mean[c]) ./ height_sd[c];
      vector[1] shared_score = rep_matrix(inv_sqrt(J), 1, J) * score;
      vector[1] new_mean = bent_jacobian(shared_score, shared_line[c]);
      vector[J] new_score = score + (sum(new_mean) - sum(score) / J);
      vector[J] new_height = bent_jacobian(new_score, own_line[c]);
      theta[:, 2 * c] = theta[:, 2 * c] + new_height - own_height;
    }

    matrix[J, 2] level = 0.5 * (theta[:, 1:2] + theta[:, 3:4]);  // estimates mu_js
    matrix[J, 2] effect = 0.5 * (theta[:, 1:2] - theta[:, 3:4]);  // estimates gamma_s
    matrix[J, 2] noise = 0.5 * square(tau_mu_js);  // the variance of both
    vector[2] pooled_noise = inv(ones_row_vector(J) * inv(noise))';
    vector[2] pooled_effect = pooled_noise .* (ones_row_vector(J) * (effect ./ noise))';
    gamma = common_mean_jacobian(population_z[1], 20, pooled_effect,
                                 pooled_noise + square(tau_gamma));
    gamma_s = own_means_jacobian(population_z[2:3], rep_vector(gamma, 2),
                                 rep_vector(square(tau_gamma), 2), pooled_effect, pooled_noise);

    matrix[J, 2] spread = noise + rep_matrix(square(tau_mu_j), 2);  // of level, around mu_j +- delta
    delta = common_mean_jacobian(population_z[4], 20, 0.5 * (level[:, 1] - level[:, 2]),
                                 0.25 * (spread[:, 1] + spread[:, 2]));
    vector[J] overall_noise = inv(inv(spread[:, 1]) + inv(spread[:, 2]));
    vector[J] overall = overall_noise .* ((level[:, 1] - delta) ./ spread[:, 1]
                                          + (level[:, 2] + delta) ./ spread[:, 2]);
    mu = common_mean_jacobian(population_z[5], 20, overall, overall_noise + square(tau_mu));
    mu_j = own_means_jacobian(subject_z[:, 3], rep_vector(mu, J), rep_vector(square(tau_mu), J),
                              overall, overall_noise);
    for (s in 1:2) {
      vector[J] own = own_means_jacobian(subject_z[:, s], mu_j + side[s] * delta, square(tau_mu_j),
                                         level[:, s], noise[:, s]);
      mu_js[:, s] = own;
    }

    vector[H] mean_beta = (ones_row_vector(J) * theta[:, 5:(4 + H)])' / J;
    beta = own_means_jacobian(population_z[7:], zeros_vector(H), 6 * D, mean_beta,
                              square(tau_beta) * D / J);

    vector[J] mean_phi = theta[:, first_phi:(first_eta - 1)] * ones_vector(2 * K) / (2 * K);
    vector[J] phi_noise = rep_vector(square(tau_phi) * (1 + rho_phi) / (2 * K), J);
    mu_phi = common_mean_jacobian(population_z[6], 20, mean_phi, phi_noise + square(tau_mu_phi));
    mu_phi_j = own_means_jacobian(subject_z[:, 4], rep_vector(mu_phi, J),
                                  rep_vector(square(tau_mu_phi), J), mean_phi, phi_noise);
  }
}
model {
  // The paper's N(a, b) has variance b, where Stan's normal takes the sd.
  if (sampling) {
    // Baseline rates (section 3.2 and Table 1).
    for (s in 1:2) {
      theta[:, s] ~ normal(mu_js[:, s] + gamma_s[s], tau_mu_js[:, s]);
      theta[:, 2 + s] ~ normal(mu_js[:, s] - gamma_s[s], tau_mu_js[:, s]);
      mu_js[:, s] ~ normal(mu_j + side[s] * delta, tau_mu_j);
      inv_square(tau_mu_js[:, s]) ~ gamma(8, 2);
    }
    gamma_s ~ normal(gamma, tau_gamma);
    mu_j ~ normal(mu, tau_mu);
    inv_square(tau_mu_j) ~ gamma(8, 2);
    inv_square(tau_mu) ~ gamma(1, 1);
    inv_square(tau_gamma) ~ gamma(1, 1);
    gamma ~ normal(0, sqrt(20));
    delta ~ normal(0, sqrt(20));
    mu ~ normal(0, sqrt(20));

    // Harmonics (Eq. 3.5).
    for (h in 1:H) {
      theta[:, 4 + h] ~ normal(beta[h], tau_beta * sqrt(D[h]));
    }
    beta ~ normal(0, sqrt(6 * D));
    inv_square(tau_beta) ~ gamma(1, 1);

    // Thresholds (Eq. 3.6). The bivariate normal of phi_ij is written as its first element, then
    // its second given the first. rho_phi is uniform on (0, 1).
    for (i in first_phi:(first_phi + K - 1)) {
      theta[:, i] ~ normal(mu_phi_j, tau_phi);
      theta[:, K + i] ~ normal(mu_phi_j + rho_phi * (theta[:, i] - mu_phi_j),
                               tau_phi * sqrt(1 - square(rho_phi)));
    }
    mu_phi_j ~ normal(mu_phi, tau_mu_phi);
    mu_phi ~ normal(0, sqrt(20));
    inv_square(tau_phi) ~ gamma(1, 1);
    inv_square(tau_mu_phi) ~ gamma(1, 1);
  }
  if (sampling || piloting) {
    // rep_matrix and += are the way into struct-of-arrays storage; plain = is not.
    matrix[J, C] own = rep_matrix(0 * sum(probe), J, C);
    if (sampling) {
      own += theta;
    } else {
      own += pilot_theta;
    }

    // The mixture (Eq. 3.7) is eta_F (F + odds_G G + odds_H H), with the priors of section 3.3.1.
    vector[J] by_subject = 0 * own[:, 1];
    vector[N * mixture] fast;
    vector[N * mixture] log_slow;
    if (mixture) {
      matrix[J, 2] eta_raw = own[:, first_eta:(first_eta + 1)];
      matrix[J, 2] lapse = own[:, (C - 1):];
      matrix[J, 2] log_odds = share_log_odds(eta_raw, share_trials);
      matrix[J, 2] odds = exp(log_odds);
      vector[J] fast_odds = odds[:, 1];
      vector[J] slow_log_odds = log_odds[:, 2];
      fast = fast_odds[subject] .* fast_density;
      log_slow = slow_log_density(slow_log_odds, lapse, log_rt, subject);
      by_subject = share_log_prior(eta_raw, log_odds, concentration)
                   + lapse_log_prior(lapse, lapse_prior_mean, lapse_prior_sd)
                   - trials .* log1p(odds[:, 1] + odds[:, 2]);
    }

    // The race (Eq. 3.2).
    vector[2 * J * T + 2 * N] value = cyclic_values(own, rate_design, basis, nu_at, alpha_at);
    vector[N] by_trial = race_log_density(rt, value, threshold, rate, fast, log_slow);

    target += sum(by_subject) + sum(by_trial);
    if (piloting) {
      target += dot_product(probe, by_subject) + dot_product(probe[subject], by_trial);
    }
  }
}
generated quantities {
  matrix[J * sampling * mixture, 2] eta_odds;
  matrix[N * (draws > 0) * (1 - pointwise), 2] contaminant_probability;  // G and H; the draws' mean
  if (sampling && mixture) {
    eta_odds = exp(share_log_odds(theta[:, first_eta:(first_eta + 1)], share_trials));
  }
  contaminant_probability = rep_matrix(0, rows(contaminant_probability), 2);
  for (d in 1:draws) {
    matrix[J, C] own = theta_draws[d];
    vector[J] log_eta_f = zeros_vector(J);
    vector[N * mixture] fast;
    vector[N * mixture] log_slow;
    if (mixture) {
      matrix[J, 2] odds = exp(own[:, first_eta:(first_eta + 1)]);
      log_eta_f = -log1p(odds[:, 1] + odds[:, 2]);
      fast = odds[subject, 1] .* fast_density;
      log_slow = slow_log_density(own[:, first_eta + 1], own[:, (C - 1):], log_rt, subject);
    }
    vector[2 * J * T + 2 * N] value = cyclic_values(own, rate_design, basis, nu_at, alpha_at);
    vector[N] by_trial = race_log_density(rt, value, threshold, rate, fast, log_slow);
    if (pointwise) {
      print_encoded(by_trial + log_eta_f[subject]);
    } else if (mixture) {
      contaminant_probability[:, 1] += exp(log(fast) - by_trial) / draws;
      contaminant_probability[:, 2] += exp(log_slow - by_trial) / draws;
    }
  }
}
