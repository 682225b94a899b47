// The Wald distribution: the time that a unit-noise diffusion with drift `rate` takes to reach
// `threshold`. It is inverse Gaussian with mean threshold / rate and shape threshold^2. With rate v
// and threshold b, which are positive, its density is
//
//   f(t) = b / sqrt(2 pi t^3) exp(-(b - v t)^2 / (2 t))

/** f(t), for automatic differentiation. It underflows below 1e-290. */
vector wald_density(vector t, vector threshold, vector rate) {
  vector[rows(t)] scale = inv_sqrt(2 * t);
  vector[rows(t)] shortfall = (threshold - rate .* t) .* scale;
  return exp(-0.5 * log(pi()) - square(shortfall)) .* threshold .* scale ./ t;
}
