// The race model of Kunkel, Potter, Craigmile, Peruggia and Van Zandt (2019), Annals of Applied
// Statistics 13(1). Section, equation and table numbers are the paper's.
//
// By the symmetry of Eq. 3.3 there are two processes s, correct and incorrect. Each finishes at an
// inverse Gaussian time with mean alpha / nu and shape alpha, in ms, whose density is f and whose
// survival function is S (Eq. 3.1). For subject j on trial t, at level c of a two-level factor,
//
//   log nu    = mu_jsc + harmonics(t) beta_j     (Eq. 3.4 and 3.5; harmonics if s is correct)
//   log alpha = sum over i of phi_jsi B_i(t)     (Eq. 3.6)
//
// With shares eta_F, eta_G and eta_H of the race, of fast guesses G and of slow lapses H, the
// density of a response at time y (Eq. 3.2 and 3.7) is
//
//   eta_F f_winner(y) S_loser(y) + eta_G G(y) / 2 + eta_H H(y) / 2
//
// The paper has no deadline and no truncation. Here, data with a deadline d have a further share
// eta_O of trials that never start, and an omission has the probability
//
//   eta_F S_correct(d) S_incorrect(d) + eta_G P(G > d) + eta_H P(H > d) + eta_O
//
// Under truncation, a trial's likelihood is divided by the same mixture's probability of the range
// that was kept. Each numerator and denominator is a row (functions/likelihood.stan), computed
// with the odds eta / eta_F in place of the shares: a denominator is then needed even with no
// truncation, where it is 1 / eta_F. Rows have their times in seconds, and parameters stay in ms.
//
// The hierarchy is in the model block. Subject j has a row of theta:
//   mu_jsc   4      baseline log rates: both processes at the first level, then at the second
//   beta_j   H      harmonic coefficients of the correct process's log rate
//   phi_jsi  2 K    spline coefficients of the log thresholds: the correct process's, then the other's
// and then the shares that it has (on the scale of share_log_odds) and, with lapses, log a and log b.
//
// The program has three uses. It samples; or it gives a pilot each subject's log likelihood and
// its gradient at a given theta; or it evaluates the likelihood at D given draws.
functions {
  #include functions/likelihood.stan
  #include families/race.stan
  #include functions/contaminants.stan
  #include functions/cyclic.stan
  #include functions/printing.stan

  /** cyclic_values, of data. */
  vector data_values(data matrix theta, data matrix rate_design, data matrix basis,
                     array[] int nu_at, array[] int alpha_at) {
    return cyclic_values(theta, rate_design, basis, nu_at, alpha_at);
  }
  void data_values() {}  // an overload: see functions/digits.stan

  /** The contaminant_parameters of each row of theta, whose shares start at column `first`. */
  matrix contaminants_of(matrix theta, int first, data vector trials, data matrix kind) {
    matrix[rows(theta), rows(kind)] eta_raw = theta[:, first:(first + rows(kind) - 1)];
    matrix[rows(theta), cols(theta) - first - rows(kind) + 1] log_a_and_b
      = theta[:, (first + rows(kind)):cols(theta)];
    matrix[rows(theta), 4] odds = exp(share_log_odds(eta_raw, trials)) * kind;
    return contaminant_parameters(odds, log_a_and_b);
  }
}
data {
  int<lower=0, upper=1> sampling;
  int<lower=0, upper=1 - sampling> piloting;

  // The design.
  int<lower=1> J;  // subjects
  int<lower=1> H;  // sines and cosines
  int<lower=4> K;  // B-splines
  vector<lower=1>[H] wave_scale;  // the diagonal of the paper's D: 1 / (2 f) for each frequency f
  int<lower=1> R;  // distinct log rates of a subject, from mu_jsc and beta_j
  matrix[4 + H, R] rate_design;
  int<lower=1> T;  // distinct trial numbers
  matrix[K, T] basis;

  // The rows: N responses, then L intervals, of which the last E - L are closed.
  int<lower=0> N;
  int<lower=1> L;
  int<lower=L, upper=2 * L> E;
  vector[N + L] weight;  // how many trials a row stands for; negative for a denominator
  vector<lower=0>[N + L] row_time;  // an RT, or an interval's start
  vector<lower=0>[E - L] end_time;
  array[N + L] int<lower=1, upper=J> row_subject;

  // The V distinct pairs of a nu (among subjects by R) and an alpha (among subjects by T by
  // processes). cyclic_values makes a table of them, in which each row finds the rate and the
  // threshold of its winner, and then those of its loser.
  int<lower=1> V;
  array[V] int<lower=1, upper=J * R> nu_at;
  array[V] int<lower=1, upper=2 * J * T> alpha_at;
  array[4, N + L] int<lower=1, upper=2 * J * T + V> race_cell;

  // The contaminants (section 3.3.1, and functions/contaminants.stan).
  int<lower=0, upper=3> shares;
  int<lower=0, upper=1> learn_lapses;
  matrix<lower=0, upper=1>[shares, 4] share_kind;
  vector<lower=1>[J] share_trials;
  vector<lower=0>[shares + 1] concentration;  // m, of P_eta
  vector[2] lapse_prior_mean;  // of P_a and P_b
  vector<lower=0>[2] lapse_prior_sd;
  matrix<lower=0>[N + L, 5] g;
  int<lower=4 + H + 2 * K + shares + 2 * learn_lapses,
      upper=4 + H + 2 * K + shares + 2 * learn_lapses> C;  // columns of theta

  // The change of variables that the pilot found: for coefficients_jacobian,
  matrix[J * sampling, C] centre;
  array[J * sampling] matrix[C, C] axes;
  matrix[J * sampling, C] shift;
  matrix<lower=0, upper=1>[J * sampling, C] gap_share;
  vector<lower=0>[sampling] gap_variance;
  // and, at each level, for bent_jacobian. A "height" is an incorrect baseline less its regression
  // on the subject's other coefficients.
  array[2 * sampling] matrix[J, C] height_weights;
  array[2 * sampling] vector[J] height_mean, height_sd;
  array[2 * sampling] matrix[J, 4] subject_line;
  array[2 * sampling] matrix[1, 4] population_line;

  // Draws to evaluate, and whether to print every row's log likelihood at each.
  int<lower=0> D;
  int<lower=0, upper=1> pointwise;
  array[D] matrix[J, C] theta_draws;
}
transformed data {
  int contaminant_columns = learn_lapses ? 6 : 4;
  int first_phi = 4 + H + 1;
  int first_eta = first_phi + 2 * K;
  array[2] int side = {1, -1};  // of delta, for the two processes

  // There is no nondecision time, so it and its range are the table's last value, which is zero.
  // Nothing varies from trial to trial, so the only rule for integrals is the midpoint.
  int zero = 2 * J * T + V + 1;
  tuple(int, vector[N + L], vector[E - L], vector[N + L], array[N + L] int, matrix[N + L, 5]) layout
    = (N, row_time, end_time, weight, row_subject, g);
  tuple(array[6, N + L] int, int, array[3, N + L] int, tuple(matrix[1, 2], array[2] int)) process
    = (append_array(rep_array(zero, 2, N + L), race_cell), 2,
       {rep_array(1, N + L), rep_array(1, N + L), rep_array(0, N + L)}, ([[0.5, 1]], {1, 2}));
}
parameters {
  vector[5 * sampling] log_precision;
  matrix[J * sampling, 3] subject_log_precision;
  vector[sampling] rho_raw;
  vector[(6 + H) * sampling] population_z;
  matrix[J * sampling, 4] subject_z;
  matrix[J * sampling, C] z;

  matrix[J * piloting, C] pilot_theta;
  vector[J * (1 - sampling)] probe;  // held at zero: its gradient is each subject's log likelihood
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

    real root = log1p_exp(rho_raw[1]);  // on a logit, the log posterior is steep as rho nears 1
    rho_phi = exp(-square(root) / (J * K));
    jacobian += log(rho_phi) + log(root) + log_inv_logit(rho_raw[1]);

    real ratio = gap_variance[1] / (square(tau_phi) * (1 - rho_phi));
    matrix[J, C] deviation = coefficients_jacobian(z, ratio, axes, shift, gap_share);
    theta = centre + deviation;
    // Errors bound an incorrect baseline sharply from above, but hardly from below, where
    // contaminants explain them. That holds for each subject, and for all of them together.
    for (c in 1:2) {
      vector[J] height = rows_dot_product(theta, height_weights[c]);
      vector[J] score = (height - height_mean[c]) ./ height_sd[c];
      vector[1] population_score = rep_matrix(inv_sqrt(J), 1, J) * score;
      vector[1] new_mean = bent_jacobian(population_score, population_line[c]);
      vector[J] new_score = score + (sum(new_mean) - sum(score) / J);
      vector[J] new_height = bent_jacobian(new_score, subject_line[c]);
      theta[:, 2 * c] = theta[:, 2 * c] + new_height - height;
    }

    matrix[J, 2] level = 0.5 * (theta[:, 1:2] + theta[:, 3:4]);  // estimates mu_js
    matrix[J, 2] effect = 0.5 * (theta[:, 1:2] - theta[:, 3:4]);  // estimates gamma_s
    matrix[J, 2] noise = 0.5 * square(tau_mu_js);  // the variance of both
    vector[2] pooled_noise = inv(ones_row_vector(J) * inv(noise))';
    vector[2] pooled_effect = pooled_noise .* (ones_row_vector(J) * (effect ./ noise))';
    gamma = common_mean_jacobian(population_z[1], 20, pooled_effect,
                                 pooled_noise + square(tau_gamma));
    gamma_s = each_mean_jacobian(population_z[2:3], rep_vector(gamma, 2),
                                 rep_vector(square(tau_gamma), 2), pooled_effect, pooled_noise);

    matrix[J, 2] spread = noise + rep_matrix(square(tau_mu_j), 2);  // of level, around mu_j +- delta
    delta = common_mean_jacobian(population_z[4], 20, 0.5 * (level[:, 1] - level[:, 2]),
                                 0.25 * (spread[:, 1] + spread[:, 2]));
    vector[J] overall_noise = inv(inv(spread[:, 1]) + inv(spread[:, 2]));
    vector[J] overall = overall_noise .* ((level[:, 1] - delta) ./ spread[:, 1]
                                          + (level[:, 2] + delta) ./ spread[:, 2]);
    mu = common_mean_jacobian(population_z[5], 20, overall, overall_noise + square(tau_mu));
    mu_j = each_mean_jacobian(subject_z[:, 3], rep_vector(mu, J), rep_vector(square(tau_mu), J),
                              overall, overall_noise);
    for (s in 1:2) {
      vector[J] of_process = each_mean_jacobian(subject_z[:, s], mu_j + side[s] * delta,
                                                square(tau_mu_j), level[:, s], noise[:, s]);
      mu_js[:, s] = of_process;
    }

    vector[H] mean_beta = (ones_row_vector(J) * theta[:, 5:(4 + H)])' / J;
    beta = each_mean_jacobian(population_z[7:], zeros_vector(H), 6 * wave_scale, mean_beta,
                              square(tau_beta) * wave_scale / J);

    vector[J] mean_phi = theta[:, first_phi:(first_eta - 1)] * ones_vector(2 * K) / (2 * K);
    vector[J] phi_noise = rep_vector(square(tau_phi) * (1 + rho_phi) / (2 * K), J);
    mu_phi = common_mean_jacobian(population_z[6], 20, mean_phi, phi_noise + square(tau_mu_phi));
    mu_phi_j = each_mean_jacobian(subject_z[:, 4], rep_vector(mu_phi, J),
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
      theta[:, 4 + h] ~ normal(beta[h], tau_beta * sqrt(wave_scale[h]));
    }
    beta ~ normal(0, sqrt(6 * wave_scale));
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
    matrix[J, C] coefficients = rep_matrix(0 * sum(probe), J, C);
    if (sampling) {
      coefficients += theta;
    } else {
      coefficients += pilot_theta;
    }

    // The priors P_eta, P_a and P_b, which a pilot counts with the likelihood.
    matrix[J, shares] eta_raw = coefficients[:, first_eta:(first_eta + shares - 1)];
    matrix[J, shares] log_odds = share_log_odds(eta_raw, share_trials);
    vector[J] mixture_prior = share_log_prior(eta_raw, log_odds, concentration);
    if (learn_lapses) {
      matrix[J, 2] log_a_and_b = coefficients[:, (C - 1):];
      mixture_prior += lapse_log_prior(log_a_and_b, lapse_prior_mean, lapse_prior_sd);
    }
    target += sum(mixture_prior);
    if (piloting) {
      target += dot_product(probe, mixture_prior);
    }

    // The likelihood: the race F, with G, H and the trials that never start.
    vector[zero] value = cyclic_values(coefficients, rate_design, basis, nu_at, alpha_at);
    matrix[J, contaminant_columns] contaminants
      = contaminants_of(coefficients, first_eta, share_trials, share_kind);
    array[2 * J * C + 1] int theta_digits = to_digits(coefficients);
    array[2 * J * contaminant_columns + 1] int contaminant_digits = to_digits(contaminants);
    target += dot_product(
      likelihood(data_values(to_data(theta_digits, J, C), rate_design, basis, nu_at, alpha_at),
                 to_data(contaminant_digits, J, contaminant_columns), layout, process).2,
      tangent_inputs(value, contaminants, probe));
  }
}
generated quantities {
  array[D] real log_likelihood;
  // Each row's probability of being from G and from H, as means over the draws.
  matrix[(N + L) * (D > 0 && !pointwise), 2] contaminant_probability
    = rep_matrix(0, (N + L) * (D > 0 && !pointwise), 2);
  for (d in 1:D) {
    vector[zero] value = data_values(theta_draws[d], rate_design, basis, nu_at, alpha_at);
    matrix[J, contaminant_columns] contaminants
      = contaminants_of(theta_draws[d], first_eta, share_trials, share_kind);
    matrix[N + L, 3] by_row = likelihood(value, contaminants, layout, process).1;
    log_likelihood[d] = dot_product(weight, by_row[:, 1]);
    if (pointwise) {
      print_encoded(by_row[:, 1]);
    } else {
      contaminant_probability += by_row[:, 2:] / D;
    }
  }
}
