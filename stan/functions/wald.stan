// The Wald distribution: the time that a unit-noise diffusion with drift `rate` takes to reach
// `threshold`. It is inverse Gaussian with mean threshold / rate and shape threshold^2. With rate v
// and threshold b, its density and its survival function are
//
//   f(t) = b / sqrt(2 pi t^3) exp(-(b - v t)^2 / (2 t))
//   S(t) = Phi((b - v t) / sqrt(t)) - exp(2 b v) Phi(-(b + v t) / sqrt(t))
//
// Every argument is positive. The scalar functions work in the log domain and are exact far into
// both tails. The vector functions are several times faster and work in the linear domain.
// Include numerics.stan first.

/** log f(t). */
real wald_log_density(real t, real threshold, real rate) {
  return log(threshold) - 0.5 * log(2 * pi()) - 1.5 * log(t)
         - square(threshold - rate * t) / (2 * t);
}

/** log(S(t) / (1 - S(t))), from whichever of the two probabilities is the smaller. */
real wald_log_odds(real t, real threshold, real rate) {
  real overshoot = (rate * t - threshold) / sqrt(2 * t);
  real side = overshoot < 0 ? -1 : 1;
  real direct = scaled_erfc(side * overshoot);
  real reflected = scaled_erfc((rate * t + threshold) / sqrt(2 * t));
  real log_tail = log(0.5 * (direct - side * reflected)) - square(overshoot);
  return side * log_odds_from_log(log_tail);
}

/** The `scale` that the next two functions take, so that a race finds it once for all its runners. */
vector wald_scale(vector t) {
  return inv_sqrt(2 * t);
}

/** f(t). It underflows below 1e-290. */
vector wald_density(vector t, vector scale, vector threshold, vector rate) {
  vector[rows(t)] shortfall = (threshold - rate .* t) .* scale;
  return exp(-0.5 * log(pi()) - square(shortfall)) .* threshold .* scale ./ t;
}

/** S(t). Underflow costs it at most 1e-170. */
vector wald_survival(vector t, vector scale, vector threshold, vector rate) {
  vector[rows(t)] exponent = 2 * threshold .* rate;
  vector[rows(t)] survival;
  if (log_sum_exp(exponent) < 300) {  // or else exp(exponent) is near overflow
    vector[rows(t)] drift = rate .* t;
    survival = 0.5 * (erfc((drift - threshold) .* scale)
                      - exp(exponent) .* erfc((drift + threshold) .* scale));
  } else {
    survival = 0 * exponent;
    for (n in 1:rows(t)) {
      real log_odds = wald_log_odds(element(t, n), element(threshold, n), element(rate, n));
      survival[n:n] = rep_vector(inv_logit(log_odds), 1);
    }
  }
  return survival;
}
