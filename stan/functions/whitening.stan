// Sampling each group's effects as standard normals around their conditional Gaussian.
//
// A pilot finds that group j's likelihood is near exp(shift' x - x' curvature x / 2). With a prior
// precision added to the curvature, and L the Cholesky factor of the sum, the effects are
// x = L'^-1 (L^-1 shift + z). That is an exact change of variables: a poor pilot costs speed only.
//
// All groups are handled at once. A group is a row, and its P x P matrix is stored in that row as
// the lower triangle, column after column.

/** Where the diagonal element of column k stands in a stored P x P triangle. */
int diagonal_at(int k, int P) {
  return 1 + (k - 1) * P - choose(k - 1, 2);
}

/** Where the elements of a stored triangle stand in to_vector() of the whole matrix. */
array[] int triangle_positions(int P) {
  array[choose(P + 1, 2)] int position;
  for (k in 1:P) {
    for (i in k:P) {
      position[diagonal_at(k, P) + i - k] = (k - 1) * P + i;
    }
  }
  return position;
}

/** A prior precision that all J groups share, as J stored triangles. */
matrix shared_triangles(matrix precision, array[] int positions, int J) {
  // rep_row_vector and += are the way into struct-of-arrays storage; plain = is not.
  row_vector[size(positions)] triangle = rep_row_vector(0 * precision[1, 1], size(positions));
  triangle += to_row_vector(precision)[positions];
  return ones_vector(J) * triangle;  // in Stan 2.39, assigning rep_matrix(triangle, J) loses gradients
}

/** The Cholesky factor of each row's matrix. */
matrix cholesky_rows(matrix triangle, int P) {
  matrix[rows(triangle), cols(triangle)] L = 0 * triangle;
  for (k in 1:P) {
    int first = diagonal_at(k, P);
    matrix[rows(L), P - k + 1] column = triangle[:, first:(first + P - k)];
    for (m in 1:(k - 1)) {
      int from = diagonal_at(m, P) + k - m;
      column -= diag_pre_multiply(L[:, from], L[:, from:(from + P - k)]);
    }
    L[:, first:(first + P - k)] = diag_pre_multiply(inv_sqrt(column[:, 1]), column);
  }
  return L;
}

/** L'^-1 (L^-1 shift + z) for each row. */
matrix unwhiten(matrix z, matrix L, matrix shift) {
  int P = cols(z);
  matrix[rows(z), P] x = 0 * z + shift;
  for (k in 1:P) {
    int first = diagonal_at(k, P);
    vector[rows(z)] solved = x[:, k] ./ L[:, first];
    x[:, k] = solved + z[:, k];
    if (k < P) {
      x[:, (k + 1):] = x[:, (k + 1):] - diag_pre_multiply(solved, L[:, (first + 1):(first + P - k)]);
    }
  }
  for (step in 1:P) {
    int k = P + 1 - step;
    int first = diagonal_at(k, P);
    vector[rows(z)] rest = x[:, k];
    for (i in (k + 1):P) {
      rest -= x[:, i] .* L[:, first + i - k];
    }
    x[:, k] = rest ./ L[:, first];
  }
  return x;
}

/** The log Jacobian of unwhiten. */
real unwhiten_log_scale(matrix L, int P) {
  real total = 0;
  for (k in 1:P) {
    total -= sum(log(L[:, diagonal_at(k, P)]));
  }
  return total;
}

/** Each group's effects, from its row of z. The log Jacobian is added to the target. */
matrix effects_jacobian(matrix z, matrix precision, data matrix curvature, matrix shift) {
  int P = cols(z);
  array[cols(curvature)] int positions = triangle_positions(P);
  matrix[rows(z), cols(curvature)] total = shared_triangles(precision, positions, rows(z)) + curvature;
  matrix[rows(z), cols(curvature)] L = cholesky_rows(total, P);
  jacobian += unwhiten_log_scale(L, P);
  return unwhiten(z, L, shift);
}
