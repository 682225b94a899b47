// LogNormalRace: the log of each accumulator's finishing time, in seconds, is normal with mean m
// and sd s. With z = (log t - m) / s, its density and its survival function are
//
//   f(t) = phi(z) / (s t)        S(t) = Phi(-z)
//
// An accumulator's parameters are value[cell[1]], meanlog m, and value[cell[2]], sdlog s.

/** A function of time that all the accumulators use, so that it is computed once. */
vector accumulator_clock(vector t) {
  return log(t);
}

/** f(t). The last factor is 1 / t, but zero at zero_time(), which a wide log-normal can reach. */
vector accumulator_density(vector t, vector clock, vector value, array[,] int cell) {
  vector[rows(t)] sdlog = value[cell[2]];
  vector[rows(t)] z = (clock - value[cell[1]]) ./ sdlog;
  return exp(-0.5 * log(2 * pi()) - 0.5 * square(z)) ./ sdlog .* ((t - zero_time()) ./ square(t));
}

/** S(t). */
vector accumulator_survival(vector t, vector clock, vector value, array[,] int cell) {
  vector[rows(t)] z = (clock - value[cell[1]]) ./ value[cell[2]];
  return 0.5 * erfc(z / sqrt2());
}

/** log f(t) for one row, exact where f underflows. */
real accumulator_log_density(real t, vector value, array[] int cell) {
  real sdlog = element(value, cell[2]);
  real z = (log(t) - element(value, cell[1])) / sdlog;
  return -0.5 * log(2 * pi()) - 0.5 * square(z) - log(sdlog * t);
}

/** log(S(t) / (1 - S(t))) for one row, from whichever of the two probabilities is the smaller. */
real accumulator_log_odds(real t, vector value, array[] int cell) {
  real z = (log(t) - element(value, cell[1])) / element(value, cell[2]);
  real side = z < 0 ? -1 : 1;
  real log_tail = log(0.5 * scaled_erfc(side * z / sqrt2())) - 0.5 * square(z);
  return side * log_odds_from_log(log_tail);
}

/** A time by which it has all but surely finished: z is 7. */
vector accumulator_horizon(vector value, array[,] int cell) {
  return exp(value[cell[1]] + 7 * value[cell[2]]);
}

#include functions/racing.stan
