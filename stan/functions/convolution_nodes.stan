// Where a Wald density times a Gaussian or gamma kernel is not negligible, in closed form.
//
// These functions only place the quadrature nodes of convolution.stan: what they approximate
// moves the nodes, never the integrand. Each takes a fixed number of smooth steps, so that the
// density is smooth in its parameters. They leave out the Wald's factor t^(-3/2), which varies
// slowly. Times are in seconds.
//
// stanc inlines an argument as it is written, so an expression is computed again at every use,
// even in rows(). Arguments are therefore named first, here and in convolution.stan.

/** The positive root of y^2 - 2 a y = c, for c > 0, without cancellation where a is negative. */
vector quadratic_root(vector a, vector c) {
  vector[rows(a)] size_of_a = abs(a);
  return a + size_of_a + c ./ (size_of_a + sqrt(square(a) + c));
}

/**
 * The positive root of y^3 - a y^2 = c, for c > 0: one Newton step from a start that is right
 * at a = 0 and as a goes to either infinity.
 */
vector cubic_root(vector a, vector c) {
  vector[rows(a)] unit = exp(log(c) / 3);
  vector[rows(a)] b = a ./ unit;
  vector[rows(a)] half = 0.5 * b;
  vector[rows(a)] q = quadratic_root(half, rep_vector(1, rows(a)));
  vector[rows(a)] start_squared = q .* sqrt(square(q - 0.5) + 0.75);
  vector[rows(a)] start = sqrt(start_squared);
  return unit .* start .* (b .* start_squared + 3) ./ (start .* start_squared + 2);
}

/** The root above 1 of steepness (y - 1)^2 / y = z^2. The other root is its inverse. */
vector stretch(vector steepness, real z) {
  vector[rows(steepness)] d = (0.5 * square(z)) * inv(steepness);
  return 1 + d + sqrt(d .* (d + 2));
}

/**
 * One end of the range of a Wald density times a Gaussian kernel, as a multiple y of their peak.
 * There the product has fallen by exp(-z^2 / 2), where z^2 = (y - 1)^2 (wald / y + kernel).
 * The lower end first overshoots, to take in the shoulder that a skewed Wald leaves below the peak.
 */
vector gaussian_lower_end(vector wald, vector kernel) {
  vector[rows(wald)] steepness = wald + kernel;
  steepness = wald + kernel ./ stretch(steepness, 12);
  return inv(stretch(steepness, 4.4));
}

/** The other end of that range. */
vector gaussian_upper_end(vector wald, vector kernel) {
  vector[rows(wald)] steepness = wald + kernel;
  steepness = wald + kernel .* stretch(steepness, 4.1);
  return stretch(steepness, 4.1);
}

/**
 * The ratio s of gamma time to Wald time at which their joint density peaks, given their sum.
 * It solves wald (1 + s)^2 / 2 - shape / s = balance; each step replaces the square by its tangent.
 */
vector gamma_peak(vector wald, vector shape, vector balance) {
  vector[rows(wald)] c = 0.5 * wald ./ shape;
  vector[rows(wald)] a = c - balance ./ shape;
  vector[rows(wald)] s = inv(cubic_root(a, c));
  for (step in 1:2) {
    vector[rows(wald)] slope = wald .* (1 + s);
    a = 0.5 * balance ./ slope + 0.25 * (s - 1);
    c = shape ./ slope;
    s = quadratic_root(a, c);
  }
  return s;
}

/**
 * The least odds of Wald time to gamma time that matter. `s` is from gamma_peak, and `wald` is
 * threshold^2 over the Wald time there. y is the Wald time as a multiple of that at the peak.
 * The steps are those of gaussian_lower_end, with the gamma's mean curvature out to y as kernel.
 */
vector gamma_lower_end(vector wald, vector shape, vector s) {
  vector[rows(s)] kernel = shape ./ square(s);
  vector[rows(s)] steepness = wald + kernel;
  vector[rows(s)] y = inv(stretch(steepness, 20));
  steepness = wald + kernel .* y ./ (1 + (1 - y) ./ (1.5 * s));
  y = inv(stretch(steepness, 4.6));
  return y ./ (1 - y + s);
}

/**
 * The odds beyond which the product is negligible, or else a power of the gamma time alone.
 * Here y is the gamma time as a multiple of that at the peak.
 */
vector gamma_upper_end(vector wald, vector shape, vector s) {
  vector[rows(s)] kernel = wald .* square(s);
  vector[rows(s)] steepness = shape + kernel;
  vector[rows(s)] y = inv(stretch(steepness, 20));
  steepness = 0.1 * shape + y .* (0.9 * shape + kernel ./ (1 + (1 - y) .* s));
  y = inv(stretch(steepness, 4.8));
  return (1 + (1 - y) .* s) ./ (y .* s);
}
