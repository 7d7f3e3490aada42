// The inverse of F F' + diag(theta).
matrix woodbury_precision(matrix F, vector theta) {
  matrix[cols(F), rows(F)] G = diag_pre_multiply(inv(theta), F)';
  matrix[cols(F), cols(F)] Q = identity_matrix(cols(F)) + G * F;
  matrix[cols(F), cols(F)] L = lower_cholesky(Q);
  matrix[cols(F), rows(F)] H = mdivide_left_tri_low(L, G);
  return add_diag(H' * (-H), inv(theta));
}
