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
  #include functions/numerics.stan
  #include functions/averaging.stan
  #include family.stan
  #include functions/intervals.stan
  #include functions/likelihood.stan
  #include functions/contaminants.stan
  #include functions/priors.stan
  #include functions/effects.stan
  #include functions/whitening.stan
  #include functions/printing.stan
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

  // The rows: N responses, then L intervals with E edges (functions/intervals.stan).
  int<lower=0> N;
  int<lower=1> L;
  int<lower=L, upper=2 * L> E;
  vector[N + L] weight;  // how many trials a row stands for; negative for a denominator
  vector<lower=0>[N] rt;
  vector<lower=0>[E] edge_time;
  array[N] int<lower=1, upper=J> rt_subject;
  array[E] int<lower=1, upper=J> edge_subject;
  int<lower=0> nodes;  // for go/no-go only
  matrix<lower=0, upper=1>[nodes, 2] rule;

  // The cell that holds each parameter of each accumulator, for each RT and each edge.
  int<lower=1> accumulators;
  int<lower=1> family_parameters;
  array[accumulators, family_parameters, N] int<lower=1, upper=V> rt_cell;
  array[accumulators, family_parameters, E] int<lower=1, upper=V> edge_cell;
  array[N] int<lower=1, upper=V> rt_nondecision;
  array[E] int<lower=1, upper=V> edge_nondecision;

  // The points of each RT and each edge (functions/averaging.stan); none if nothing is averaged over.
  // Each is one of the nodes, which have a lag, a weight and any position in the family's own range.
  int<lower=0, upper=1> ranged;  // whether the nondecision time has a range
  array[N * ranged] int<lower=1, upper=V> rt_range;
  array[E * ranged] int<lower=1, upper=V> edge_range;
  array[2] int<lower=0> points;
  int<lower=0> point_nodes;
  int<lower=0, upper=1> positioned;
  vector<lower=0, upper=1>[point_nodes] node_lag;
  vector<lower=0, upper=1>[point_nodes] node_weight;
  array[point_nodes * positioned] int<lower=1, upper=V> node_position;
  array[points[1]] int<lower=1, upper=N> rt_row;
  array[points[2]] int<lower=1, upper=E> edge_row;
  array[points[1]] int<lower=1, upper=point_nodes> rt_node;
  array[points[2]] int<lower=1, upper=point_nodes> edge_node;
  array[(N + 1) * (points[1] > 0)] int<lower=1, upper=points[1] + 1> rt_first;
  array[(E + 1) * (points[2] > 0)] int<lower=1, upper=points[2] + 1> edge_first;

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
  int<lower=1> g_size;
  vector<lower=0>[g_size] g;
  array[g_size] int<lower=1, upper=4 * J> g_column;
  array[N + L + 1] int<lower=1, upper=g_size + 1> g_start;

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

  // Draws to evaluate, and whether to print every row's log likelihood at each.
  int<lower=0> D;
  int<lower=0, upper=1> pointwise;
  array[D] matrix[J, C] theta_draws;
  array[D] matrix[I, Q] w_draws;
}
transformed data {
  int last_share = C - 2 * learn_lapses;
  int first_share = last_share - shares + 1;
  int first_accuracy = first_share - learn_accuracy;
  int first_median = first_accuracy - pooled * shares;
  array[N + L] int row_subject = append_array(rt_subject, edge_subject[:L]);
  int rt_points = max(N, points[1]);
  int edge_points = max(E, points[2]);
  vector[points[1]] rt_lag = node_lag[rt_node];
  vector[points[2]] edge_lag = node_lag[edge_node];
  vector[points[1]] rt_weight = node_weight[rt_node];
  vector[points[2]] edge_weight = node_weight[edge_node];
  array[accumulators, family_parameters + positioned * (N > 0), rt_points] int rt_point_cell
    = point_cells(rt_cell, rt_row, node_position[head(rt_node, positioned * points[1])]);
  array[accumulators, family_parameters + positioned, edge_points] int edge_point_cell
    = point_cells(edge_cell, edge_row, node_position[head(edge_node, positioned * points[2])]);
  vector[N] log_rt = log(rt);
  vector[E] log_edge = log(edge_time + zero_time());
  // A lapse with its own a and b chooses at random. In go/no-go, one of its choices is not seen.
  real seen_lapses = 1 - (nodes > 0) * inv(accumulators);
  int classifying = D > 0 && !pointwise;
  array[2] vector[4] fast_and_slow = {[1, 0, 0, 0]', [0, 1, 1, 0]'};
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
  }

  // The likelihood. It stands in this block because Stan runs no other for all three uses.
  real log_density = 0;  // with the priors of the contaminants' parameters
  array[D] real draw_total;
  matrix[(N + L) * pointwise, D] draw_rows = rep_matrix(log_density, (N + L) * pointwise, D);
  matrix[(N + L) * classifying, 2] mean_probability = rep_matrix(log_density, (N + L) * classifying, 2);
  for (d in 1:max(D, 1)) {
    // rep_matrix and += are the way into struct-of-arrays storage; plain = is not.
    matrix[J, C] theta = rep_matrix(0 * sum(probe), J, C);
    matrix[I, Q] item = rep_matrix(0 * sum(probe), I, Q);
    if (sampling) {
      theta += subject_coefficients(beta, u, from_population, from_subject);
      item += w;
    } else if (piloting) {
      theta += pilot_theta;
      item += pilot_w;
    } else {
      theta += theta_draws[d];
      item += w_draws[d];
    }

    // The contaminants.
    matrix[J, shares] share_raw = theta[:, first_share:last_share];
    matrix[J, shares] log_odds = share_log_odds(share_raw, share_trials);
    matrix[J, learn_accuracy] accuracy = theta[:, first_accuracy:(first_share - 1)];
    if (bound_accuracy) {
      accuracy = above_chance(accuracy, accumulators);
    }
    matrix[J, 4] odds = contaminant_odds(log_odds, share_kind, accuracy);
    vector[J] contaminant_prior = rep_vector(0 * sum(probe), J);
    if (pooled) {
      matrix[J, shares] log_median = theta[:, first_median:(first_accuracy - 1)];
      contaminant_prior += pooled_share_log_prior(share_raw, log_odds, log_median);
    } else {
      contaminant_prior += share_log_prior(share_raw, log_odds, concentration);
    }
    vector[N + L] contaminant = contaminant_term(odds, g, g_column, g_start);
    vector[N] at_rt = contaminant[:N];
    vector[L] in_interval = contaminant[(N + 1):];
    vector[N * learn_lapses] log_lapse_at_rt;
    vector[L * learn_lapses] lapse_in_interval;
    if (learn_lapses) {
      matrix[J, 2] lapse = theta[:, (C - 1):];
      vector[J] log_weight = log_odds[:, 2] - log(accumulators);
      vector[J] seen_odds = seen_lapses * odds[:, 2];
      vector[E] lapse_at_edge = lapse_survival(seen_odds, lapse, log_edge, edge_subject);
      log_lapse_at_rt = lapse_log_density(log_weight, lapse, log_rt, rt_subject);
      lapse_in_interval = between_edges(lapse_at_edge, L);
      in_interval += lapse_in_interval;
      contaminant_prior += lapse_log_prior(lapse, lapse_prior_mean, lapse_prior_sd);
    }

    // The family, mixed with them.
    vector[V] value = cell_values(theta, item, design, design_column, design_start, linked, fixed_value);
    vector[N] rt_elapsed = rt - value[rt_nondecision];
    vector[E] edge_elapsed = edge_time - value[edge_nondecision];
    vector[N] t = positive_part(rt_elapsed);
    vector[E] edge = positive_part(edge_elapsed);
    vector[N * ranged] rt_span = value[rt_range];
    vector[E * ranged] edge_span = value[edge_range];
    vector[N * ranged] rt_started;
    vector[E * ranged] edge_started;
    if (ranged) {
      rt_started = started_share(t, rt_span);
      edge_started = started_share(edge, edge_span);
      rt_span = rt_span .* rt_started;
      edge_span = edge_span .* edge_started;
    }
    vector[rt_points] rt_point = point_times(t, rt_span, rt_row, rt_lag);
    vector[edge_points] edge_point = point_times(edge, edge_span, edge_row, edge_lag);
    vector[N + L] log_row;
    log_row[:N] = log_likelihood_of_responses(rt_point, value, rt_point_cell, at_rt, log_lapse_at_rt,
                                              rt_started, rt_weight, rt_first);
    log_row[(N + 1):] = log_likelihood_of_intervals(edge_point, value, edge_point_cell, in_interval,
                                                    rule, edge_started, edge_weight, edge_first);
    real total = dot_product(weight, log_row);
    log_density = total + sum(contaminant_prior);

    // What the pilot and the evaluation read.
    if (piloting) {
      log_density += dot_product(probe, contaminant_prior)
                     + dot_product(probe[row_subject] .* weight, log_row);
    } else if (!sampling) {
      draw_total[d] = total;
    }
    if (pointwise) {
      draw_rows[:, d] = log_row;
    }
    for (k in 1:(2 * classifying)) {
      matrix[J, 4] odds_of_kind = diag_post_multiply(odds, fast_and_slow[k]);
      vector[N + L] part = contaminant_term(odds_of_kind, g, g_column, g_start);
      if (k == 2 && learn_lapses) {
        part[:N] = exp(log_lapse_at_rt - log_row[:N]);
        part[(N + 1):] = exp(log(part[(N + 1):] + lapse_in_interval) - log_row[(N + 1):]);
      } else {
        part = exp(log(part) - log_row);
      }
      mean_probability[:, k] = mean_probability[:, k] + part / D;
    }
  }
}
model {
  if (sampling) {
    vector[K] beta_on_prior_scale = beta;
    if (bound_accuracy) {
      beta_on_prior_scale[K] = above_chance([[beta[K]]], accumulators)[1, 1];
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
  target += log_density;
}
generated quantities {
  array[D] real log_likelihood = draw_total;
  // Each row's probability of being a fast guess and a slow lapse, as means over the draws.
  matrix[(N + L) * classifying, 2] contaminant_probability = mean_probability;
  for (d in 1:(D * pointwise)) {
    print_encoded(draw_rows[:, d]);
  }
}
