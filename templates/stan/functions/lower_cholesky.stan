// The Cholesky factor of a symmetric matrix, from its lower triangle.
matrix lower_cholesky(matrix A) {
  return cholesky_decompose(symmetrize_from_lower_tri(A));
}
