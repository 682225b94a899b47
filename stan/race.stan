// The hierarchical race model. Designs, priors and options all arrive as data. Times are in seconds.
//
// Subject j has a row of theta, population * beta + subject * u[j]: the coefficients of the log
// rates, thresholds and nondecision times, then the contaminants' parameters. The items of a crossed
// factor add their effects w.
//
// A trial's likelihood is the mass of its row (functions/rows.stan), in which the race has weight 1
// and each contaminant its odds, over the mass of its window: all that could have entered the data.
//
// The program samples, or gives a pilot the gradients of each subject's likelihood, or evaluates
// that likelihood at given draws.
functions {
  #include functions/wald.stan
  #include functions/racing.stan
  #include functions/contaminants.stan
  #include functions/rows.stan
  #include functions/effects.stan
  #include functions/whitening.stan
  #include functions/printing.stan
}
data {
  int<lower=0, upper=1> sampling;
  int<lower=0, upper=1 - sampling> piloting;

  int<lower=1> J;  // subjects
  int<lower=1> C;  // columns of theta
  int<lower=0> I;  // crossed items
  int<lower=0> Q;  // effects of an item, or of a nested session
  int<lower=1> accumulators;

  // The distinct rates, thresholds and nondecision times: exp(design * [theta, w]), in sparse rows.
  int<lower=1> V;
  int<lower=1> nonzero;
  vector[nonzero] design;
  array[nonzero] int<lower=1, upper=J * C + I * Q> design_column;
  array[V + 1] int<lower=1, upper=nonzero + 1> design_start;

  int<lower=1> M;  // rows
  int<lower=0, upper=M - 1> N;  // of which the first N are responses
  vector<lower=0>[M] time;
  vector[M] weight;  // how many trials a row stands for
  array[M] int<lower=1, upper=J> subject;
  array[accumulators, M] int<lower=1, upper=V> rate;
  array[accumulators, M] int<lower=1, upper=V> threshold;
  array[M] int<lower=1, upper=V> nondecision;
  int<lower=0> nodes;  // for go/no-go only
  matrix<lower=0, upper=1>[nodes, 2] rule;

  int<lower=1> W;  // windows
  int<lower=1, upper=2> edges;
  array[edges, W] int<lower=N + 1, upper=M> window;
  vector[W] window_weight;

  // Contaminants. The last columns of theta are the logit of the lapses' accuracy, the shares,
  // and the logs of a and b for lapses that are log-normal(a, b) in ms; each only if it is learned.
  int<lower=0, upper=1> learn_accuracy;
  int<lower=0, upper=3> shares;
  int<lower=0, upper=1> learn_lapses;
  matrix<lower=0, upper=1>[shares, 4] share_kind;
  matrix<lower=0, upper=1>[M, 3] choice;  // of a fast guess, a right lapse and a wrong lapse
  vector[2] fast_lognormal;
  vector[2] slow_lognormal;
  int<lower=0, upper=1> uniform_lapses;
  vector<lower=0>[J * uniform_lapses] uniform_limit;
  vector<lower=1>[J] share_trials;
  vector<lower=0>[shares + 1] concentration;
  vector[2] lapse_prior_mean;
  vector<lower=0>[2] lapse_prior_sd;

  // The hierarchy. u holds a subject's G own effects, Q for each nested session, then the rest.
  int<lower=1> K;
  int<lower=0> P;
  int<lower=0, upper=P> G;
  int<lower=0> sessions;
  matrix[C, K] from_population;
  matrix[C, P] from_subject;
  vector[K] beta_prior_mean;
  vector<lower=0>[K] beta_prior_sd;
  int<lower=0> sds;
  vector<lower=0>[sds] sd_prior_sd;
  array[G] int<lower=1, upper=sds> subject_sd;
  array[Q] int<lower=1, upper=sds> second_sd;
  array[2] int<lower=0> correlated;  // how many effects: of a subject, and of an item or session
  vector<lower=0>[2] lkj_eta;

  // From the pilot (functions/whitening.stan).
  vector[K * sampling] beta_centre;
  matrix[K * sampling, K] beta_scale;
  matrix[J * sampling, choose(P + 1, 2)] curvature;
  vector[J * P * sampling] shift;
  matrix[J * P * sampling, K] coupling;
  matrix[I * sampling, choose(Q + 1, 2)] item_curvature;
  matrix[I * sampling, Q] item_shift;
  // Some sums of item effects only trade against beta: beta absorbs them, and z is stretched there.
  int<lower=0> traded;
  matrix[K * sampling, I * Q] item_trade;
  matrix[I * Q * sampling, traded] stretch_out;
  matrix[traded * sampling, I * Q] stretch_in;

  // Draws to evaluate, with log odds in the shares' columns.
  int<lower=0> D;
  int<lower=0, upper=1> pointwise;
  array[D] matrix[J, C] theta_draws;
  array[D] matrix[I, Q] w_draws;
}
transformed data {
  int first_share = C - 2 * learn_lapses - shares + 1;
  int first_accuracy = first_share - learn_accuracy;
  int last_share = C - 2 * learn_lapses;
  array[choose(P + 1, 2)] int subject_triangle = triangle_positions(P);
  array[choose(Q + 1, 2)] int item_triangle = triangle_positions(Q);
  array[2] int pairs = {choose(correlated[1], 2), choose(correlated[2], 2)};

  vector[M] log_time = log(time + 1e-30);
  vector[M] random_choice = choice[:, 1];
  matrix[M, 4] mass = rep_matrix(0, M, 4);
  mass[:, 1] = exp(lognormal_log_mass(log_time, rep_vector(fast_lognormal[1], M),
                                      rep_vector(log(fast_lognormal[2]), M), random_choice, N));
  for (k in 2:3) {
    if (uniform_lapses) {
      mass[:, k] = uniform_mass(time, uniform_limit[subject], choice[:, k], N);
    } else if (!learn_lapses) {
      mass[:, k] = exp(lognormal_log_mass(log_time, rep_vector(slow_lognormal[1], M),
                                          rep_vector(log(slow_lognormal[2]), M), choice[:, k], N));
    }
  }
  mass[(N + 1):, 4] = ones_vector(M - N);

  // The same as sparse rows, which multiply the odds of all subjects.
  vector[4 * M] entry;
  array[4 * M] int entry_column;
  array[M + 1] int mass_start = ones_int_array(M + 1);
  int entries = 0;
  for (m in 1:M) {
    for (k in 1:4) {
      if (mass[m, k] > 0) {
        entries += 1;
        entry[entries] = mass[m, k];
        entry_column[entries] = (k - 1) * J + subject[m];
      }
    }
    mass_start[m + 1] = entries + 1;
  }
  vector[entries] sparse_mass = entry[:entries];
  array[entries] int mass_column = entry_column[:entries];
}
parameters {
  vector[K * sampling] beta_raw;
  vector[sds * sampling] sd_raw;
  vector[pairs[1] * sampling] subject_correlation_raw;
  vector[pairs[2] * sampling] second_correlation_raw;
  matrix[J * sampling, P] z;
  vector[I * Q * sampling] item_z;

  matrix[J * piloting, C] pilot_theta;
  matrix[I * piloting, Q] pilot_w;
  vector[J * piloting] probe;  // held at zero: its gradient is each subject's log likelihood
}
transformed parameters {
  vector[K * sampling] beta;
  vector[sds * sampling] sd = sd_prior_sd[:(sds * sampling)] .* log1p_exp(sd_raw);
  matrix[correlated[1] * sampling, correlated[1] * sampling] subject_correlation
    = cholesky_factor_corr_jacobian(subject_correlation_raw, correlated[1] * sampling);
  matrix[correlated[2] * sampling, correlated[2] * sampling] second_correlation
    = cholesky_factor_corr_jacobian(second_correlation_raw, correlated[2] * sampling);
  matrix[J * sampling, P] u = z;
  matrix[I * sampling, Q] w = 0 * rep_matrix(sum(beta_raw), I * sampling, Q);
  if (sampling) {
    jacobian += sum(log_inv_logit(sd_raw));
    beta = beta_centre + beta_scale * beta_raw;
    matrix[Q, Q] second_precision = effect_precision(sd[second_sd], second_correlation);
    if (P > 0) {
      matrix[P, P] precision = rep_matrix(0, P, P);
      precision[:G, :G] = effect_precision(sd[subject_sd], subject_correlation);
      for (s in 1:sessions) {
        int last = G + s * Q;
        precision[(last - Q + 1):last, (last - Q + 1):last] = second_precision;
      }
      matrix[J, cols(curvature)] total = shared_triangles(precision, subject_triangle, J) + curvature;
      matrix[J, cols(curvature)] L = cholesky_rows(total, P);
      matrix[J, P] pull = to_matrix(shift - coupling * beta, J, P);
      u = unwhiten(z, L, pull);
      jacobian += unwhiten_log_scale(L, P);
    }
    if (I > 0) {
      matrix[I, cols(item_curvature)] total
        = shared_triangles(second_precision, item_triangle, I) + item_curvature;
      matrix[I, cols(item_curvature)] L = cholesky_rows(total, Q);
      matrix[I, Q] stretched = w + to_matrix(item_z + stretch_out * (stretch_in * item_z), I, Q);
      w = unwhiten(stretched, L, item_shift);
      jacobian += unwhiten_log_scale(L, Q);
      for (k in 1:K) {
        beta[k] -= item_trade[k] * to_vector(w);
      }
    }
  }
}
model {
  if (sampling) {
    beta ~ normal(beta_prior_mean, beta_prior_sd);
    sd ~ normal(0, sd_prior_sd);
    if (correlated[1] > 0) {
      subject_correlation ~ lkj_corr_cholesky(lkj_eta[1]);
    }
    if (correlated[2] > 0) {
      second_correlation ~ lkj_corr_cholesky(lkj_eta[2]);
    }
    if (G > 0) {
      target += effects_log_density(u[:, :G], sd[subject_sd], subject_correlation);
    }
    for (s in 1:sessions) {
      matrix[J, Q] effects = u[:, (G + (s - 1) * Q + 1):(G + s * Q)];
      target += effects_log_density(effects, sd[second_sd], second_correlation);
    }
    if (I > 0) {
      target += effects_log_density(w, sd[second_sd], second_correlation);
    }
  }
  if (sampling || piloting) {
    matrix[J, C] theta;
    matrix[I, Q] item;
    if (sampling) {
      theta = subject_coefficients(beta, u, from_population, from_subject);
      item = w;
    } else {
      theta = pilot_theta;
      item = pilot_w;
    }
    matrix[J, shares] share_raw = theta[:, first_share:last_share];
    matrix[J, shares] log_odds = share_log_odds(share_raw, share_trials);
    vector[J] own_prior = share_log_prior(share_raw, log_odds, concentration);
    vector[M * learn_lapses] log_lapse;
    if (learn_lapses) {
      matrix[J, 2] lapse = theta[:, (C - 1):];
      own_prior += lapse_log_prior(lapse, lapse_prior_mean, lapse_prior_sd);
      log_lapse = lapse_log_mass(log_odds[:, 2], lapse, log_time, random_choice, subject, N);
    }
    matrix[J, learn_accuracy] accuracy = theta[:, first_accuracy:(first_share - 1)];
    matrix[J, 4] odds = contaminant_odds(log_odds, share_kind, accuracy);
    vector[4 * J] all_odds = to_vector(odds);
    vector[M] other = csr_matrix_times_vector(M, 4 * J, sparse_mass, mass_column, mass_start, all_odds);
    vector[V] value = cell_values(theta, item, design, design_column, design_start);
    vector[M] elapsed = time - value[nondecision];
    vector[M] t = positive_part(elapsed);
    vector[M] log_mass = row_log_mass(t, value, threshold, rate, N, other, log_lapse, rule);
    vector[W] log_window = window_log_mass(log_mass, window);

    target += sum(own_prior) + dot_product(weight, log_mass) - dot_product(window_weight, log_window);
    if (piloting) {
      target += dot_product(probe, own_prior) + dot_product(probe[subject] .* weight, log_mass)
                - dot_product(probe[subject[window[1]]] .* window_weight, log_window);
    }
  }
}
generated quantities {
  matrix[J * sampling, shares] share_odds;
  vector[D] log_likelihood;
  matrix[M * (D > 0) * (1 - pointwise), 2] contaminant_probability;  // fast and slow; the draws' mean
  if (sampling) {
    share_odds = exp(share_log_odds(u * from_subject[first_share:last_share]', share_trials));
  }
  contaminant_probability = rep_matrix(0, rows(contaminant_probability), 2);
  for (d in 1:D) {
    matrix[J, C] theta = theta_draws[d];
    matrix[J, shares] log_odds = theta[:, first_share:last_share];
    vector[M * learn_lapses] log_lapse;
    if (learn_lapses) {
      log_lapse = lapse_log_mass(log_odds[:, 2], theta[:, (C - 1):], log_time, random_choice, subject, N);
    }
    matrix[J, 4] odds = contaminant_odds(log_odds, share_kind, theta[:, first_accuracy:(first_share - 1)]);
    matrix[M, 4] part = mass .* odds[subject];
    vector[M] other = part * ones_vector(4);
    vector[V] value = cell_values(theta, w_draws[d], design, design_column, design_start);
    vector[M] t = positive_part(time - value[nondecision]);
    vector[M] log_mass = row_log_mass(t, value, threshold, rate, N, other, log_lapse, rule);
    vector[W] log_window = window_log_mass(log_mass, window);

    log_likelihood[d] = dot_product(weight, log_mass) - dot_product(window_weight, log_window);
    if (pointwise) {
      print_encoded(append_row(log_mass, log_window));
    } else if (shares) {
      contaminant_probability[:, 1] += exp(log(part[:, 1]) - log_mass) / D;
      if (!learn_lapses) {
        contaminant_probability[:, 2] += exp(log(part[:, 2] + part[:, 3]) - log_mass) / D;
      } else {
        contaminant_probability[:, 2] += exp(log_lapse - log_mass) / D;
      }
    }
  }
}
