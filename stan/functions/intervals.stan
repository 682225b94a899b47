// Intervals of time in which a response could have come. An omission is the interval from the
// deadline on, and truncated data have the interval between their bounds.
//
// L intervals have E >= L edges: first the start of each, then the ends of the last E - L. The
// others are open: they have no end, and so include never responding.

/** Each interval's probability, given the probability of no response by each edge. */
vector between_edges(vector survival, int L) {
  int first_closed = 2 * L - rows(survival) + 1;
  vector[L] probability = survival[:L];
  if (first_closed <= L) {
    // abs() undoes nothing but a rounding error's sign.
    probability[first_closed:] = abs(survival[first_closed:L] - survival[(L + 1):]);
  }
  return probability;
}
