// Race: each accumulator is a unit-noise diffusion that has a distance d to go. Its rate is normal
// over trials, with mean m > 0 and sd e. With the variance V = t + e^2 t^2, z = (m t - d) / sqrt(V)
// and y = (m t + d + 2 d e^2 t) / sqrt(V), its finishing time has
//
//   f(t) = d phi(z) / (t sqrt(V))        S(t) = Q(z) - phi(z) Q(y) / phi(y)
//
// If e is zero, that is the Wald distribution. Otherwise some rates are negative, and S(t) stays
// above zero for ever.
//
// The columns of p are the rate m and the threshold; then start_range and rate_sd, unless both are
// zero. d is the threshold plus a share `position` of start_range.

/** Each row's d and e^2. */
tuple(vector, vector) distance_and_variance(matrix p, vector position) {
  if (cols(p) == 2) {
    return (p[:, 2], zeros_vector(rows(p)));
  }
  return (p[:, 2] + position .* p[:, 3], square(p[:, 4]));
}

matrix accumulator_density(vector t, matrix p, vector position) {
  vector[rows(t)] d, e2;
  (d, e2) = distance_and_variance(p, position);
  vector[rows(t)] spread = 1 + e2 .* t;
  vector[rows(t)] precision = inv(t .* spread);  // 1 / V
  vector[rows(t)] inverse_t = precision .* spread;
  vector[rows(t)] ahead = p[:, 1] .* t - d;
  vector[rows(t)] slope = ahead .* precision;
  vector[rows(t)] by_variance = 0.5 * (square(slope) - precision);

  matrix[rows(t), 2 + cols(p)] terms;
  terms[:, 1] = 0.5 * (log(square(d .* inverse_t) .* precision / (2 * pi())) - ahead .* slope);
  terms[:, 2] = by_variance .* (2 * spread - 1) - slope .* p[:, 1] - inverse_t;
  terms[:, 3] = -slope .* t;
  terms[:, 4] = slope + inv(d);
  if (cols(p) > 2) {
    terms[:, 5] = position .* terms[:, 4];
    terms[:, 6] = 2 * by_variance .* p[:, 4] .* square(t);
  }
  return terms;
}

matrix accumulator_probability(vector t, matrix p, vector position, int finished) {
  vector[rows(t)] d, e2;
  (d, e2) = distance_and_variance(p, position);
  vector[rows(t)] spread = 1 + e2 .* t;
  vector[rows(t)] scale = inv(sqrt(t .* spread));
  vector[rows(t)] z = (p[:, 1] .* t - d) .* scale;
  vector[rows(t)] y = z + 2 * d .* spread .* scale;
  vector[rows(t)] side = sign_of(z);
  vector[rows(t)] reflected = mills_ratio(y);

  matrix[rows(t), 2 + cols(p)] scaled;
  scaled[:, 1] = side .* mills_ratio(z) - reflected;
  scaled[:, 2] = -d .* scale ./ t;
  scaled[:, 3] = -2 * d .* reflected;
  scaled[:, 4] = 2 * (spread .* scale - (p[:, 1] + 2 * d .* e2) .* reflected);
  if (cols(p) > 2) {
    scaled[:, 5] = position .* scaled[:, 4];
    scaled[:, 6] = 2 * d .* p[:, 4] .* (t .* scale - 2 * d .* reflected);
  }
  return tail_terms(side, log_phi(z), scaled, finished);
}
