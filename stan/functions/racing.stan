// A family in which independent accumulators race, and the first to finish gives the response.
// If accumulator k's finishing time has density f_k and survival function S_k, and the accumulator
// of the response in question is numbered 1, then
//
//   the density of that response at t is       f_1(t) S_2(t) ... S_n(t)
//   the probability of no response by t is     S_1(t) S_2(t) ... S_n(t)
//
// This file makes the five functions that likelihood.stan needs from the accumulator_ functions
// of the family file that includes it.

vector response_density(vector t, vector value, array[,,] int cell) {
  vector[rows(t)] clock = accumulator_clock(t);
  vector[rows(t)] density = accumulator_density(t, clock, value, cell[1]);
  for (k in 2:size(cell)) {
    density = density .* accumulator_survival(t, clock, value, cell[k]);
  }
  return density;
}

vector no_response_probability(vector t, vector value, array[,,] int cell) {
  vector[rows(t)] clock = accumulator_clock(t);
  vector[rows(t)] probability = 1 + 0 * t;
  for (k in 1:size(cell)) {
    probability = probability .* accumulator_survival(t, clock, value, cell[k]);
  }
  return probability;
}

real response_log_density(real t, vector value, array[,] int cell) {
  real log_density = accumulator_log_density(t, value, cell[1]);
  for (k in 2:size(cell)) {
    real log_odds = accumulator_log_odds(t, value, cell[k]);
    log_density += log_inv_logit(log_odds);
  }
  return log_density;
}

real no_response_log_odds(real t, vector value, array[,] int cell) {
  real log_none = 0;  // that none of the accumulators so far has finished
  real log_some = negative_infinity();  // and that one has
  for (k in 1:size(cell)) {
    real log_odds = accumulator_log_odds(t, value, cell[k]);
    log_some = log_sum_exp(log_some, log_none + log_inv_logit(-log_odds));
    log_none += log_inv_logit(log_odds);
  }
  return log_none - log_some;
}

vector until_decided(vector t, vector value, array[,,] int cell) {
  vector[rows(t)] limit = t;
  for (k in 1:size(cell)) {
    vector[rows(t)] horizon = accumulator_horizon(value, cell[k]);
    limit = smaller(limit, horizon);
  }
  return limit;
}
