// LBA: each accumulator rises in a straight line. Its distance to go, d, is uniform from the
// threshold B to B + A, and its rate is normal with mean v and sd s, truncated at zero. It finishes
// by t if its standardised rate is above z = d / (s t) + a, where a = -v / s is a rate of zero. So
//
//   f(t) = mean over d of (z - a) phi(z) / (t Q(a))        1 - S(t) = mean over d of Q(z) / Q(a)
//
// Those means are differences between the two ends of z's range, over its width. A width below 1e-4
// is widened to that about its middle: either way, it then loses less than 1e-9 to rounding.
//
// The columns of p are v, B, A and s.

/** The middle of z's range less a, the range's width, and a. */
tuple(vector, vector, vector) standardised(vector t, matrix p) {
  vector[rows(t)] scale = inv(p[:, 4] .* t);
  vector[rows(t)] short = 1e-4 - p[:, 3] .* scale;
  return ((p[:, 2] + 0.5 * p[:, 3]) .* scale, p[:, 3] .* scale + above_zero(short),
          -p[:, 1] ./ p[:, 4]);
}

/**
 * The normal over a range of z, which is mirrored if need be so that its `middle` is positive. The
 * first column is the log of phi's largest value there. The rest are in units of that value: phi at
 * the lower end and at the upper, Q at both, and the mean of Q.
 */
matrix over_range(vector middle, vector width) {
  vector[rows(middle)] near = abs(middle) - 0.5 * width;
  vector[rows(middle)] far = near + width;
  vector[rows(middle)] side = sign_of(near);
  vector[rows(middle)] from_zero = abs(near);
  vector[rows(middle)] peak = above_zero(near);
  vector[rows(middle)] near_excess = mean_excess(from_zero);
  vector[rows(middle)] far_excess = mean_excess(far);
  vector[rows(middle)] log_near = 0.5 * (peak - near) .* (peak + near);
  vector[rows(middle)] log_far = 0.5 * (peak - near - width) .* (peak + far);
  vector[rows(middle)] whole = sqrt(0.5 * pi()) * (1 - side);  // 1, if the range holds zero

  matrix[rows(middle), 6] normal;
  normal[:, 1] = log_phi(peak);
  normal[:, 2] = exp_of_small(log_near);
  normal[:, 3] = exp_of_small(log_far);
  vector[rows(middle)] near_tail = normal[:, 2] ./ (from_zero + near_excess);
  normal[:, 4] = whole + side .* near_tail;
  normal[:, 5] = normal[:, 3] ./ (far + far_excess);
  normal[:, 6] = (whole .* from_zero + near_tail .* near_excess - normal[:, 5] .* far_excess) ./ width;
  return normal;
}

/** log Q(a), and its derivative. */
matrix positive_rates(vector a) {
  vector[rows(a)] side = sign_of(a);
  matrix[rows(a), 2] scaled = rep_matrix(-1, rows(a), 2);
  scaled[:, 1] = side .* mills_ratio(a);
  return tail_terms(side, log_phi(a), scaled, 0);
}

/** From derivatives in the three results of `standardised`, to those in t and p. */
matrix by_parameters(vector first, vector by_gap, vector by_width, vector by_a,
                     vector t, matrix p) {
  vector[rows(t)] scale = inv(p[:, 4] .* t);
  matrix[rows(t), 6] columns;
  columns[:, 1] = first;
  columns[:, 3] = -by_a .* scale .* t;
  columns[:, 4] = by_gap .* scale;
  columns[:, 5] = (0.5 * by_gap + by_width) .* scale;
  vector[rows(t)] stretched = (columns[:, 4] .* p[:, 2] + columns[:, 5] .* p[:, 3]) .* scale;
  columns[:, 2] = -stretched .* p[:, 4];
  columns[:, 6] = -(stretched + columns[:, 3] .* p[:, 1] .* scale) .* t;
  return columns;
}

matrix accumulator_density(vector t, matrix p, vector position) {
  vector[rows(t)] gap, width, a;
  (gap, width, a) = standardised(t, p);
  vector[rows(t)] middle = gap + a;
  vector[rows(t)] side = sign_of(middle);
  matrix[rows(t), 6] normal = over_range(middle, width);
  matrix[rows(t), 2] positive = positive_rates(a);

  // The integral of (z - a) phi(z) over the range, and that function at its two ends.
  vector[rows(t)] mass = normal[:, 4] - normal[:, 5];
  vector[rows(t)] integral = abs(side .* (normal[:, 2] - normal[:, 3]) - a .* mass) + 1e-300;
  vector[rows(t)] inverse = inv(integral);
  vector[rows(t)] near = (gap - 0.5 * side .* width) .* normal[:, 2];
  vector[rows(t)] far = (gap + 0.5 * side .* width) .* normal[:, 3];
  vector[rows(t)] by_gap = side .* (far - near) .* inverse;
  vector[rows(t)] by_width = 0.5 * (far + near) .* inverse - inv(width);
  vector[rows(t)] by_a = by_gap - mass .* inverse - positive[:, 2];
  vector[rows(t)] log_f = normal[:, 1] + log(integral ./ (width .* t)) - positive[:, 1];
  matrix[rows(t), 6] terms = by_parameters(log_f, by_gap, by_width, by_a, t, p);
  terms[:, 2] = terms[:, 2] - inv(t);
  return terms;
}

matrix accumulator_probability(vector t, matrix p, vector position, int finished) {
  vector[rows(t)] gap, width, a;
  (gap, width, a) = standardised(t, p);
  vector[rows(t)] middle = gap + a;
  vector[rows(t)] side = sign_of(middle);
  matrix[rows(t), 6] normal = over_range(middle, width);
  matrix[rows(t), 2] positive = positive_rates(a);

  // Where the range is mirrored, S is the mean of Phi(z), less Phi(a), over Q(a).
  vector[rows(t)] log_scale = normal[:, 1] - positive[:, 1];
  vector[rows(t)] log_at_zero = (0.5 - 0.5 * side) .* (log_phi(a) - normal[:, 1]);
  vector[rows(t)] at_zero = (0.5 - 0.5 * side) .* exp_of_small(log_at_zero);
  vector[rows(t)] value = -side .* normal[:, 6] - at_zero .* mills_ratio(a);
  vector[rows(t)] by_gap = (normal[:, 4] - normal[:, 5]) ./ width;
  vector[rows(t)] by_width = side .* (normal[:, 6] - 0.5 * (normal[:, 4] + normal[:, 5])) ./ width;
  vector[rows(t)] by_a = by_gap - at_zero - value .* positive[:, 2];
  vector[rows(t)] is_late = -side;
  return tail_terms(is_late, log_scale, by_parameters(value, by_gap, by_width, by_a, t, p), finished);
}
