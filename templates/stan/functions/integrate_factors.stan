// The log density of N cases of  y = F f + e  with Var e = diag(theta), by the Woodbury identity and
// the determinant lemma. [E R] are their pseudo-cases. The factors f have precision Q, and b is Q times
// their means; the terms of their density that do not involve f are left to the caller.
real integrate_factors(matrix E, data matrix R, matrix F, vector theta, matrix Q, matrix b, int N) {
  matrix[cols(F), rows(F)] G = diag_pre_multiply(inv(theta), F)';
  matrix[cols(F), cols(F)] L = lower_cholesky(Q + G * F);
  real explained = dot_self(to_vector(mdivide_left_tri_low(L, append_col(b + G * E, G * R))));
  return -N * (sum(log(diagonal(L))) + 0.5 * sum(log(2 * pi() * theta)))
         - 0.5 * (sum((rows_dot_self(E) + rows_dot_self(R)) ./ theta) - explained);
}
