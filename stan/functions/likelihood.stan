// A family's likelihood, mixed with contaminants. A row is a response or an interval of time
// (intervals.stan), and its likelihood, up to a factor that cancels, is
//
//   a response at t:     f(t) + contaminant
//   an interval [a, b]:  U(a) - U(b) + contaminant,   or U(a) + contaminant if it is open
//
// where f is the family's density of that response, U(t) is its probability that no response has
// been seen by t, and `contaminant` is the same quantity for each kind of contaminant, times that
// kind's odds. All are exact far into their tails, and nothing is floored.
//
// The rows are N responses and then the intervals, closed ones last. Two tuples describe them:
//
//   layout    N; each row's RT or start; each closed interval's end; each row's weight; its
//             subject; and its row of g (contaminants.stan)
//   process   the cell of `value` that has each column of p (nondecision.stan), for each row; the
//             number of accumulators; each row's three rules; and the rules (racing.stan)
//
// Accumulator 1 is that of the row's response or, in go/no-go, of the unseen one.
#include functions/numerics.stan
#include functions/digits.stan
#include functions/normal.stan
#include functions/terms.stan
#include functions/lognormal.stan
#include functions/racing.stan
#include functions/nondecision.stan

/** The process's terms at these times, which are those of the rows from `first` on. */
matrix process_terms(int quantity, vector time, int first, vector value,
                     tuple(array[,] int, int, array[,] int, tuple(matrix, array[] int)) process) {
  int n = rows(time);
  matrix[n, size(process.1)] p;
  for (c in 1:cols(p)) {
    for (i in 1:n) {
      p[i, c] = value[process.1[c, first + i - 1]];
    }
  }
  array[3, n] int rule = process.3[:, first:(first + n - 1)];
  return rt_terms(quantity, time, p, process.2, rule, process.4);
}

/** The same for closed intervals. An early one is the difference of two chances of a response. */
matrix closed_terms(vector start, vector end, int first, vector value,
                    tuple(array[,] int, int, array[,] int, tuple(matrix, array[] int)) process) {
  matrix[rows(end), 1 + size(process.1)] at_end = process_terms(of_no_response(), end, first, value, process);
  matrix[rows(end), cols(at_end)] terms
    = subtracted_terms(process_terms(of_no_response(), start, first, value, process), at_end);
  for (i in 1:rows(end)) {
    if (at_end[i, 1] > -1e-7) {
      vector[1] earlier = start[i:i];
      vector[1] later = end[i:i];
      terms[i:i] = subtracted_terms(process_terms(of_any_response(), later, first + i - 1, value, process),
                                    process_terms(of_any_response(), earlier, first + i - 1, value, process));
    }
  }
  return terms;
}

/** The terms of learned lapses, with derivatives in the logs of a and b, which `lapse` has. */
matrix lapse_terms(int is_response, vector start, vector end, matrix lapse) {
  matrix[rows(lapse), 2] p = exp(lapse);
  p[:, 1] = p[:, 1] - log(1000);
  vector[rows(start)] time = start + zero_time();
  matrix[rows(lapse), 4] terms
    = is_response ? lognormal_density_terms(time, p) : lognormal_probability_terms(time, p, 0);
  if (rows(end)) {
    terms = subtracted_terms(terms, lognormal_probability_terms(end, p, 0));
  }
  return append_col(terms[:, 1], terms[:, 3:] .* exp(lapse));
}

/**
 * Each row's log likelihood, and the share of it that is from the process, from each column of g
 * and from a learned lapse. `log_lapse` is empty if there is none.
 */
matrix mixed(vector log_process, matrix contaminant, vector log_lapse) {
  matrix[rows(contaminant), 7] result;
  result[:, 2] = exp_of_small(log_process);
  result[:, 3:6] = contaminant;
  result[:, 7] = rows(log_lapse) ? exp_of_small(log_lapse) : zeros_vector(rows(contaminant));
  vector[rows(contaminant)] total = result[:, 2:] * ones_vector(6);
  vector[rows(contaminant)] inverse = inv(total);
  result[:, 1] = log(total);
  result[:, 2:] = diag_pre_multiply(inverse, result[:, 2:]);
  for (i in 1:rows(total)) {
    if (total[i] < 1e-15) {
      row_vector[6] parts = append_col(append_col(log_process[i], log(contaminant[i])),
                                       rows(log_lapse) ? log_lapse[i] : log_zero());
      int is_possible = max(parts) > 0.5 * log_zero();
      result[i, 1] = is_possible ? log_sum_exp(parts) : negative_infinity();
      for (c in 1:6) {
        result[i, 1 + c] = is_possible ? exp(parts[c] - result[i, 1]) : 0;
      }
    }
  }
  return result;
}

/** The last row of the block from `first`: one kind of row, and few enough points for the cache. */
int block_end(int first, int last, array[,] int rule, array[] int rule_start) {
  int points = 0;
  int row = first - 1;
  while (row < last && points < 1000) {
    row += 1;
    int of_row = 1;
    for (k in 1:3) {
      of_row *= rule[k, row] ? rule_start[rule[k, row] + 1] - rule_start[rule[k, row]] : 1;
    }
    points += of_row;
  }
  return row;
}

/**
 * The likelihood, given the table of parameter values and each subject's `contaminants`: the logs
 * of their four odds, and then any log a and log b.
 *
 * The matrix has each row's log likelihood, and its probabilities of being a fast guess and a slow
 * lapse. The vector is the tangent of the total log likelihood: see `tangent_inputs`.
 */
tuple(matrix, vector) likelihood(data vector value, data matrix contaminants,
    data tuple(int, vector, vector, vector, array[] int, matrix) layout,
    data tuple(array[,] int, int, array[,] int, tuple(matrix, array[] int)) process) {
  int J = rows(contaminants);
  int learns_lapses = cols(contaminants) > 4;
  int last_open = rows(layout.2) - rows(layout.3);
  matrix[J, 4] odds = exp(contaminants[:, :4]);
  matrix[rows(layout.2), 3] by_row;
  vector[rows(value)] by_value = zeros_vector(rows(value));
  matrix[J, cols(contaminants)] by_contaminant = rep_matrix(0, J, cols(contaminants));
  vector[J] subject_total = zeros_vector(J);

  int first = 1;
  while (first <= rows(by_row)) {
    int is_response = first <= layout.1;
    int is_closed = first > last_open;
    int last = block_end(first, is_response ? layout.1 : is_closed ? rows(by_row) : last_open,
                         process.3, process.4.2);
    int n = last - first + 1;
    array[n] int subject = layout.5[first:last];
    vector[n] start = layout.2[first:last];
    vector[n * is_closed] end;
    matrix[n, 1 + size(process.1)] terms;
    if (is_closed) {
      end = layout.3[(first - last_open):(last - last_open)];
      terms = closed_terms(start, end, first, value, process);
    } else {
      terms = process_terms(is_response ? of_response() : of_no_response(), start, first, value, process);
    }

    matrix[n * learns_lapses, 3] lapse;
    if (learns_lapses) {
      matrix[n, 2] log_a_and_b = contaminants[subject, 5:];
      lapse = lapse_terms(is_response, start, end, log_a_and_b);
      lapse[:, 1] += contaminants[subject, 2] + log(layout.6[first:last, 5]);
    }
    vector[n] log_process = terms[:, 1];
    vector[rows(lapse)] log_lapse = lapse[:, 1];
    matrix[n, 4] contaminant = layout.6[first:last, :4] .* odds[subject];
    matrix[n, 7] share = mixed(log_process, contaminant, log_lapse);
    by_row[first:last, 1] = share[:, 1];
    by_row[first:last, 2] = share[:, 3];
    by_row[first:last, 3] = share[:, 4] + share[:, 5] + share[:, 7];

    for (i in 1:n) {
      int row = first + i - 1;
      int j = subject[i];
      real weight = layout.4[row];
      // An interval that nothing can reach is a truncation range whose trials are impossible.
      // Their own rows say so, and dividing them by zero would undo that.
      if (!is_response && is_inf(share[i, 1])) {
        by_row[row, 1] = 0;
      }
      subject_total[j] += weight * by_row[row, 1];
      for (c in 2:cols(terms)) {
        by_value[process.1[c - 1, row]] += weight * share[i, 2] * terms[i, c];
      }
      for (c in 1:4) {
        by_contaminant[j, c] += weight * share[i, 2 + c];
      }
      if (learns_lapses) {
        by_contaminant[j, 2] += weight * share[i, 7];
        by_contaminant[j, 5] += weight * share[i, 7] * lapse[i, 2];
        by_contaminant[j, 6] += weight * share[i, 7] * lapse[i, 3];
      }
    }
    first = last + 1;
  }
  real intercept = -dot_product(by_value, value) - sum(by_contaminant .* contaminants);
  return (by_row, append_row(append_row(by_value, to_vector(by_contaminant)),
                             append_row(subject_total, intercept)));
}

void likelihood() {}  // an overload: see digits.stan

/**
 * What the tangent from `likelihood` multiplies. The product has the value and the gradient of the
 * total log likelihood, and its gradient in `probe`, which is zero or empty, is each subject's total.
 */
vector tangent_inputs(vector value, matrix contaminants, vector probe) {
  int last = rows(value) + num_elements(contaminants);
  vector[last + rows(contaminants) + 1] inputs
    = rep_vector(1 + 0 * sum(probe), last + rows(contaminants) + 1);
  inputs[:rows(value)] = value;
  inputs[(rows(value) + 1):last] = to_vector(contaminants);
  if (rows(probe)) {
    inputs[(last + 1):(last + rows(probe))] = 1 + probe;
  }
  return inputs;
}
