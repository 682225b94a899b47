// The standard normal's tails, for whole vectors and with no branches. Its density is phi, and
// Q(z) = 1 - Phi(z). Far out these underflow, so tails are kept as multiples of phi.

/** -1 where x is negative, and otherwise 1. */
vector sign_of(vector x) {
  return (x + 1e-200) ./ abs(x + 1e-200);
}

/** max(x, 0). */
vector above_zero(vector x) {
  return 0.5 * (x + abs(x));
}

/** exp(x), for a sum in which exp(-75) is nothing. It stops there, as underflow is very slow. */
vector exp_of_small(vector x) {
  return exp(0.5 * (x + 75 + abs(x + 75)) - 75);
}

/** log phi(z). */
vector log_phi(vector z) {
  return -0.5 * square(z) - 0.5 * log(2 * pi());
}

/**
 * phi(z) / Q(z) - z for z >= 0: how far a normal that is past z is past it, on average.
 *
 * Times z + 4, it is a polynomial in (z - 4) / (z + 4) to a relative 2e-14 (a Chebyshev fit over
 * all z). That takes a tenth of the time of erfc, which Stan computes one element at a time.
 */
vector mean_excess(vector z) {
  array[24] real c = {
    4.861118831737671e-08, -5.758154730748812e-07, -4.325850106203624e-08, 5.552337172428697e-06,
    -2.8963738589122534e-06, -2.811684666836474e-05, 2.6866094168557687e-05, 1.016056039574222e-04,
    -1.5108724827217072e-04, -2.872814143784525e-04, 6.658013546922561e-04, 5.940270115250867e-04,
    -2.485874442278416e-03, -3.733595953788336e-04, 7.961425277866013e-03, -4.488629246346234e-03,
    -2.0800455752336886e-02, 3.165653153985306e-02, 3.370366772968806e-02, -1.382244916950516e-01,
    6.75179279211914e-02, 4.0195670381075316e-01, -1.1822045015192741, 1.804857155915753};
  vector[rows(z)] scale = inv(z + 4);
  vector[rows(z)] y = 1 - 8 * scale;
  vector[rows(z)] total = zeros_vector(rows(z));
  for (i in {0, 6, 12, 18}) {
    total = (((((total .* y + c[i + 1]) .* y + c[i + 2]) .* y + c[i + 3]) .* y + c[i + 4]) .* y
             + c[i + 5]) .* y + c[i + 6];
  }
  return total .* scale;
}

/** Mills' ratio, Q(|z|) / phi(z). */
vector mills_ratio(vector z) {
  vector[rows(z)] distance = abs(z);
  return inv(distance + mean_excess(distance));
}

/**
 * The terms (functions/terms.stan) of a survival function S or, if `finished`, of 1 - S, where
 *
 *   S = exp(log_scale) * scaled[:, 1], plus 1 where `side` is -1 and not 1
 *
 * so that whichever is the smaller keeps its digits. The other columns of `scaled` are the
 * derivatives of S, over exp(log_scale).
 */
matrix tail_terms(vector side, vector log_scale, matrix scaled, int finished) {
  real direction = finished ? -1 : 1;
  vector[rows(side)] has_one = 0.5 - 0.5 * direction * side;
  vector[rows(side)] inside = has_one .* log_scale;
  vector[rows(side)] factor = direction * exp_of_small(inside);
  vector[rows(side)] total = abs(has_one + factor .* scaled[:, 1]) + 1e-300;
  vector[rows(side)] slope = factor ./ total;
  matrix[rows(scaled), cols(scaled)] terms = diag_pre_multiply(slope, scaled);
  terms[:, 1] = log_scale - inside + log(total);
  return terms;
}
