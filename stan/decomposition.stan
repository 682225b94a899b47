// RT as decision time + sensorimotor time + noise, mixed with uniform outliers (Meibodi et al.,
// 2022), with the components integrated out and subjects pooled. Times are in seconds.
//
// Likelihood of a trial, with f the density of the sum of the three components,
//
//   f(rt) = integral over t of inverse_gaussian(t | decision mean, decision shape) h(rt - t)
//
//   f(rt) + outlier odds * uniform(rt | 0, deadline)
//   ---------------------------------------------------------------------------------------
//   the probability, under f and every contaminant, of an outcome that could be in the data
//
// where h is the density of sensorimotor time + noise (functions/convolution.stan). An omission has
// the probability under f of an RT past the deadline, plus the odds of never starting, in the
// numerator. With no truncation the denominator is 1 + the sum of the odds, which turns the odds
// into shares. Each distinct numerator and denominator is a row, weighted by its number of trials.
//
// Parameters of a trial
//   theta[j] = from_population * beta + from_subject * u[j]
//   log value = design * theta, or a fixed number
// except that theta holds the intercepts in the coordinates of functions/coordinates.stan. They
// become logs before the design is applied, so every other coefficient moves one parameter alone.
//
// Priors
//   beta ~ normal or t                   with the intercepts as logs; sensorimotor sd is half-normal
//   u[j] ~ multivariate normal(0, S)     subject j's effects; S is in functions/priors.stan
//   shares[j] ~ pooled or Dirichlet      subject j's shares of f, of outliers and of never starting
//
// As in hierarchical.stan, whose names it uses, the program samples; or it gives a pilot each
// subject's log likelihood and its gradient; or it evaluates the likelihood at D given draws.
functions {
  #include functions/numerics.stan
  #include functions/wald.stan
  #include functions/convolution_nodes.stan
  #include functions/convolution.stan
  #include functions/coordinates.stan
  #include functions/intervals.stan
  #include functions/contaminants.stan
  #include functions/priors.stan
  #include functions/effects.stan
  #include functions/whitening.stan
  #include functions/printing.stan

  /** theta with logs in place of its intercepts' coordinates, which are theta * pick + fixed. */
  matrix on_link_scale(matrix theta, data matrix pick, data row_vector fixed,
                       array[] int estimated, int family, real sd_unit) {
    matrix[rows(theta), 4] coordinates = theta * pick + rep_matrix(fixed, rows(theta));
    matrix[rows(theta), 4] logs = log_intercepts(coordinates, estimated, family, sd_unit);
    return theta + (logs - coordinates) * pick';
  }
}
data {
  int<lower=0, upper=1> sampling;
  int<lower=0, upper=1 - sampling> piloting;

  int<lower=1, upper=5> family;  // of sensorimotor time
  real<lower=0> noise_sd;

  // The hierarchy. u holds a subject's G effects, and then its shares.
  int<lower=1> J;  // subjects
  int<lower=1> K;  // coefficients in beta
  int<lower=2> C;  // columns of theta
  int<lower=1> P;  // columns of u
  int<lower=0, upper=P> G;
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
  // For effect_factor_jacobian. The first of each pair is for a subject's effects.
  array[2] int<lower=0> correlated;
  array[2] int<lower=0> unequal;
  array[2] int<lower=0, upper=1> is_lkj;
  vector<lower=0>[choose(correlated[1], 2) + unequal[1]] subject_raw_prior;
  matrix[G, G] subject_levels;
  matrix[correlated[1], unequal[1]] subject_unequal;

  // For the decision mean, sensorimotor mean, decision shape and sensorimotor sd: the intercept's
  // place in beta, and the log of a fixed value. Each is zero where there is none.
  array[4] int<lower=0, upper=K> intercept;
  row_vector[4] log_fixed;
  real<lower=0> sd_unit;  // of the sensorimotor sd's coordinate

  // The V cells, each a distinct value of one parameter (cell_values).
  int<lower=1> V;
  int<lower=0, upper=V - 1> n_fixed;
  vector[n_fixed] fixed_value;
  array[2] int<lower=0, upper=V> linked;
  int<lower=1> design_size;
  vector[design_size] design;
  array[design_size] int<lower=1, upper=J * C> design_column;
  array[V - n_fixed + 1] int<lower=1, upper=design_size + 1> design_start;

  // The rows: N responses, then L intervals with E edges (functions/intervals.stan).
  int<lower=0> N;
  int<lower=1> L;
  int<lower=L, upper=2 * L> E;
  vector[N + L] weight;  // how many trials a row stands for; negative for a denominator
  array[N + L] int<lower=1, upper=J> row_subject;

  // The M times at which f is needed, and the cell of each of the four parameters there. They are
  // the N responses, and then the nodes of integrals over a tail of f. tail_constant + tail_weight * f
  // has each edge's slow tail, and then each one's fast tail; tail_weight is in compressed sparse rows.
  int<lower=max(N, 1)> M;
  vector[M] time;
  array[4, M] int<lower=1, upper=V> time_cell;
  vector<lower=0, upper=1>[2 * E] tail_constant;
  vector<lower=0, upper=1>[E] is_lower_bound;
  vector<lower=0>[M - N] tail_weight;
  array[M - N] int<lower=N + 1, upper=M> tail_column;
  array[2 * E + 1] int<lower=1, upper=M - N + 1> tail_start;

  // Contaminants (functions/contaminants.stan). The last columns of theta are the log of each
  // pooled share's median odds, and the shares.
  int<lower=1, upper=2> shares;
  matrix<lower=0, upper=1>[shares, 4] share_kind;
  vector<lower=1>[J] share_trials;
  int<lower=0, upper=1> pooled;
  vector<lower=0>[(shares + 1) * (1 - pooled)] concentration;
  matrix<lower=0>[N + L, 5] g;

  // The change of variables that the pilot found (functions/whitening.stan).
  vector[K * sampling] beta_centre;
  matrix[K * sampling, K] beta_scale;
  matrix[J * sampling, choose(P + 1, 2)] curvature;
  vector[J * P * sampling] shift;
  matrix[J * P * sampling, K] coupling;

  // Draws to evaluate; whether to print every row's log likelihood at each; and whether to find
  // each response's expected components in place of the likelihood.
  int<lower=0> D;
  int<lower=0, upper=1> pointwise;
  int<lower=0, upper=1 - pointwise> expecting;
  array[D] matrix[J, C] theta_draws;
}
transformed data {
  int first_share = C - shares + 1;
  int first_median = first_share - pooled * shares;
  int evaluations = D * (1 - expecting);
  int classifying = evaluations > 0 && !pointwise;
  matrix[N + L, 4] g_of_kind = g[:, :4];
  matrix[C, 4] pick = rep_matrix(0, C, 4);
  for (p in 1:4) {
    if (intercept[p]) {
      pick[:, p] = from_population[:, intercept[p]];
    }
  }
}
parameters {
  vector[K * sampling] beta_raw;
  vector[sds * sampling] sd_raw;
  vector[(choose(correlated[1], 2) + unequal[1]) * sampling] subject_correlation_raw;
  matrix[J * sampling, P] z;

  matrix[J * piloting, C] pilot_theta;
  vector[J * (1 - sampling)] probe;  // held at zero: its gradient is each subject's log likelihood
}
transformed parameters {
  vector[K * sampling] beta;
  vector[sds * sampling] sd = sd_prior_sd[:(sds * sampling)] .* log1p_exp(sd_raw);
  matrix[G * sampling, G * sampling] subject_factor;
  matrix[J * sampling, P] u = z;
  if (sampling) {
    jacobian += sum(log_inv_logit(sd_raw));
    beta = beta_centre + beta_scale * beta_raw;
    subject_factor
      = effect_factor_jacobian(subject_correlation_raw, is_lkj[1], subject_levels, subject_unequal);
    matrix[P, P] precision = rep_matrix(0, P, P);  // the shares' priors are not Gaussian
    precision[:G, :G] = effect_precision(sd[subject_sd], subject_factor);
    matrix[J, P] shift_given_beta = to_matrix(shift - coupling * beta, J, P);
    u = effects_jacobian(z, precision, curvature, shift_given_beta);
  }

  real log_density = 0;  // the likelihood, with the priors of the shares
  array[evaluations] real draw_total;
  matrix[(N + L) * pointwise, D] draw_rows = rep_matrix(log_density, (N + L) * pointwise, D);
  vector[N * classifying] outlier_probability = rep_vector(log_density, N * classifying);
  for (d in 1:(D ? evaluations : 1)) {
    // rep_matrix and += are the way into struct-of-arrays storage; plain = is not.
    matrix[J, C] theta = rep_matrix(0 * sum(probe), J, C);
    if (sampling) {
      theta += subject_coefficients(beta, u, from_population, from_subject);
    } else if (piloting) {
      theta += pilot_theta;
    } else {
      theta += theta_draws[d];
    }

    // The outliers, and the trials that never start.
    matrix[J, shares] share_raw = theta[:, first_share:];
    matrix[J, shares] log_odds = share_log_odds(share_raw, share_trials);
    vector[J] share_prior = rep_vector(0 * sum(probe), J);
    if (pooled) {
      matrix[J, shares] log_median = theta[:, first_median:(first_share - 1)];
      share_prior += pooled_share_log_prior(share_raw, log_odds, log_median);
    } else {
      share_prior += share_log_prior(share_raw, log_odds, concentration);
    }
    matrix[J, 4] odds = exp(log_odds) * share_kind;
    vector[N + L] contaminant = (g_of_kind .* odds[row_subject]) * ones_vector(4);

    // The sum of the components. Decision time is a Wald with this threshold and rate.
    matrix[0, 0] no_items = rep_matrix(0 * sum(probe), 0, 0);
    matrix[J, C] coefficient = on_link_scale(theta, pick, log_fixed, intercept, family, sd_unit);
    vector[V] value
      = cell_values(coefficient, no_items, design, design_column, design_start, linked, fixed_value);
    vector[M] threshold = sqrt(value[time_cell[3]]);
    vector[M] rate = threshold ./ value[time_cell[1]];
    vector[M] sensorimotor_mean = value[time_cell[2]];
    vector[M] sensorimotor_sd = value[time_cell[4]];
    vector[M] density = convolution_density(time, threshold, rate, sensorimotor_mean,
                                            sensorimotor_sd, noise_sd, family);
    vector[2 * E] tails = rep_vector(0 * sum(probe), 2 * E);
    tails += tail_constant;
    if (M > N) {
      tails += csr_matrix_times_vector(2 * E, M, tail_weight, tail_column, tail_start, density);
    }
    // Past a lower bound the probability is slow / (slow + fast), and past another edge slow / 1.
    // The rule can miss a narrow peak or count it many times over, so fast is held to its limit of 1.
    vector[E] slow = tails[:E];
    vector[E] fast = tails[(E + 1):];
    fast = 0.5 * (fast + 1 - abs(fast - 1));
    vector[E] survival = slow ./ (is_lower_bound .* slow + fast);

    vector[N + L] log_row;
    log_row[:N] = log(density[:N] + contaminant[:N]);
    log_row[(N + 1):] = log(between_edges(survival, L) + contaminant[(N + 1):]);
    real total = dot_product(weight, log_row);
    log_density = total + sum(share_prior);

    // What the pilot and the evaluation read.
    if (piloting) {
      log_density += dot_product(probe, share_prior)
                     + dot_product(probe[row_subject] .* weight, log_row);
    } else if (!sampling) {
      draw_total[d] = total;
    }
    if (pointwise) {
      draw_rows[:, d] = log_row;
    }
    if (classifying) {
      outlier_probability += contaminant[:N] ./ (density[:N] + contaminant[:N]) / D;
    }
  }
}
model {
  if (sampling) {
    // The intercepts' priors are on the parameters of the subject at the population's centre.
    matrix[1, 4] centre = to_matrix((from_population * beta)' * pick + log_fixed);
    matrix[1, 4] log_centre = log_intercepts(centre, intercept, family, sd_unit);
    vector[K] beta_on_prior_scale = beta;
    for (p in 1:4) {
      if (intercept[p]) {
        beta_on_prior_scale[intercept[p]] = p < 4 ? log_centre[1, p] : exp(log_centre[1, p]);
      }
    }
    target += coefficients_log_prior(beta_on_prior_scale, beta_prior_mean, beta_standardise,
                                     in_t_term, t_df)
              + log_jacobian_of_intercepts(centre[1], log_centre[1], intercept);
    sd ~ normal(0, sd_prior_sd);
    target += correlations_log_prior(subject_correlation_raw, subject_factor, correlated[1],
                                     is_lkj[1], subject_raw_prior);
    if (G > 0) {
      target += effects_log_density(u[:, :G], sd[subject_sd], subject_factor);
    }
  }
  target += log_density;
}
generated quantities {
  array[evaluations] real log_likelihood = draw_total;
  // Each row's probability of being a fast guess, which is zero, and an outlier: means over draws.
  matrix[(N + L) * classifying, 2] contaminant_probability = rep_matrix(0, (N + L) * classifying, 2);
  contaminant_probability[:(N * classifying), 2] = outlier_probability;
  for (d in 1:(D * pointwise)) {
    print_encoded(draw_rows[:, d]);
  }

  // For each response, sums over draws of 1, its expected decision time and its expected
  // sensorimotor time, each weighted by the probability that it is no outlier.
  matrix[N * expecting, 3] expected = rep_matrix(0, N * expecting, 3);
  for (d in 1:(D * expecting)) {
    matrix[J, 4] odds = exp(share_log_odds(theta_draws[d, :, first_share:], share_trials)) * share_kind;
    vector[N + L] contaminant = (g_of_kind .* odds[row_subject]) * ones_vector(4);
    matrix[0, 0] no_items;
    matrix[J, C] coefficient
      = on_link_scale(theta_draws[d], pick, log_fixed, intercept, family, sd_unit);
    vector[V] value
      = cell_values(coefficient, no_items, design, design_column, design_start, linked, fixed_value);
    vector[N] threshold = sqrt(value[time_cell[3, :N]]);
    vector[N] rt = time[:N];
    vector[N] rate = threshold ./ value[time_cell[1, :N]];
    vector[N] sensorimotor_mean = value[time_cell[2, :N]];
    vector[N] sensorimotor_sd = value[time_cell[4, :N]];
    matrix[N, 3] found = convolution_expectations(rt, threshold, rate, sensorimotor_mean,
                                                  sensorimotor_sd, noise_sd, family);
    for (n in 1:N) {
      if (found[n, 1] > 0) {
        expected[n] += found[n, 1] / (found[n, 1] + contaminant[n]) * [1, found[n, 2], found[n, 3]];
      }
    }
  }
}
