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
  #include functions/numerics.stan
  #include functions/averaging.stan
  #include families/race.stan
  #include functions/intervals.stan
  #include functions/likelihood.stan
  #include functions/contaminants.stan
  #include functions/cyclic.stan
  #include functions/printing.stan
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

  // The rows: N responses, then L intervals with E edges (functions/intervals.stan).
  int<lower=0> N;
  int<lower=1> L;
  int<lower=L, upper=2 * L> E;
  vector[N + L] weight;  // how many trials a row stands for; negative for a denominator
  vector<lower=0>[N] rt;
  vector<lower=0>[E] edge_time;
  array[N] int<lower=1, upper=J> rt_subject;
  array[E] int<lower=1, upper=J> edge_subject;

  // The V distinct pairs of a nu (among subjects by R) and an alpha (among subjects by T by
  // processes). cyclic_values makes a table of them, in which each RT and each edge finds the rate
  // and the threshold of its winner, and then those of its loser.
  int<lower=1> V;
  array[V] int<lower=1, upper=J * R> nu_at;
  array[V] int<lower=1, upper=2 * J * T> alpha_at;
  array[2, 2, N] int<lower=1, upper=2 * J * T + V> rt_cell;
  array[2, 2, E] int<lower=1, upper=2 * J * T + V> edge_cell;

  // The contaminants (section 3.3.1, and functions/contaminants.stan).
  int<lower=0, upper=3> shares;
  int<lower=0, upper=1> learn_lapses;
  matrix<lower=0, upper=1>[shares, 4] share_kind;
  vector<lower=1>[J] share_trials;
  vector<lower=0>[shares + 1] concentration;  // m, of P_eta
  vector[2] lapse_prior_mean;  // of P_a and P_b
  vector<lower=0>[2] lapse_prior_sd;
  int<lower=1> g_size;
  vector<lower=0>[g_size] g;
  array[g_size] int<lower=1, upper=4 * J> g_column;
  array[N + L + 1] int<lower=1, upper=g_size + 1> g_start;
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
  vector[0] no_range;  // nothing varies from trial to trial, so there is nothing to average over
  vector[0] no_weights;
  array[0] int no_points;
  int first_phi = 4 + H + 1;
  int first_eta = first_phi + 2 * K;
  array[2] int side = {1, -1};  // of delta, for the two processes

  array[L] int interval_subject = edge_subject[:L];
  vector[N] rt_weight = weight[:N];
  vector[L] interval_weight = weight[(N + 1):];
  vector[E] edge = edge_time + zero_time();
  vector[N] log_rt = log(rt);
  vector[E] log_edge = log(edge);
  matrix[0, 2] no_go_rule;  // empty, since every response is seen
  int classifying = D > 0 && !pointwise;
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

  // The likelihood. It stands in this block because Stan runs no other for all three uses.
  real log_density = 0;  // with the priors of the shares, a and b
  array[D] real draw_total;
  matrix[(N + L) * pointwise, D] draw_rows = rep_matrix(log_density, (N + L) * pointwise, D);
  matrix[(N + L) * classifying, 2] mean_probability = rep_matrix(log_density, (N + L) * classifying, 2);
  for (d in 1:max(D, 1)) {
    // rep_matrix and += are the way into struct-of-arrays storage; plain = is not.
    matrix[J, C] coefficients = rep_matrix(0 * sum(probe), J, C);
    if (sampling) {
      coefficients += theta;
    } else if (piloting) {
      coefficients += pilot_theta;
    } else {
      coefficients += theta_draws[d];
    }

    // G and the trials that never start, each times its odds, and the prior P_eta.
    matrix[J, shares] eta_raw = coefficients[:, first_eta:(first_eta + shares - 1)];
    matrix[J, shares] log_odds = share_log_odds(eta_raw, share_trials);
    matrix[J, 4] odds = exp(log_odds) * share_kind;
    vector[J] mixture_prior = share_log_prior(eta_raw, log_odds, concentration);
    vector[N + L] contaminant = contaminant_term(odds, g, g_column, g_start);
    vector[N] at_rt = contaminant[:N];
    vector[L] in_interval = contaminant[(N + 1):];

    // H times its odds, and the priors P_a and P_b.
    vector[N * learn_lapses] log_h_at_rt;
    vector[L * learn_lapses] h_in_interval;
    if (learn_lapses) {
      matrix[J, 2] log_a_and_b = coefficients[:, (C - 1):];
      vector[J] odds_h = odds[:, 2];
      vector[J] log_half_odds = log_odds[:, 2] - log2();
      vector[E] h_past_edge = lapse_survival(odds_h, log_a_and_b, log_edge, edge_subject);
      log_h_at_rt = lapse_log_density(log_half_odds, log_a_and_b, log_rt, rt_subject);
      h_in_interval = between_edges(h_past_edge, L);
      in_interval += h_in_interval;
      mixture_prior += lapse_log_prior(log_a_and_b, lapse_prior_mean, lapse_prior_sd);
    }

    // The race F, added to them.
    vector[2 * J * T + V] value = cyclic_values(coefficients, rate_design, basis, nu_at, alpha_at);
    vector[N] log_response = log_likelihood_of_responses(rt, value, rt_cell, at_rt, log_h_at_rt,
                                                         no_range, no_weights, no_points);
    vector[L] log_interval = log_likelihood_of_intervals(edge, value, edge_cell, in_interval, no_go_rule,
                                                         no_range, no_weights, no_points);
    real total = dot_product(rt_weight, log_response) + dot_product(interval_weight, log_interval);
    log_density = total + sum(mixture_prior);

    // What the pilot and the evaluation read.
    if (piloting) {
      log_density += dot_product(probe, mixture_prior)
                     + dot_product(probe[rt_subject] .* rt_weight, log_response)
                     + dot_product(probe[interval_subject] .* interval_weight, log_interval);
    } else if (!sampling) {
      vector[N + L] log_row;
      log_row[:N] = log_response;
      log_row[(N + 1):] = log_interval;
      draw_total[d] = total;
      if (pointwise) {
        draw_rows[:, d] = log_row;
      } else if (learn_lapses) {
        matrix[J, 4] odds_g = diag_post_multiply(odds, one_hot_vector(4, 1));
        vector[N + L] g_part = contaminant_term(odds_g, g, g_column, g_start);
        vector[N + L] log_h_part;
        log_h_part[:N] = log_h_at_rt;
        log_h_part[(N + 1):] = log(h_in_interval);
        mean_probability[:, 1] = mean_probability[:, 1] + exp(log(g_part) - log_row) / D;
        mean_probability[:, 2] = mean_probability[:, 2] + exp(log_h_part - log_row) / D;
      }
    }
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
  target += log_density;
}
generated quantities {
  array[D] real log_likelihood = draw_total;
  // Each row's probability of being from G and from H, as means over the draws.
  matrix[(N + L) * classifying, 2] contaminant_probability = mean_probability;
  for (d in 1:(D * pointwise)) {
    print_encoded(draw_rows[:, d]);
  }
}
