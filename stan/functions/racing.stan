// The decision: independent accumulators race, and the first to finish gives the response. If
// accumulator k's finishing time has density f_k and survival function S_k, and the accumulator of
// the response in question is numbered 1, then
//
//   the density of that response at t is       f_1(t) S_2(t) ... S_n(t)
//   the probability of no response by t is     S_1(t) S_2(t) ... S_n(t)
//
// A family's file defines two functions, which give terms (terms.stan) with derivatives in t and
// then in each column of p, the accumulator's parameters:
//
//   accumulator_density(t, p, position)                  f
//   accumulator_probability(t, p, position, finished)    S or, if `finished`, 1 - S
//
// A family may have a uniform range whose mean is taken here: `position`, from 0 to 1, is the place
// in that range. Each row's `rule` for such an integral is one of the Gauss-Legendre `rules` on
// (0, 1), which are a matrix of nodes and weights, and the row at which each starts. Each fit chooses
// its rows' rules and checks them (rtstan/models/shared/integrals.py).

// The quantities that can be asked for.
int of_response() {
  return 1;
}
int of_no_response() {
  return 2;
}
int of_any_response() {  // only where it is below 1e-7
  return 3;
}

/** The points of each row's rule, row after row: their rows, nodes and weights. */
tuple(array[] int, vector, vector) rule_points(array[] int rule, tuple(matrix, array[] int) rules) {
  int n = 0;
  for (r in rule) {
    n += rules.2[r + 1] - rules.2[r];
  }
  tuple(array[n] int, vector[n], vector[n]) points;
  int i = 0;
  for (row in 1:size(rule)) {
    for (node in rules.2[rule[row]]:(rules.2[rule[row] + 1] - 1)) {
      i += 1;
      points.1[i] = row;
      points.2[i] = rules.1[node, 1];
      points.3[i] = rules.1[node, 2];
    }
  }
  return points;
}

matrix accumulator_terms(int quantity, vector t, matrix p, vector position) {
  if (quantity == of_response()) {
    return accumulator_density(t, p, position);
  }
  return accumulator_probability(t, p, position, quantity == of_any_response());
}

/** The same, as a mean over the family's own range. Rule 1 is the midpoint alone. */
matrix mean_accumulator_terms(int quantity, vector t, matrix p, array[] int rule,
                              tuple(matrix, array[] int) rules) {
  if (max(rule) == 1) {
    vector[rows(t)] middle = rep_vector(0.5, rows(t));
    return accumulator_terms(quantity, t, p, middle);
  }
  int n = sum(rules.2[2:][rule]) - sum(rules.2[rule]);
  tuple(array[n] int, vector[n], vector[n]) points = rule_points(rule, rules);
  vector[n] time = t[points.1];
  matrix[n, cols(p)] of_point = p[points.1];
  return summed_terms(accumulator_terms(quantity, time, of_point, points.2), points.3, points.1, rows(t));
}

/** The race's terms. p has the columns of each of the accumulators in turn. */
matrix race_terms(int quantity, vector t, matrix p, int accumulators, array[] int rule,
                  tuple(matrix, array[] int) rules) {
  if (accumulators == 1) {
    return mean_accumulator_terms(quantity, t, p, rule, rules);
  }
  int n = rows(t);
  int width = cols(p) %/% accumulators;
  int is_sum = quantity == of_any_response();  // of chances too small to overlap
  matrix[is_sum ? n * accumulators : n, 2 + cols(p)] terms
    = rep_matrix(0, is_sum ? n * accumulators : n, 2 + cols(p));
  for (k in 1:accumulators) {
    int top = is_sum * (k - 1) * n;
    int left = (k - 1) * width;
    matrix[n, width] parameters_k = p[:, (left + 1):(left + width)];
    matrix[n, 2 + width] terms_k
      = mean_accumulator_terms(k > 1 && !is_sum ? of_no_response() : quantity, t, parameters_k, rule, rules);
    terms[(top + 1):(top + n), 1:2] += terms_k[:, 1:2];
    terms[(top + 1):(top + n), (left + 3):(left + width + 2)] = terms_k[:, 3:];
  }
  if (is_sum) {
    vector[rows(terms)] weight = ones_vector(rows(terms));
    return summed_terms(terms, weight, to_array_1d(rep_array(linspaced_int_array(n, 1, n), accumulators)), n);
  }
  return terms;
}

/**
 * The same, where `rule` has a row for the family's own range and one for go/no-go. There, nothing
 * is seen if accumulator 1 has won, which adds the integral of its density, over the root of time.
 * Other tasks have the rule 0.
 */
matrix decision_terms(int quantity, vector t, matrix p, int accumulators, array[,] int rule,
                      tuple(matrix, array[] int) rules) {
  matrix[rows(t), 2 + cols(p)] terms = race_terms(quantity, t, p, accumulators, rule[1], rules);
  if (rule[2, 1] == 0) {
    return terms;
  }
  int n = sum(rules.2[2:][rule[2]]) - sum(rules.2[rule[2]]);
  tuple(array[n] int, vector[n], vector[n]) points = rule_points(rule[2], rules);
  vector[n] limit = t[points.1];
  vector[n] time = square(points.2) .* limit;
  matrix[n, cols(p)] of_point = p[points.1];
  array[n] int own_rule = rule[1][points.1];
  matrix[n, 2 + cols(p)] unseen = race_terms(of_response(), time, of_point, accumulators, own_rule, rules);
  unseen[:, 2] = square(points.2) .* unseen[:, 2] + inv(limit);
  matrix[rows(t) + n, 2 + cols(p)] both = append_row(terms, unseen);
  vector[rows(t) + n] weight = append_row(ones_vector(rows(t)), 2 * points.2 .* points.3 .* limit);
  return summed_terms(both, weight, append_array(linspaced_int_array(rows(t), 1, rows(t)), points.1), rows(t));
}
