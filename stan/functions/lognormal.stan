// The log-normal distribution of a time whose log has mean m and sd s. With z = (log t - m) / s,
// its density and its survival function are
//
//   f(t) = phi(z) / (s t)        S(t) = Q(z)
//
// Each function gives terms (terms.stan), with derivatives in t, m and s. `p` has m and s as columns.

/** f(t). */
matrix lognormal_density_terms(vector t, matrix p) {
  vector[rows(t)] log_t = log(t);
  vector[rows(t)] precision = inv(p[:, 2]);
  vector[rows(t)] z = (log_t - p[:, 1]) .* precision;
  matrix[rows(t), 4] terms;
  terms[:, 1] = log_phi(z) + log(precision) - log_t;
  terms[:, 2] = -(1 + z .* precision) ./ t;
  terms[:, 3] = z .* precision;
  terms[:, 4] = (square(z) - 1) .* precision;
  return terms;
}

/** S(t) or, if `finished`, 1 - S(t). */
matrix lognormal_probability_terms(vector t, matrix p, int finished) {
  vector[rows(t)] precision = inv(p[:, 2]);
  vector[rows(t)] z = (log(t) - p[:, 1]) .* precision;
  vector[rows(t)] side = sign_of(z);
  matrix[rows(t), 4] scaled;
  scaled[:, 1] = side .* mills_ratio(z);
  scaled[:, 2] = -precision ./ t;
  scaled[:, 3] = precision;
  scaled[:, 4] = z .* precision;
  return tail_terms(side, log_phi(z), scaled, finished);
}
