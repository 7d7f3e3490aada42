// The inverse of F F' + diag(theta).
matrix woodbury_precision(matrix F, vector theta) {
  if (max(rows_dot_self(F) ./ theta) > 1e7) {  // the subtraction below would lose too many digits
    matrix[rows(F), rows(F)] Sigma = add_diag(tcrossprod(F), theta);
    return chol2inv(lower_cholesky(Sigma));
  }
  matrix[cols(F), rows(F)] G = diag_pre_multiply(inv(theta), F)';
  matrix[cols(F), cols(F)] Q = identity_matrix(cols(F)) + G * F;
  matrix[cols(F), cols(F)] L = lower_cholesky(Q);
  matrix[cols(F), rows(F)] H = mdivide_left_tri_low(L, G);
  return add_diag(H' * (-H), inv(theta));
}
