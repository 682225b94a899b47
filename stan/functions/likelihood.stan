// A family's likelihood, mixed with contaminants. A row is a response or an interval of time
// (intervals.stan), and its likelihood, up to a factor that cancels, is
//
//   a response at t:     f(t) + contaminant
//   an interval [a, b]:  U(a) - U(b) + contaminant,   or U(a) + contaminant if it is open
//
// where f is the family's density of that response, U(t) is its probability that no response has
// been seen by t, and `contaminant` is the same quantity for each kind of contaminant, times that
// kind's odds. Times are decision times: the nondecision time has been taken off. Where that or the
// family's start varies, f and U are means over points: `started`, `weight` and `first` are as in
// averaging.stan, and the times and cells are those of the points.
//
// All rows are first computed together in the linear domain. The few that underflow, or that lose
// their digits in the subtraction, are computed again in the log domain. Nothing is floored.
//
// Include numerics.stan, averaging.stan, intervals.stan and a family first. A family defines:
//
//   response_density(t, value, cell)          f, for every row
//   response_log_density(t, value, cell)      log f for one row, exact where f underflows
//   no_response_probability(t, value, cell)   S, that no response has been reached, for every row
//   no_response_log_odds(t, value, cell)      log(S / (1 - S)) for one row, exact in both tails
//   until_decided(t, value, cell)             t, or an earlier time by which S is negligible
//
// `value` is a table of parameter values, and value[cell[k, p, n]] is parameter p of accumulator k
// in row n. Accumulator 1 is that of the row's response or, in go/no-go, of the unseen one.

/** The log likelihood of responses. `log_lapse` is a further contaminant's, in logs, or empty. */
vector log_likelihood_of_responses(vector t, vector value, array[,,] int cell, vector contaminant,
                                   vector log_lapse, vector started, data vector weight,
                                   array[] int first) {
  vector[rows(t)] at_points = response_density(t, value, cell);
  vector[rows(contaminant)] density = row_means(at_points, started, weight, first);
  density += contaminant;
  if (rows(log_lapse)) {
    density += exp(log_lapse);
  }
  // The 1e-300 keeps gradients finite in the rows that are replaced below, and changes no other.
  vector[rows(density)] log_density = log(density + 1e-300);
  // The sum of fourth powers bounds the largest of them, and min() would lose the storage.
  if (dot_self(square(log_density)) > 340 ^ 4) {
    for (n in 1:rows(density)) {
      if (element(log_density, n) < -340) {
        real exact = negative_infinity();
        for (i in first_point(n, first):(first_point(n + 1, first) - 1)) {
          real time = element(t, i);
          if (time > zero_time()) {
            real at_point = response_log_density(time, value, cell[:, :, i]);
            exact = log_add(exact, at_point + point_log_weight(i, n, started, weight));
          }
        }
        if (element(contaminant, n) > 0) {
          exact = log_sum_exp(exact, log(element(contaminant, n)));
        }
        if (rows(log_lapse)) {
          exact = log_sum_exp(exact, element(log_lapse, n));
        }
        log_density[n:n] = rep_vector(exact, 1);
      }
    }
  }
  return log_density;
}

/**
 * In go/no-go, the probability that the unseen response has been reached by t. `rule` holds the
 * Gauss-Legendre nodes and weights on (0, 1) for that integral, taken over the square root of time.
 */
vector unseen_probability(vector t, vector value, array[,,] int cell, data matrix rule) {
  vector[rows(t)] limit = until_decided(t, value, cell);
  vector[rows(t)] total = 0 * t;
  for (i in 1:rows(rule)) {
    vector[rows(t)] node = square(rule[i, 1]) * limit;
    total += 2 * rule[i, 1] * rule[i, 2] * response_density(node, value, cell);
  }
  return total .* (limit - zero_time());
}

/** log(S / (1 - S)) at edge n, where S is the mean over its points. */
real edge_log_odds(int n, vector edge, vector value, array[,,] int cell, vector started,
                   data vector weight, array[] int first) {
  real log_none = negative_infinity();
  real log_some = negative_infinity();
  for (i in first_point(n, first):(first_point(n + 1, first) - 1)) {
    real time = element(edge, i);
    if (time > zero_time()) {
      real log_odds = no_response_log_odds(time, value, cell[:, :, i]);
      real log_weight = point_log_weight(i, n, started, weight);
      log_none = log_add(log_none, log_weight + log_inv_logit(log_odds));
      log_some = log_add(log_some, log_weight + log_inv_logit(-log_odds));
    }
  }
  if (rows(started)) {
    if (element(started, n) < 1) {
      log_none = log_add(log_none, log1m(element(started, n)));
    }
  }
  return is_inf(log_some) ? positive_infinity() : log_none - log_some;
}

/** log(S(a) - S(b)) for interval i of L, which have E edges, exact in both tails. */
real interval_log_probability(int i, int L, int E, vector edge, vector value, array[,,] int cell,
                              vector started, data vector weight, array[] int first) {
  int edges = i > 2 * L - E ? 2 : 1;
  array[2] int position = {i, i + E - L};
  array[2] real log_odds = {positive_infinity(), negative_infinity()};
  for (e in 1:edges) {
    log_odds[e] = edge_log_odds(position[e], edge, value, cell, started, weight, first);
  }
  real result = negative_infinity();
  if (log_odds[1] > log_odds[2]) {  // S(a) - S(b) = S(a) (1 - S(b)) (1 - odds(b) / odds(a))
    result = log_inv_logit(log_odds[1]) + log_inv_logit(-log_odds[2])
             + log1m_exp(log_odds[2] - log_odds[1]);
  }
  return result;
}

/** The log likelihood of intervals. `rule` is empty unless the task is go/no-go. */
vector log_likelihood_of_intervals(vector edge, vector value, array[,,] int cell,
                                   vector contaminant, data matrix rule, vector started,
                                   data vector weight, array[] int first) {
  int L = rows(contaminant);
  int E = size(first) ? size(first) - 1 : rows(edge);
  vector[rows(edge)] at_points = no_response_probability(edge, value, cell);
  if (rows(rule)) {
    at_points += unseen_probability(edge, value, cell, rule);
  }
  vector[E] survival = row_means(at_points, started, weight, first);
  if (rows(started)) {
    survival += 1 - started;
  }
  vector[L] probability = between_edges(survival, L);
  vector[L] log_probability = log(abs(probability) + contaminant + 1e-300);
  // Below exp(-18), rounding may have taken half of the digits. Go/no-go has only open intervals,
  // with no subtraction, and its share of trials that never start keeps them from underflow.
  if (!rows(rule) && log_sum_exp(-2 * log_probability) > 36) {
    for (i in 1:L) {
      if (element(log_probability, i) < -18) {
        real exact = interval_log_probability(i, L, E, edge, value, cell, started, weight, first);
        if (element(contaminant, i) > 0) {
          exact = log_sum_exp(exact, log(element(contaminant, i)));
        }
        // An interval that nothing can reach is a truncation range whose trials are impossible.
        // Their own rows say so, and dividing them by zero would undo that.
        log_probability[i:i] = rep_vector(is_inf(exact) ? 0 : exact, 1);
      }
    }
  }
  return log_probability;
}
