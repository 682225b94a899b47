// Race: each accumulator is a unit-noise diffusion that drifts at its rate v to its threshold b,
// so that its finishing time has the Wald density
//
//   f(t) = b / sqrt(2 pi t^3) exp(-(b - v t)^2 / (2 t))
//
// An accumulator's parameters are value[cell[1]], the rate, and value[cell[2]], the threshold.
#include functions/wald.stan

/** A function of time that all the accumulators use, so that it is computed once. */
vector accumulator_clock(vector t) {
  return wald_scale(t);
}

/** The density of finishing at t. */
vector accumulator_density(vector t, vector clock, vector value, array[,] int cell) {
  vector[rows(t)] rate = value[cell[1]];
  vector[rows(t)] threshold = value[cell[2]];
  return wald_density(t, clock, threshold, rate);
}

/** The probability of not having finished by t. */
vector accumulator_survival(vector t, vector clock, vector value, array[,] int cell) {
  vector[rows(t)] rate = value[cell[1]];
  vector[rows(t)] threshold = value[cell[2]];
  return wald_survival(t, clock, threshold, rate);
}

/** The log of that density for one row, exact where it underflows. */
real accumulator_log_density(real t, vector value, array[] int cell) {
  real rate = element(value, cell[1]);
  real threshold = element(value, cell[2]);
  return wald_log_density(t, threshold, rate);
}

/** The log odds of that probability for one row, exact in both tails. */
real accumulator_log_odds(real t, vector value, array[] int cell) {
  real rate = element(value, cell[1]);
  real threshold = element(value, cell[2]);
  return wald_log_odds(t, threshold, rate);
}

/** A time by which it has all but surely finished: its drift is 7 sds past its threshold. */
vector accumulator_horizon(vector value, array[,] int cell) {
  vector[size(cell[1])] rate = value[cell[1]];
  vector[size(cell[1])] threshold = value[cell[2]];
  return square((7 + sqrt(49 + 4 * rate .* threshold)) ./ (2 * rate));
}

#include functions/racing.stan
