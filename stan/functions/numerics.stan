// Small numerical tools.
//
// stanc stores long vectors of parameters as struct-of-arrays: values in one array and derivatives
// in another, which is several times faster. fmax and x[n] in a loop would each lose that storage,
// so two functions here stand in for them.

/** The n-th element of x. */
real element(vector x, int n) {
  return sum(x[n:n]);
}

/** What stands for a time of zero or less, so that every time can be divided by. */
real zero_time() {
  return 1e-30;
}

/** max(x, 0), with zero_time() in place of zero. */
vector positive_part(vector x) {
  return 0.5 * (x + abs(x)) + zero_time();
}
