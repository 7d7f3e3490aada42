// The log density of N cases of  y = F f + e  with Var e = diag(theta), with the factors f integrated out.
// [E R] are their pseudo-cases, and U f - V are the factors' whitened residuals, whose constant is left to
// the caller. This is least squares for f: what counts is the sum of squares that f leaves.
real integrate_factors(matrix E, data matrix R, matrix F, vector theta, matrix U, matrix V, int N) {
  int r = cols(F);
  real lp = -0.5 * N * sum(log(2 * pi() * theta));
  real squares = sum((rows_dot_self(E) + rows_dot_self(R)) ./ theta) + dot_self(to_vector(V));
  if (squares < 1e7 * N) {  // the Woodbury identity, whose subtraction then keeps nine digits
    matrix[r, rows(F)] G = diag_pre_multiply(inv(theta), F)';
    matrix[r, r] L = lower_cholesky(crossprod(U) + G * F);
    real explained = dot_self(to_vector(mdivide_left_tri_low(L, append_col(U' * V + G * E, G * R))));
    return lp - N * sum(log(diagonal(L))) - 0.5 * (squares - explained);
  }
  // A variance is near zero. Solve for one factor after another, and sum the squared residuals themselves.
  matrix[rows(F) + rows(U), r + cols(E) + cols(R)] A = append_row(
      diag_pre_multiply(inv_sqrt(theta), append_col(F, append_col(E, R))),
      append_col(append_col(U, V), rep_matrix(0, rows(U), cols(R))));
  for (j in 1:r) {
    real pivot = dot_self(A[:, j]);
    lp -= 0.5 * N * log(pivot);
    for (k in (j + 1):cols(A)) {
      real slope = dot_product(A[:, j], A[:, k]) / pivot;
      for (i in 1:rows(A)) A[i, k] -= slope * A[i, j];
    }
  }
  return lp - 0.5 * dot_self(to_vector(A[:, r + 1:]));
}
