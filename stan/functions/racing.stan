// A race between independent Wald accumulators (wald.stan).
//
// `t` is the decision time of each row, in seconds. `value` is a table of rates and thresholds, and
// `rate[k, n]` and `threshold[k, n]` say where accumulator k of row n finds its own. The first
// accumulator of a row is its winner.

/** Probability that accumulator k is still running at t. */
vector running(vector t, vector scale, vector value, array[] int threshold, array[] int rate) {
  vector[rows(t)] own_threshold = value[threshold];
  vector[rows(t)] own_rate = value[rate];
  return wald_survival(t, scale, own_threshold, own_rate);
}

/** Joint density of the winner finishing at t while every other accumulator runs on. */
vector race_density(vector t, vector value, array[,] int threshold, array[,] int rate) {
  vector[rows(t)] scale = wald_scale(t);
  vector[rows(t)] winner_threshold = value[threshold[1]];
  vector[rows(t)] winner_rate = value[rate[1]];
  vector[rows(t)] density = wald_density(t, scale, winner_threshold, winner_rate);
  for (k in 2:size(rate)) {
    density = density .* running(t, scale, value, threshold[k], rate[k]);
  }
  return density;
}

/** The log of race_density for one row, exact where that underflows. */
real race_row_log_density(real t, vector value, array[] int threshold, array[] int rate) {
  real log_density = 0;
  for (k in 1:size(rate)) {
    real b = sum(value[threshold[k]:threshold[k]]);
    real v = sum(value[rate[k]:rate[k]]);
    if (k == 1) {
      log_density += wald_log_density(t, b, v);
    } else {
      log_density += wald_log_survival(t, b, v);
    }
  }
  return log_density;
}

/**
 * log(race_density + other + exp(log_other)), where `other` and `log_other` are densities of
 * processes outside the race; either may be empty. The sum is taken in the linear domain, and
 * again in the log domain for each row that is too small to be trusted.
 */
vector race_log_density(vector t, vector value, array[,] int threshold, array[,] int rate,
                        vector other, vector log_other) {
  vector[rows(t)] density = race_density(t, value, threshold, rate);
  if (rows(other)) {
    density += other;
  }
  if (rows(log_other)) {
    density += exp(log_other);
  }
  // The 1e-300 keeps gradients finite in the rows that are replaced below, and changes no other.
  vector[rows(t)] log_density = log(density + 1e-300);
  // The sum of fourth powers bounds the largest of them, and min() would lose the storage.
  if (dot_self(square(log_density)) > 340 ^ 4) {
    for (n in 1:rows(t)) {
      if (sum(log_density[n:n]) < -340) {
        real exact = race_row_log_density(sum(t[n:n]), value, threshold[:, n], rate[:, n]);
        if (rows(other) && sum(other[n:n]) > 0) {
          exact = log_sum_exp(exact, log(sum(other[n:n])));
        }
        if (rows(log_other)) {
          exact = log_sum_exp(exact, sum(log_other[n:n]));
        }
        log_density[n:n] = rep_vector(exact, 1);
      }
    }
  }
  return log_density;
}

/**
 * Probability that the race has given no response by t: every accumulator is still running or, in
 * go/no-go, the first one has won unseen. `rule` holds the Gauss-Legendre nodes and weights on
 * (0, 1) for that integral, taken over the square root of time; it is empty if every win is seen.
 */
vector race_silence(vector t, vector value, array[,] int threshold, array[,] int rate,
                    data matrix rule) {
  vector[rows(t)] scale = wald_scale(t);
  vector[rows(t)] silence = running(t, scale, value, threshold[1], rate[1]);
  for (k in 2:size(rate)) {
    silence = silence .* running(t, scale, value, threshold[k], rate[k]);
  }
  if (rows(rule)) {
    // Stop where any accumulator's drift is 7 sds past its threshold: the race is over by then.
    vector[rows(t)] stop = t;
    for (k in 1:size(rate)) {
      vector[rows(t)] v = value[rate[k]];
      vector[rows(t)] over = square((7 + sqrt(49 + 4 * v .* value[threshold[k]])) ./ (2 * v));
      vector[rows(t)] excess = stop - over;
      stop = stop - 0.5 * (excess + abs(excess));
    }
    for (i in 1:rows(rule)) {
      vector[rows(t)] node = square(rule[i, 1]) * stop;
      silence += 2 * rule[i, 1] * rule[i, 2] * stop .* race_density(node, value, threshold, rate);
    }
  }
  return silence;
}
