// The hierarchical model of choices and response times. It is compiled once for each family, with
// that family's file from families/ as family.stan. Formulas, priors and options all arrive as
// data. Times are in seconds.
//
// Priors
//   beta ~ normal or t                   the population's coefficients
//   u[j] ~ multivariate normal(0, S)     subject j's effects; S is in functions/priors.stan
//   w[i] ~ multivariate normal(0, T)     the same for item i, or for a session within a subject
//   shares[j] ~ pooled or Dirichlet      subject j's shares of the family and of each contaminant
//
// Parameters of a trial
//   theta[j] = from_population * beta + from_subject * u[j]
//   value = inverse link(design * [theta, w]), or a fixed number
//
// Likelihood of a trial, with f the family's density and g_k that of contaminant k
//
//   f(response, rt - nondecision) + sum over k of odds_k g_k(response, rt)
//   ----------------------------------------------------------------------
//   the same sum's probability of an outcome that could be in the data
//
// An omission has the probability of no response by the deadline in the numerator. With no
// truncation the denominator is 1 + sum of odds_k, which turns the odds into shares. Each distinct
// numerator and denominator is a row (functions/likelihood.stan), weighted by its number of trials.
//
// The program has three uses. It samples; or it gives a pilot each subject's log likelihood and
// its gradient at a given theta; or it evaluates the likelihood at D given draws.
functions {
  #include functions/likelihood.stan
  #include family.stan
  #include functions/contaminants.stan
  #include functions/priors.stan
  #include functions/effects.stan
  #include functions/whitening.stan
  #include functions/ridge.stan
  #include functions/printing.stan

  /** cell_values, of data. */
  vector data_values(data matrix theta, data matrix w, data vector design, array[] int column,
                     array[] int start, array[] int linked, data vector fixed) {
    return cell_values(theta, w, design, column, start, linked, fixed);
  }
  void data_values() {}  // an overload: see functions/digits.stan

  /** The contaminant_parameters of each row of theta, whose columns are numbered by `first`. */
  matrix contaminants_of(matrix theta, array[] int first, data vector trials, data matrix kind,
                         int chance_responses) {
    matrix[rows(theta), first[3] - first[2]] share_raw = theta[:, first[2]:(first[3] - 1)];
    matrix[rows(theta), first[2] - first[1]] accuracy = theta[:, first[1]:(first[2] - 1)];
    matrix[rows(theta), cols(theta) - first[3] + 1] lapse = theta[:, first[3]:cols(theta)];
    if (chance_responses) {
      accuracy = above_chance(accuracy, chance_responses);
    }
    return contaminant_parameters(contaminant_odds(share_log_odds(share_raw, trials), kind, accuracy), lapse);
  }
}
data {
  int<lower=0, upper=1> sampling;
  int<lower=0, upper=1 - sampling> piloting;

  // The hierarchy. u holds a subject's G effects, Q for each nested session, then its contaminants'.
  int<lower=1> J;  // subjects
  int<lower=0> I;  // crossed items
  int<lower=1> K;  // coefficients in beta
  int<lower=1> C;  // columns of theta
  int<lower=0> P;  // columns of u
  int<lower=0, upper=P> G;
  int<lower=0> Q;  // effects of an item, or of a nested session
  int<lower=0> sessions;
  matrix[C, K] from_population;
  matrix[C, P] from_subject;
  vector[K] beta_prior_mean;  // this and the next four: see coefficients_log_prior
  matrix[K, K] beta_standardise;
  int<lower=0, upper=K> t_terms;
  matrix<lower=0, upper=1>[t_terms, K] in_t_term;
  vector<lower=0>[t_terms] t_df;
  int<lower=0> sds;
  vector<lower=0>[sds] sd_prior_sd;
  array[G] int<lower=1, upper=sds> subject_sd;  // which sd each effect has
  array[Q] int<lower=1, upper=sds> second_sd;
  // For effect_factor_jacobian: of a subject's effects, and of an item's or a session's.
  array[2] int<lower=0> correlated;
  array[2] int<lower=0> unequal;
  array[2] int<lower=0, upper=1> is_lkj;
  vector<lower=0>[choose(correlated[1], 2) + unequal[1]] subject_raw_prior;
  vector<lower=0>[choose(correlated[2], 2) + unequal[2]] second_raw_prior;
  matrix[G, G] subject_levels;
  matrix[Q, Q] second_levels;
  matrix[correlated[1], unequal[1]] subject_unequal;
  matrix[correlated[2], unequal[2]] second_unequal;

  // The V cells, each a distinct value of one parameter (cell_values).
  int<lower=1> V;
  int<lower=0, upper=V - 1> n_fixed;
  vector[n_fixed] fixed_value;
  array[2] int<lower=0, upper=V> linked;
  int<lower=1> design_size;
  vector[design_size] design;
  array[design_size] int<lower=1, upper=J * C + I * Q> design_column;
  array[V - n_fixed + 1] int<lower=1, upper=design_size + 1> design_start;

  // The rows: N responses, then L intervals, of which the last E - L are closed.
  int<lower=0> N;
  int<lower=1> L;
  int<lower=L, upper=2 * L> E;
  vector[N + L] weight;  // how many trials a row stands for; negative for a denominator
  vector<lower=0>[N + L] row_time;  // an RT, or an interval's start
  vector<lower=0>[E - L] end_time;
  array[N + L] int<lower=1, upper=J> row_subject;

  // For each row, the cells of its nondecision time, of that time's range and of each accumulator's
  // parameters; and its rules for the integrals within it (functions/likelihood.stan).
  int<lower=1> responses;
  int<lower=1, upper=responses> accumulators;
  int<lower=3> row_parameters;
  array[row_parameters, N + L] int<lower=1, upper=V> cell;
  int<lower=1> rules;
  array[3, N + L] int<lower=0, upper=rules> rule;
  array[rules + 1] int<lower=1> rule_start;
  matrix<lower=0, upper=1>[rule_start[rules + 1] - 1, 2] rule_nodes;

  // Contaminants (functions/contaminants.stan). The last columns of theta are the log of each
  // pooled share's median odds, the lapses' accuracy, the shares, and the lapses' log a and log b;
  // each only if it is learned. The accuracy, which is last in beta, is a logit or `above_chance`'s x.
  int<lower=0, upper=1> learn_accuracy;
  int<lower=0, upper=learn_accuracy> bound_accuracy;
  int<lower=0, upper=3> shares;
  int<lower=0, upper=1> learn_lapses;
  matrix<lower=0, upper=1>[shares, 4] share_kind;
  vector<lower=1>[J] share_trials;
  int<lower=0, upper=1> pooled;
  vector<lower=0>[(shares + 1) * (1 - pooled)] concentration;
  vector[2] lapse_prior_mean;
  vector<lower=0>[2] lapse_prior_sd;
  matrix<lower=0>[N + L, 5] g;

  // The change of variables that the pilot found (functions/whitening.stan).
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
  // Any ridge that is straightened (functions/ridge.stan). beta takes over the bend's mean from u.
  int<lower=0> scores;
  array[scores] matrix[J, C] score_direction;
  matrix[J, scores] score_centre;
  array[choose(scores + 1, 2)] matrix[J, P] bend;
  matrix[K * (scores > 0), P] bend_to_beta;
  matrix[P * (scores > 0), P] bend_from_u;

  // Draws to evaluate, and whether to print every row's log likelihood at each.
  int<lower=0> D;
  int<lower=0, upper=1> pointwise;
  array[D] matrix[J, C] theta_draws;
  array[D] matrix[I, Q] w_draws;
}
transformed data {
  int contaminant_columns = learn_lapses ? 6 : 4;
  int last_share = C - 2 * learn_lapses;
  int first_share = last_share - shares + 1;
  int first_accuracy = first_share - learn_accuracy;
  int first_median = first_accuracy - pooled * shares;
  array[3] int first_column = {first_accuracy, first_share, last_share + 1};
  int chance_responses = bound_accuracy * responses;
  tuple(int, vector[N + L], vector[E - L], vector[N + L], array[N + L] int, matrix[N + L, 5]) layout
    = (N, row_time, end_time, weight, row_subject, g);
  tuple(array[row_parameters, N + L] int, int, array[3, N + L] int,
        tuple(matrix[rows(rule_nodes), 2], array[rules + 1] int)) process
    = (cell, accumulators, rule, (rule_nodes, rule_start));
}
parameters {
  vector[K * sampling] beta_raw;
  vector[sds * sampling] sd_raw;
  vector[(choose(correlated[1], 2) + unequal[1]) * sampling] subject_correlation_raw;
  vector[(choose(correlated[2], 2) + unequal[2]) * sampling] second_correlation_raw;
  matrix[J * sampling, P] z;
  vector[I * Q * sampling] item_z;

  matrix[J * piloting, C] pilot_theta;
  matrix[I * piloting, Q] pilot_w;
  vector[J * (1 - sampling)] probe;  // held at zero: its gradient is each subject's log likelihood
}
transformed parameters {
  // The model's parameters, by an exact change of variables from ones that are near standard normal.
  vector[K * sampling] beta;
  vector[sds * sampling] sd = sd_prior_sd[:(sds * sampling)] .* log1p_exp(sd_raw);
  matrix[G * sampling, G * sampling] subject_factor;
  matrix[Q * sampling, Q * sampling] second_factor;
  matrix[J * sampling, P] u = z;
  matrix[I * sampling, Q] w = 0 * rep_matrix(sum(beta_raw), I * sampling, Q);
  if (sampling) {
    jacobian += sum(log_inv_logit(sd_raw));
    beta = beta_centre + beta_scale * beta_raw;
    subject_factor
      = effect_factor_jacobian(subject_correlation_raw, is_lkj[1], subject_levels, subject_unequal);
    second_factor
      = effect_factor_jacobian(second_correlation_raw, is_lkj[2], second_levels, second_unequal);
    matrix[Q, Q] second_precision = effect_precision(sd[second_sd], second_factor);
    if (P > 0) {
      matrix[G, G] first_precision = effect_precision(sd[subject_sd], subject_factor);
      matrix[P, P] precision = subject_precision(first_precision, second_precision, sessions, P);
      matrix[J, P] shift_given_beta = to_matrix(shift - coupling * beta, J, P);
      u = effects_jacobian(z, precision, curvature, shift_given_beta);
    }
    if (I > 0) {
      matrix[I, Q] stretched = w + to_matrix(item_z + stretch_out * (stretch_in * item_z), I, Q);
      w = effects_jacobian(stretched, second_precision, item_curvature, item_shift);
      for (k in 1:K) {
        beta[k] -= item_trade[k] * to_vector(w);
      }
    }
    if (scores > 0) {
      matrix[J, C] straight = rep_matrix(0 * sum(z), J, C);
      straight += subject_coefficients(beta, u, from_population, from_subject);
      matrix[J, P] bent = ridge_bend(straight, score_direction, score_centre, bend);
      row_vector[P] mean_bent = ones_row_vector(J) * bent / J;
      u += bent - ones_vector(J) * (mean_bent * bend_from_u);
      for (k in 1:K) {
        beta[k] += dot_product(bend_to_beta[k], mean_bent);
      }
    }
  }
}
model {
  if (sampling) {
    vector[K] beta_on_prior_scale = beta;
    if (bound_accuracy) {
      beta_on_prior_scale[K] = above_chance([[beta[K]]], responses)[1, 1];
      target += log_inv_logit(beta[K]);
    }
    target += coefficients_log_prior(beta_on_prior_scale, beta_prior_mean, beta_standardise,
                                     in_t_term, t_df);
    sd ~ normal(0, sd_prior_sd);
    target += correlations_log_prior(subject_correlation_raw, subject_factor, correlated[1],
                                     is_lkj[1], subject_raw_prior);
    target += correlations_log_prior(second_correlation_raw, second_factor, correlated[2],
                                     is_lkj[2], second_raw_prior);
    if (G > 0) {
      target += effects_log_density(u[:, :G], sd[subject_sd], subject_factor);
    }
    for (s in 1:sessions) {
      matrix[J, Q] effects = u[:, (G + (s - 1) * Q + 1):(G + s * Q)];
      target += effects_log_density(effects, sd[second_sd], second_factor);
    }
    if (I > 0) {
      target += effects_log_density(w, sd[second_sd], second_factor);
    }
  }

  if (sampling || piloting) {
    // rep_matrix and += are the way into struct-of-arrays storage; plain = is not.
    matrix[J, C] theta = rep_matrix(0 * sum(probe), J, C);
    matrix[I, Q] item = rep_matrix(0 * sum(probe), I, Q);
    if (sampling) {
      theta += subject_coefficients(beta, u, from_population, from_subject);
      item += w;
    } else {
      theta += pilot_theta;
      item += pilot_w;
    }

    // The priors of the contaminants' parameters, which a pilot counts with the likelihood.
    matrix[J, shares] share_raw = theta[:, first_share:last_share];
    matrix[J, shares] log_odds = share_log_odds(share_raw, share_trials);
    vector[J] contaminant_prior = rep_vector(0 * sum(probe), J);
    if (pooled) {
      matrix[J, shares] log_median = theta[:, first_median:(first_accuracy - 1)];
      contaminant_prior += pooled_share_log_prior(share_raw, log_odds, log_median);
    } else {
      contaminant_prior += share_log_prior(share_raw, log_odds, concentration);
    }
    if (learn_lapses) {
      matrix[J, 2] lapse = theta[:, (C - 1):];
      contaminant_prior += lapse_log_prior(lapse, lapse_prior_mean, lapse_prior_sd);
    }
    target += sum(contaminant_prior);
    if (piloting) {
      target += dot_product(probe, contaminant_prior);
    }

    // The likelihood.
    vector[V] value = cell_values(theta, item, design, design_column, design_start, linked, fixed_value);
    matrix[J, contaminant_columns] contaminants
      = contaminants_of(theta, first_column, share_trials, share_kind, chance_responses);
    array[2 * J * C + 1] int theta_digits = to_digits(theta);
    array[2 * I * Q + 1] int item_digits = to_digits(item);
    array[2 * J * contaminant_columns + 1] int contaminant_digits = to_digits(contaminants);
    target += dot_product(
      likelihood(data_values(to_data(theta_digits, J, C), to_data(item_digits, I, Q), design,
                             design_column, design_start, linked, fixed_value),
                 to_data(contaminant_digits, J, contaminant_columns), layout, process).2,
      tangent_inputs(value, contaminants, probe));
  }
}
generated quantities {
  array[D] real log_likelihood;
  // Each row's probability of being a fast guess and a slow lapse, as means over the draws.
  matrix[(N + L) * (D > 0 && !pointwise), 2] contaminant_probability
    = rep_matrix(0, (N + L) * (D > 0 && !pointwise), 2);
  for (d in 1:D) {
    vector[V] value
      = data_values(theta_draws[d], w_draws[d], design, design_column, design_start, linked, fixed_value);
    matrix[J, contaminant_columns] contaminants
      = contaminants_of(theta_draws[d], first_column, share_trials, share_kind, chance_responses);
    matrix[N + L, 3] by_row = likelihood(value, contaminants, layout, process).1;
    log_likelihood[d] = dot_product(weight, by_row[:, 1]);
    if (pointwise) {
      print_encoded(by_row[:, 1]);
    } else {
      contaminant_probability += by_row[:, 2:] / D;
    }
  }
}
