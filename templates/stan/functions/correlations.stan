// The correlations at (row, col), in row order, of a positive definite matrix that is zero elsewhere,
// and the log Jacobian that leads to them. tanh(z) are partial correlations.
tuple(vector, real) correlations(vector z, array[] int row, array[] int col) {
  matrix[max(row), max(row)] L = identity_matrix(max(row));
  real log_jacobian = 0;
  int k = 1;
  for (i in 2:rows(L)) {
    int first = k;
    for (j in 1:(i - 1)) {
      if (k <= size(z) && row[k] == i && col[k] == j) {
        log_jacobian += log(L[i, i] * L[j, j]);
        L[i, j] = L[i, i] * tanh(z[k]);
        L[i, i] /= cosh(z[k]);
        k += 1;
      } else if (k > first) {
        L[i, j] = -dot_product(L[i], L[j]) / L[j, j];
      }
    }
    real norm = norm2(L[i]);
    log_jacobian += 2 * log(L[i, i]) - (k - first + 2) * log(norm);
    L[i] /= norm;
  }
  return (rows_dot_product(L[row], L[col]), log_jacobian);
}
