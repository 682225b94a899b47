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

/** Each row's mass under a contaminant with this density and this probability of being over. */
vector contaminant_mass(vector density, vector finished, vector choice, int N) {
  return append_row(head(density .* choice, N), tail(1 - finished .* (1 - choice), rows(choice) - N));
}

/** The log of contaminant_mass for a log-normal RT. */
vector lognormal_log_mass(data vector log_time, vector location, vector log_scale,
                          data vector choice, int N) {
  vector[rows(choice)] log_mass = lognormal_log_density(log_time, location, log_scale) + log(choice);
  if (N < rows(choice)) {
    int first = N + 1;
    vector[rows(choice) - N] finished = lognormal_finished(log_time[first:], location[first:],
                                                           log_scale[first:]);
    log_mass[first:] = log(1 - finished .* (1 - choice[first:]));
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
  int first = N + 1;
  vector[rows(t)] log_mass = 0 * t;
  if (N > 0) {
    array[size(rate), N] int own_threshold = threshold[:, :N];
    array[size(rate), N] int own_rate = rate[:, :N];
    vector[N] own_t = t[:N];
    vector[N] own_other = other[:N];
    int given = rows(log_other) ? N : 0;
    vector[given] own_log_other = log_other[:given];
    log_mass[:N] = race_log_density(own_t, value, own_threshold, own_rate, own_other, own_log_other);
  }
  if (N < rows(t)) {
    array[size(rate), rows(t) - N] int own_threshold = threshold[:, first:];
    array[size(rate), rows(t) - N] int own_rate = rate[:, first:];
    vector[rows(t) - N] own_t = t[first:];
    vector[rows(t) - N] mass = race_silence(own_t, value, own_threshold, own_rate, rule);
    mass += other[first:];
    if (rows(log_other)) {
      mass += exp(log_other[first:]);
    }
    log_mass[first:] = log(mass);
  }
  return log_mass;
}

/**
 * The log mass of each window, from the silences at its edges: its start, less its end, plus the
 * deadline. The later edges are left out where they add nothing.
 */
vector window_log_mass(vector log_mass, array[,] int edge) {
  vector[size(edge[1])] mass = exp(log_mass[edge[1]]);
  if (size(edge) > 1) {
    mass -= exp(log_mass[edge[2]]);
  }
  if (size(edge) > 2) {
    mass += exp(log_mass[edge[3]]);
  }
  return log(mass);
}
