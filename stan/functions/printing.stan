// Results that are too many to be generated quantities, each of which needs a column of output.

/**
 * Print the whole numbers nearest to 2^24 asinh(x), which keep seven significant figures and take a
 * fraction of the time that reals do to print and to read. Minus infinity and NaN give -127 * 2^24.
 */
void print_encoded(data vector x) {
  print(to_int(to_array_1d(round(2 ^ 24 * fmax(asinh(x), -127)))));
}
