// Averaging over what varies uniformly from trial to trial: the nondecision time, from its least
// value to that plus a range r, and any one quantity of the family's own.
//
// With t the time since the least nondecision time, a share min(t / r, 1) of trials have started
// their decision, and their decision times are uniform from max(t - r, 0) to t. So for a density f
// and a probability S of no response,
//
//   the mean of f is   started * (the mean of f over those decision times)
//   the mean of S is   started * (the mean of S over them) + 1 - started
//
// Those means are weighted sums over points, which stand row after row: row n has the points from
// first[n] to first[n + 1] - 1. Each fit chooses its rows' points and checks them
// (rtstan/models/shared/integrals.py). If nothing varies, `first` is empty and a row is its point.

/** min(t / range, 1), which is exactly 1 past the range. */
vector started_share(vector t, vector range) {
  vector[rows(t)] waiting = 1 - t ./ range;
  return 1 - 0.5 * (waiting + abs(waiting));
}

/** Each point's decision time: its row's t, less a share `lag` of its row's `span`, if any. */
vector point_times(vector t, vector span, array[] int row, data vector lag) {
  vector[max(rows(t), size(row))] time;
  if (size(row) == 0) {
    time = t;
  } else if (rows(span) == 0) {
    time = t[row];
  } else {
    time = t[row] - lag .* span[row];
  }
  return time;
}

/** Each point's cells: its row's, and then any that holds its `position` in the family's range. */
array[,,] int point_cells(array[,,] int cell, array[] int row, array[] int position) {
  if (size(row) == 0) {
    return cell;
  }
  int own = size(cell[1]);
  array[size(cell), own + (size(position) > 0), size(row)] int of_point;
  for (k in 1:size(cell)) {
    of_point[k, :own] = cell[k, :, row];
    if (size(position)) {
      of_point[k, own + 1] = position;
    }
  }
  return of_point;
}

/** Each row's weighted sum over its points, times the share that has `started`, if that is given. */
vector row_means(vector x, vector started, data vector weight, array[] int first) {
  int n = size(first) > 1 ? size(first) - 1 : rows(x);
  vector[n] total;
  if (size(first) > 1) {
    total = csr_matrix_times_vector(n, rows(x), weight, linspaced_int_array(rows(x), 1, rows(x)), first, x);
  } else {
    total = x;
  }
  if (rows(started)) {
    total = total .* started;
  }
  return total;
}

/** Row n's first point. The one before row n + 1's is its last. */
int first_point(int n, array[] int first) {
  return size(first) ? first[n] : n;
}

/** The log of what multiplies point i, of row n, in row_means. */
real point_log_weight(int i, int n, vector started, data vector weight) {
  real log_weight = rows(weight) ? log(weight[i]) : 0;
  if (rows(started)) {
    log_weight += log(element(started, n));
  }
  return log_weight;
}

/** log(exp(total) + exp(x)), with a finite gradient where the total so far is minus infinity. */
real log_add(real total, real x) {
  return is_inf(total) ? x : log_sum_exp(total, x);
}
