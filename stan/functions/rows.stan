// The rows of the race likelihood (racing.stan, contaminants.stan).
//
// The first N rows are responses: their mass is the density of that response at that time. The
// rest are silences: their mass is the probability of no response by that time. A row's `choice` is
// the probability that a contaminant picks its response or, for a silence, the unseen one.

/** The table of rates, thresholds and nondecision times: exp(design * [theta, w]). */
vector cell_values(matrix theta, matrix w, data vector design, array[] int column, array[] int start) {
  int own = num_elements(theta);
  vector[own + num_elements(w)] coefficients;
  coefficients[:own] = to_vector(theta);
  if (num_elements(w)) {
    coefficients[(own + 1):] = to_vector(w);
  }
  return exp(csr_matrix_times_vector(size(start) - 1, rows(coefficients), design, column, start,
                                     coefficients));
}

/** Each row's mass under a contaminant whose RT is uniform from 0 to `limit`. */
vector uniform_mass(vector time, vector limit, vector choice, int N) {
  vector[rows(time)] silence = 1 - fmin(time ./ limit, 1) .* (1 - choice);
  return append_row(head(choice ./ limit, N), tail(silence, rows(time) - N));
}

/** Each row's log mass under a contaminant whose RT is log-normal. */
vector lognormal_log_mass(data vector log_time, vector location, vector log_scale,
                          data vector choice, int N) {
  vector[rows(choice)] log_mass = lognormal_log_density(log_time, location, log_scale) + log(choice);
  if (N < rows(choice)) {
    int first = N + 1;
    // By symmetry, this is the probability of not being over. The 1e-300 keeps gradients finite.
    vector[rows(choice) - N] going = lognormal_finished(-log_time[first:], -location[first:],
                                                        log_scale[first:]);
    log_mass[first:] = log((choice[first:] + 1e-300) + going .* (1 - choice[first:]));
  }
  return log_mass;
}

/**
 * Each row's log mass, times its odds, under lapses that are log-normal(a, b) in milliseconds.
 * A row of `lapse` holds a subject's log a and log b.
 */
vector lapse_log_mass(vector log_odds, matrix lapse, data vector log_time, data vector choice,
                      array[] int subject, int N) {
  vector[rows(lapse)] in_seconds = exp(lapse[:, 1]) - log(1000);
  vector[size(subject)] location = in_seconds[subject];
  vector[size(subject)] log_scale = lapse[subject, 2];
  return log_odds[subject] + lognormal_log_mass(log_time, location, log_scale, choice, N);
}

/**
 * Each subject's odds of a fast guess, a right lapse, a wrong lapse and never starting. `kind`
 * marks which of those each share stands for. `accuracy` is one column, the logit of the lapses'
 * accuracy, or none if they choose at random.
 */
matrix contaminant_odds(matrix log_odds, data matrix kind, matrix accuracy) {
  matrix[rows(log_odds), 4] odds = exp(log_odds) * kind;
  if (cols(accuracy)) {
    vector[rows(odds)] wrong = odds[:, 2] .* inv_logit(-accuracy[:, 1]);
    odds[:, 3] = wrong;
    odds[:, 2] = odds[:, 2] - wrong;
  }
  return odds;
}

/** Each row's log mass: that of the race, plus `other` and exp(log_other), which may be empty. */
vector row_log_mass(vector t, vector value, array[,] int threshold, array[,] int rate, int N,
                    vector other, vector log_other, data matrix rule) {
  int S = rows(t) - N;
  int first = N + 1;
  // Taking every row as a response costs less than copying those that are. The silences are then
  // replaced; until then, a mass of 1 keeps them from the slow path for tiny densities.
  vector[rows(t)] padded = other + append_row(zeros_vector(N), ones_vector(S));
  vector[rows(t)] log_mass = race_log_density(t, value, threshold, rate, padded, log_other);

  array[size(rate), S] int own_threshold = threshold[:, first:];
  array[size(rate), S] int own_rate = rate[:, first:];
  vector[S] own_t = t[first:];
  vector[S] mass = race_silence(own_t, value, own_threshold, own_rate, rule);
  mass += other[first:];
  if (rows(log_other)) {
    mass += exp(log_other[first:]);
  }
  log_mass[first:] = log(mass);
  return log_mass;
}

/** The log mass of each window: the silence at its start, less that at its end if it has one. */
vector window_log_mass(vector log_mass, array[,] int edge) {
  vector[size(edge[1])] mass = exp(log_mass[edge[1]]);
  if (size(edge) > 1) {
    mass -= exp(log_mass[edge[2]]);
  }
  return log(mass);
}
