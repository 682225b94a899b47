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
// value[cell[k, p]] is, for p from 1 to 5: the drift toward boundary k; a; the mean start, as a share
// of the way to boundary k; e; and the width of the start's range, as a share of a. If that is not
// zero, a sixth cell has the point's position in the range, from -1/2 to 1/2 (averaging.stan).

/** The t / a^2 past which the process has forgotten its start. */
real settled_time() {
  return 1.1;
}

/** w for each row. The start's range is narrowed about its middle until it fits the boundaries. */
vector start_distance(vector value, array[,,] int cell) {
  vector[size(cell[1, 1])] w = value[cell[2, 3]];
  if (size(cell[1]) > 5) {
    vector[rows(w)] width = value[cell[1, 5]];
    vector[rows(w)] room = 1 - abs(2 * w - 1);
    w += value[cell[1, 6]] .* smaller(width, room);
  }
  return w;
}

/** The same for one row. */
real row_start_distance(vector value, array[,] int cell) {
  real w = element(value, cell[2, 3]);
  if (size(cell[1]) > 5) {
    w += element(value, cell[1, 6]) * fmin(element(value, cell[1, 5]), 1 - abs(2 * w - 1));
  }
  return w;
}

/** f(t), with k from -3 to 3. Each image's exponential is a product of the two nearest ones'. */
vector response_density(vector t, vector value, array[,,] int cell) {
  int n = rows(t);
  vector[rows(value)] squared = square(value);
  vector[n] w = start_distance(value, cell);
  vector[n] a2 = squared[cell[1, 2]];
  vector[n] u = t ./ a2;
  vector[n] past = u - settled_time();
  vector[n] late = past + abs(past);  // twice the time since settling
  vector[n] h = inv(0.25 * late - 0.5 * u);  // -2 / min(u, settled_time())
  vector[n] hw = h .* w;
  vector[n] behind = exp(h - hw);
  vector[n] beyond = exp(h + hw);
  vector[n] both = behind .* beyond;
  vector[n] behind2 = behind .* both;
  vector[n] beyond2 = beyond .* both;
  vector[n] images = w + behind .* (w - 2 + behind2 .* (w - 4 + behind2 .* both .* (w - 6)))
                     + beyond .* (w + 2 + beyond2 .* (w + 4 + beyond2 .* both .* (w + 6)));

  vector[n] ts = t + squared[cell[1, 4]] .* square(t);
  vector[n] shortfall = value[cell[1, 2]] .* w - value[cell[1, 1]] .* t;
  vector[n] exponent = square(shortfall) ./ ts + late .* (0.5 * square(pi()) - 0.25 * hw .* w ./ u);
  return images .* exp(-0.5 * exponent) .* sqrt(h .* u ./ ts ./ a2 * (-inv(16 * pi()))) .* (-h);
}

/** log f(t) for one row, exact where f underflows. */
real response_log_density(real t, vector value, array[,] int cell) {
  real a = element(value, cell[1, 2]);
  real w = row_start_distance(value, cell);
  real s = 1 + square(element(value, cell[1, 4])) * t;
  real u = t / square(a);
  real early = fmin(u, settled_time());
  real images = 0;
  for (k in -3:3) {
    images += (w + 2 * k) * exp(-2 * k * (k + w) / early);
  }
  return log(images / square(a)) - 0.5 * log(2 * pi() * s) - 1.5 * log(early)
         - square(a * w - element(value, cell[1, 1]) * t) / (2 * t * s)
         - 0.5 * (u - early) * (square(pi()) + square(w) / (u * early));
}

/** log P(x < a standard normal). */
real log_upper_tail(real x) {
  real log_tail = log(0.5 * scaled_erfc((x < 0 ? -x : x) / sqrt2())) - 0.5 * square(x);
  return x < 0 ? log1m_exp(log_tail) : log_tail;
}

// In the rest, times and distances are in units in which a is 1. The images stand at j + 2 w - 1 for
// odd j and at j for even j, and the odd ones are subtracted. The time past settling, `late`, counts
// as a wait with no net movement: it divides m and e^2 by 1 + e^2 late, and takes a factor out of S.

/** log(S(t) / (1 - S(t))) for one row, exact in both tails. */
real no_response_log_odds(real t, vector value, array[,] int cell) {
  real a = element(value, cell[1, 2]);
  real w = row_start_distance(value, cell);
  real u = fmin(t / square(a), settled_time());
  real late = t / square(a) - u;
  real e2 = square(a * element(value, cell[1, 4]));
  real shrink = inv(1 + e2 * late);
  real m = shrink * a * element(value, cell[1, 1]);
  real s = 1 + shrink * e2 * u;
  real scale = inv_sqrt(u * s);

  real log_free = 0;  // log I(0): that the process would be inside if there were no boundaries
  real log_outside = 0;  // and that it would not
  array[2] real log_images = {negative_infinity(), negative_infinity()};  // the other even ones; the odd
  for (j in -7:7) {
    int odd = abs(j) % 2;
    real c = j + odd * (2 * w - 1);
    real middle = (w - 0.5 - m * u - c * s) * scale;
    real near = log_upper_tail((middle < 0 ? -middle : middle) - 0.5 * scale);
    real far = log_upper_tail((middle < 0 ? -middle : middle) + 0.5 * scale);
    real log_image = c * m + 0.5 * square(c) * shrink * e2 + log_diff_exp(near, far);
    if (j == 0) {
      log_free = log_image;
      log_outside = log_sum_exp(log_upper_tail(0.5 * scale - middle), log_upper_tail(0.5 * scale + middle));
    } else {
      log_images[odd + 1] = log_add(log_images[odd + 1], log_image);
    }
  }
  real log_returned = log_diff_exp(log_images[2], log_images[1]);  // is inside, but has been out
  real log_response = log_sum_exp(log_outside, log_returned);
  real log_odds;
  if (log_response < -log2()) {  // which is never so after settling
    log_odds = -log_odds_from_log(log_response);
  } else {
    log_odds = log_odds_from_log(log_diff_exp(log_free, log_returned) + 0.5 * log(shrink)
                                 - 0.5 * late * (square(pi()) + square(m) / shrink));
  }
  return log_odds;
}

/** S(t), with a column for each image. */
vector no_response_probability(vector t, vector value, array[,,] int cell) {
  int n = rows(t);
  vector[n] a = value[cell[1, 2]];
  vector[n] w = start_distance(value, cell);
  vector[n] whole = t ./ square(a);
  vector[n] past = whole - settled_time();
  vector[n] late = 0.5 * (past + abs(past));
  vector[n] u = whole - late;
  vector[n] e2 = square(a .* value[cell[1, 4]]);
  vector[n] shrink = inv(1 + e2 .* late);
  vector[n] m = shrink .* a .* value[cell[1, 1]];
  vector[n] s = 1 + shrink .* e2 .* u;
  vector[n] scale = inv_sqrt(2 * u .* s);

  row_vector[15] j = linspaced_row_vector(15, -7, 7);
  row_vector[15] odd = fmod(abs(j), 2);
  row_vector[15] side = 2 * ceil(j / 8) - 1;  // which tail of an image lies between the boundaries
  matrix[n, 15] c = (2 * w - 1) * odd + rep_matrix(j, n);
  matrix[n, 15] exponent = diag_pre_multiply(m, c) + diag_pre_multiply(0.5 * shrink .* e2, square(c));
  vector[n] survival;
  if (log_sum_exp(exponent) < 600) {  // or else exp(exponent) is near overflow
    matrix[n, 15] middle = diag_pre_multiply(s .* scale, diag_post_multiply(c, side))
                           + ((m .* u - w + 0.5) .* scale) * side;
    matrix[n, 15] half = scale * rep_row_vector(0.5, 15);
    survival = ((exp(exponent) .* (erfc(middle - half) - erfc(middle + half))) * (0.5 - odd)')
               .* sqrt(shrink) .* exp(-0.5 * late .* (square(pi()) + square(m) ./ shrink));
  } else {
    survival = 0 * t + 1;
    for (i in 1:n) {
      if (element(t, i) > zero_time()) {
        survival[i:i] = rep_vector(inv_logit(no_response_log_odds(element(t, i), value, cell[:, :, i])), 1);
      }
    }
  }
  return survival;
}

/** Whatever the drift, S is below 1e-10 once t / a^2 is 5. */
vector until_decided(vector t, vector value, array[,,] int cell) {
  vector[rows(t)] horizon = 5 * square(value[cell[1, 2]]);
  return smaller(t, horizon);
}
