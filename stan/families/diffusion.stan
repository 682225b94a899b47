// Diffusion: evidence with unit noise moves between two boundaries that are a apart. For the
// response in question, it starts z = a w from that response's boundary, and its drift toward it
// is normal over trials with mean m and sd e. With s = 1 + e^2 t, the method of images gives
//
//   f(t) = exp(-(z - m t)^2 / (2 t s)) / sqrt(2 pi t^3 s)
//          * sum over k of (z + 2 k a) exp(-2 k a (k a + z) / t)
//
//   S(t) = sum over k of I(2 k a) - I(2 z + 2 k a),   where for an image at c
//   I(c) = exp(c m + c^2 e^2 / 2) P(z - a < normal(m t + c s, sqrt(t s)) < z)
//
// The sums need more terms as t / a^2 grows. But by t / a^2 = 1.1 a driftless process has forgotten
// its start, and from then on only decays, as exp(-pi^2 t / (2 a^2)). So the sums are taken at no
// later time than that, with few terms, and the rest of the decay is exact to 4e-7 of the result.
//
// The process is a single accumulator, whose f is that of one response and whose S is the
// probability of neither. The columns of p are m; a; the mean start, as a share of the way to that
// response's boundary; e; and the width of the start's range, as a share of a.

/** The t / a^2 past which the process has forgotten its start. */
real settled_time() {
  return 1.1;
}

/**
 * w, and its derivatives in the mean start and in the width of its range. That range is narrowed
 * about its middle until it fits between the boundaries.
 */
tuple(vector, vector, vector) start_distance(matrix p, vector position) {
  if (dot_self(p[:, 5]) == 0) {
    return (1 - p[:, 3], rep_vector(-1, rows(p)), zeros_vector(rows(p)));
  }
  vector[rows(p)] lean = 2 * p[:, 3] - 1;
  vector[rows(p)] excess = p[:, 5] - 1 + abs(lean);
  vector[rows(p)] is_narrowed = 0.5 + 0.5 * sign_of(excess);
  vector[rows(p)] offset_share = position - 0.5;
  return (1 - p[:, 3] + offset_share .* (p[:, 5] - is_narrowed .* excess),
          -1 - 2 * offset_share .* is_narrowed .* sign_of(lean), offset_share .* (1 - is_narrowed));
}

/** f(t), with k from -3 to 3. Each image's exponential is a product of the two nearest ones'. */
matrix accumulator_density(vector t, matrix p, vector position) {
  int n = rows(t);
  vector[n] w, by_start, by_width;
  (w, by_start, by_width) = start_distance(p, position);
  vector[n] inverse_a = inv(p[:, 2]);
  vector[n] u = t .* square(inverse_a);
  vector[n] past = u - settled_time();
  vector[n] late = above_zero(past);
  vector[n] h = inv(u - late);

  // Sums over the images, which stand at x = w + 2 k, of their exponentials times powers of x.
  vector[n] log_behind = 2 * h .* (w - 1);
  vector[n] log_beyond = -2 * h .* (w + 1);
  vector[n] behind = exp_of_small(log_behind);
  vector[n] beyond = exp_of_small(log_beyond);
  vector[n] both = behind .* beyond;
  vector[n] behind2 = square(behind) .* both;
  vector[n] beyond2 = square(beyond) .* both;
  vector[n] behind3 = behind2 .* behind .* square(both);
  vector[n] beyond3 = beyond2 .* beyond .* square(both);
  vector[n] even0 = 1 + behind + beyond + behind2 + beyond2 + behind3 + beyond3;
  vector[n] odd1 = 2 * (beyond - behind) + 4 * (beyond2 - behind2) + 6 * (beyond3 - behind3);
  vector[n] even2 = 4 * (beyond + behind) + 16 * (beyond2 + behind2) + 36 * (beyond3 + behind3);
  vector[n] odd3 = 8 * (beyond - behind) + 64 * (beyond2 - behind2) + 216 * (beyond3 - behind3);
  vector[n] images = abs(w .* even0 + odd1) + 1e-100;
  vector[n] squares = w .* (images + odd1) + even2;
  vector[n] cubes = w .* (squares + w .* odd1 + 2 * even2) + odd3;
  vector[n] inverse = inv(images);
  vector[n] by_u = h .* (0.5 * h .* cubes .* inverse - 1.5);  // of the log of the driftless density

  vector[n] e2 = square(p[:, 4]);
  vector[n] shrink = inv(1 + e2 .* t);
  vector[n] z = p[:, 2] .* w;
  vector[n] by_drift = (z - p[:, 1] .* t) .* shrink;
  vector[n] drift = p[:, 1] + e2 .* by_drift;  // its mean, given a response at t
  vector[n] by_w = (even0 - h .* squares) .* inverse + drift .* p[:, 2];

  matrix[n, 7] terms;
  terms[:, 1] = 0.5 * (log(square(images .* h .* square(inverse_a)) .* h .* shrink / (2 * pi()))
                       - square(w) .* h - square(pi()) * late + z .* drift + p[:, 1] .* by_drift);
  terms[:, 2] = by_u .* square(inverse_a) - 0.5 * (square(drift) + e2 .* shrink);
  terms[:, 3] = by_drift;
  terms[:, 4] = drift .* w - 2 * (by_u .* u + 1) .* inverse_a;
  terms[:, 5] = by_w .* by_start;
  terms[:, 6] = p[:, 4] .* (square(by_drift) - t .* shrink);
  terms[:, 7] = by_w .* by_width;
  return terms;
}

/**
 * The terms of S or 1 - S where a is 1, at a time u no later than settling, with derivatives in u,
 * m, e^2 and w. The images stand at j + 2 w - 1 for odd j and at j for even j, and the odd ones are
 * subtracted. Their densities cancel at each boundary, and so does much of their derivatives.
 */
matrix unsettled_probability(vector u, vector m, vector e2, vector w, int finished) {
  int n = rows(u);
  vector[n] s = 1 + e2 .* u;
  vector[n] scale = inv(sqrt(u .* s));
  vector[n] h = 0.5 * inv(u);
  vector[n] free_upper = (w - m .* u) .* scale;  // the boundaries, standardised, with no images
  vector[n] free_lower = free_upper - scale;
  vector[n] nearer = abs(abs(free_upper - 0.5 * scale) - 0.5 * scale);
  vector[n] log_scale = log_phi(nearer);
  vector[n] log_upper = log_phi(free_upper) - log_scale;
  vector[n] log_lower = log_phi(free_lower) - log_scale;

  matrix[n, 5] scaled = rep_matrix(0, n, 5);
  int reach = 2;  // the images further out are each under exp(-19) of the nearest
  while (square(reach) < 1 + 38 * max(u)) {
    reach += 1;
  }
  for (j in (-reach):reach) {
    int odd = abs(j) % 2;
    vector[n] c = j + odd * (2 * w - 1);
    vector[n] upper_end = free_upper - c .* s .* scale;
    vector[n] lower_end = upper_end - scale;
    vector[n] upper_side = sign_of(upper_end);
    vector[n] lower_side = sign_of(lower_end);
    vector[n] exponent = log_upper - h .* c .* (c - 2 * w);
    vector[n] at_upper = (1 - 2 * odd) * exp_of_small(exponent);
    exponent = log_lower - h .* c .* (c - 2 * w + 2);
    vector[n] at_lower = (1 - 2 * odd) * exp_of_small(exponent);
    vector[n] image = lower_side .* at_lower .* mills_ratio(lower_end)
                      - upper_side .* at_upper .* mills_ratio(upper_end);
    if (j != 0) {  // whose centre, if it is between the boundaries, is the 1 of tail_terms
      vector[n] is_between = 0.5 * (upper_side - lower_side);
      exponent = is_between .* (c .* (m + 0.5 * c .* e2) - log_scale);
      image += (1 - 2 * odd) * is_between .* exp_of_small(exponent);
    }
    vector[n] rise = (at_upper - at_lower) .* scale;
    scaled[:, 1] += image;
    scaled[:, 2] += c .* rise .* h;
    scaled[:, 3] += c .* image;
    scaled[:, 4] += 0.5 * c .* (c .* image - u .* rise);
    if (odd) {
      scaled[:, 5] += 2 * ((m + c .* e2) .* image - s .* rise);
    }
  }
  vector[n] side = sign_of(free_upper) .* sign_of(free_lower);
  return tail_terms(side, log_scale, scaled, finished);
}

/**
 * The time past settling, `late`, counts as a wait with no net movement: it divides m and e^2 by
 * 1 + e^2 late, and takes a factor out of S. 1 - S is asked for only before then, where it is small.
 */
matrix accumulator_probability(vector t, matrix p, vector position, int finished) {
  int n = rows(t);
  vector[n] w, by_start, by_width;
  (w, by_start, by_width) = start_distance(p, position);
  vector[n] a = p[:, 2];
  vector[n] whole = t ./ square(a);
  vector[n] past = whole - settled_time();
  vector[n] late = above_zero(past);
  vector[n] u = whole - late;
  vector[n] shrink = inv(1 + square(a .* p[:, 4]) .* late);
  vector[n] m = shrink .* a .* p[:, 1];
  vector[n] e2 = shrink .* square(a .* p[:, 4]);
  matrix[n, 5] early = unsettled_probability(u, m, e2, w, finished);
  vector[n] by_m = shrink .* early[:, 3] - late .* m;
  vector[n] by_e2 = shrink .* (early[:, 4] - late .* (m .* early[:, 3] + e2 .* early[:, 4] + 0.5))
                    + 0.5 * square(late .* m);

  matrix[n, 7] terms;
  terms[:, 1] = early[:, 1] + 0.5 * (log(shrink) - late .* (square(pi()) + square(m) ./ shrink));
  terms[:, 2] = early[:, 2] ./ square(a);
  terms[:, 3] = by_m .* a;
  terms[:, 4] = by_m .* p[:, 1] + 2 * (by_e2 .* a .* square(p[:, 4]) - early[:, 2] .* whole ./ a);
  terms[:, 5] = early[:, 5] .* by_start;
  terms[:, 6] = 2 * by_e2 .* square(a) .* p[:, 4];
  terms[:, 7] = early[:, 5] .* by_width;
  return terms;
}
