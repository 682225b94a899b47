// Passing parameters to functions that take only data, as the likelihood does (terms.stan).
//
// Stan has no function that gives a parameter's value as data. But a comparison gives an integer,
// and integers are data, so a matrix can be passed as its binary digits.
//
// The model block must use what it makes of them within one expression, since all its own real
// variables are parameters. stanc also turns the variables of any function that it inlines into
// parameters. It inlines all but overloaded ones, so each function in that expression is overloaded.

/** Two 30-bit integers for each element, and last the power of two that bounds them all. */
array[] int to_digits(matrix values) {
  int n = num_elements(values);
  vector[n] x = to_vector(values);
  array[2 * n + 1] int digits = zeros_int_array(2 * n + 1);
  real squares = dot_self(x);
  while (squares >= 4.0 ^ digits[2 * n + 1] && digits[2 * n + 1] < 500) {
    digits[2 * n + 1] += 1;
  }
  array[n] real rest;
  for (i in 1:n) {
    rest[i] = element(x, i) * 2.0 ^ (30 - digits[2 * n + 1]);
  }
  for (first in {0, n}) {
    int step = 1073741824;  // 2^30
    digits[(first + 1):(first + n)] = rep_array(-step, n);
    while (step > 0) {
      for (i in 1:n) {
        digits[first + i] += step * (rest[i] >= digits[first + i] + step);
      }
      step = step %/% 2;
    }
    for (i in 1:(n * (first == 0))) {
      rest[i] = (rest[i] - digits[i]) * 2.0 ^ 30;
    }
  }
  return digits;
}

/** The matrix that has these digits, to 1e-18 of its norm. */
matrix to_data(array[] int digits, int n_rows, int n_cols) {
  int n = n_rows * n_cols;
  vector[n] scaled = to_vector(digits[:n]) + to_vector(digits[(n + 1):(2 * n)]) * 2.0 ^ -30;
  return to_matrix(scaled * 2.0 ^ (digits[2 * n + 1] - 30), n_rows, n_cols);
}

void to_data() {}  // an overload
