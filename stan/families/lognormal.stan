// LogNormalRace: the log of each accumulator's finishing time, in seconds, is normal, as in
// functions/lognormal.stan. The columns of p are meanlog and sdlog.

matrix accumulator_density(vector t, matrix p, vector position) {
  return lognormal_density_terms(t, p);
}

matrix accumulator_probability(vector t, matrix p, vector position, int finished) {
  return lognormal_probability_terms(t, p, finished);
}
