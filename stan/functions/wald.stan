// The Wald distribution: the time that a unit-noise diffusion with drift `rate` takes to reach
// `threshold`. It is inverse Gaussian with mean threshold / rate and shape threshold^2.
// Times are in seconds, and every argument is positive.
//
// The scalar functions work in the log domain and are exact far into both tails. The vector
// functions are several times faster and work in the linear domain. They use only operations that
// keep stanc's struct-of-arrays storage, which is why they read an element as sum(x[n:n]).

/** max(x, 0), plus 1e-30 so that the result can be divided by. fmax would lose the storage. */
vector positive_part(vector x) {
  return 0.5 * (x + abs(x)) + 1e-30;
}

/** exp(x^2) erfc(x) for x >= 0, from Laplace's continued fraction where erfc nears underflow. */
real scaled_erfc(real x) {
  real denominator = x;
  if (x < 8) {
    denominator = exp(-square(x)) / (sqrt(pi()) * erfc(x));
  } else {
    for (i in 1:12) {
      denominator = x + 0.5 * (13 - i) / denominator;
    }
  }
  return inv(sqrt(pi()) * denominator);
}

/** Log density of finishing at t. */
real wald_log_density(real t, real threshold, real rate) {
  return log(threshold) - 0.5 * log(2 * pi()) - 1.5 * log(t)
         - square(threshold - rate * t) / (2 * t);
}

/** Log probability of not having finished by t. */
real wald_log_survival(real t, real threshold, real rate) {
  real past = (rate * t - threshold) / sqrt(2 * t);
  real reflected = scaled_erfc((rate * t + threshold) / sqrt(2 * t));
  real result;
  if (past < 0) {
    result = log1m(0.5 * (erfc(-past) + exp(-square(past)) * reflected));
  } else {
    result = log(0.5 * (scaled_erfc(past) - reflected)) - square(past);
  }
  return result;
}

/** The `scale` that the next two functions take, so that a race finds it once for all its runners. */
vector wald_scale(vector t) {
  return inv_sqrt(2 * t);
}

/** Density of finishing at t. It underflows below 1e-290. */
vector wald_density(vector t, vector scale, vector threshold, vector rate) {
  vector[rows(t)] short = (threshold - rate .* t) .* scale;
  return exp(-0.5 * log(pi()) - square(short)) .* threshold .* scale ./ t;
}

/** Probability of not having finished by t. Underflow costs it at most 1e-170. */
vector wald_survival(vector t, vector scale, vector threshold, vector rate) {
  vector[rows(t)] exponent = 2 * threshold .* rate;
  vector[rows(t)] survival;
  if (log_sum_exp(exponent) < 300) {
    vector[rows(t)] drift = rate .* t;
    survival = 0.5 * (erfc((drift - threshold) .* scale)
                      - exp(exponent) .* erfc((drift + threshold) .* scale));
  } else {
    survival = 0 * exponent;
    for (n in 1:rows(t)) {
      real exact = wald_log_survival(sum(t[n:n]), sum(threshold[n:n]), sum(rate[n:n]));
      survival[n:n] = rep_vector(exp(exact), 1);
    }
  }
  return survival;
}
