// Small numerical tools.
//
// The programs are fast because stanc stores their long vectors as struct-of-arrays: values in one
// array and derivatives in another. fmax, fmin and x[n] in a loop would each lose that storage, so
// the first functions here stand in for them.

/** The n-th element of x. */
real element(vector x, int n) {
  return sum(x[n:n]);
}

/** The elementwise minimum. */
vector smaller(vector a, vector b) {
  vector[rows(a)] excess = a - b;
  return a - 0.5 * (excess + abs(excess));
}

/** What stands for a time of zero or less, so that every time can be divided by. */
real zero_time() {
  return 1e-30;
}

/** max(x, 0), with zero_time() in place of zero. */
vector positive_part(vector x) {
  return 0.5 * (x + abs(x)) + zero_time();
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

/** log(p / (1 - p)), given log p. */
real log_odds_from_log(real log_p) {
  return log_p - log1m_exp(log_p);
}
