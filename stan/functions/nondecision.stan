// RT is a decision time (racing.stan) plus a nondecision time, which may be uniform from its least
// value to that plus a range r.
//
// With t the time since the least nondecision time, a share min(t / r, 1) of trials have started
// their decision, and their decision times are uniform from max(t - r, 0) to t. So for a density f
// and a probability S of no response,
//
//   the mean of f is   started * (the mean of f over those decision times)
//   the mean of S is   started * (the mean of S over them) + 1 - started

/**
 * The terms of a quantity at each RT. The columns of p are the nondecision time, its range and the
 * accumulators' parameters, and the derivatives are in those. `rule` has a row for the nondecision
 * range, and then the two of decision_terms.
 */
matrix rt_terms(int quantity, vector rt, matrix p, int accumulators, array[,] int rule,
                tuple(matrix, array[] int) rules) {
  int n = rows(rt);
  int width = cols(p) - 2;
  vector[n] t = rt - p[:, 1];
  vector[n] span = p[:, 2];
  for (i in 1:n) {
    t[i] = t[i] > 0 ? t[i] : 1;  // any time will do for a row that is replaced below
    span[i] = span[i] < t[i] ? span[i] : t[i];
  }

  // At first, the second and third columns have the derivatives in t and in the span.
  matrix[n, 3 + width] terms;
  if (max(span) == 0) {
    matrix[n, width] decision = p[:, 3:];
    matrix[n, 2 + width] found = decision_terms(quantity, t, decision, accumulators, rule[2:3], rules);
    terms[:, 1:2] = found[:, 1:2];
    terms[:, 3] = zeros_vector(n);
    terms[:, 4:] = found[:, 3:];
  } else {
    int size_points = sum(rules.2[2:][rule[1]]) - sum(rules.2[rule[1]]);
    tuple(array[size_points] int, vector[size_points], vector[size_points]) points
      = rule_points(rule[1], rules);
    vector[size_points] time = t[points.1] - points.2 .* span[points.1];
    matrix[size_points, width] decision = p[points.1, 3:];
    array[2, size_points] int point_rule = {rule[2][points.1], rule[3][points.1]};
    matrix[size_points, 2 + width] found
      = decision_terms(quantity, time, decision, accumulators, point_rule, rules);
    matrix[size_points, 3 + width] of_point;
    of_point[:, 1:2] = found[:, 1:2];
    of_point[:, 3] = -points.2 .* found[:, 2];
    of_point[:, 4:] = found[:, 3:];
    terms = summed_terms(of_point, points.3, points.1, n);
  }

  for (i in 1:n) {
    if (rt[i] <= p[i, 1]) {
      for (c in 1:cols(terms)) {
        terms[i, c] = c == 1 && quantity != of_no_response() ? log_zero() : 0;
      }
    } else if (t[i] < p[i, 2]) {  // the span is t, and some trials have not started
      real started = t[i] / p[i, 2];
      real by_log_started = 1;
      terms[i, 1] += log(started);
      terms[i, 2] += terms[i, 3];
      if (quantity == of_no_response()) {
        real begun = exp(terms[i, 1]);
        real total = begun + (1 - started);
        terms[i] *= begun / total;
        terms[i, 1] = log(total);
        by_log_started = (begun - started) / total;
      }
      terms[i, 2] += by_log_started / t[i];
      terms[i, 3] = -by_log_started / p[i, 2];
    }
    terms[i, 2] = -terms[i, 2];
  }
  return terms;
}
