// Gauss-Jordan elimination on [A B]: a diagonal matrix D with the determinant of A but for its sign, beside
// D A^-1 B. Stan's own solver and determinant are slow to compile.
matrix eliminated(matrix A, matrix B) {
  matrix[rows(A), cols(A) + cols(B)] M = append_col(A, B);
  for (k in 1:rows(M)) {
    int pivot = k;
    for (i in (k + 1):rows(M)) if (abs(M[i, k]) > abs(M[pivot, k])) pivot = i;
    for (j in k:cols(M)) {
      real other = M[pivot, j];
      M[pivot, j] = M[k, j];
      M[k, j] = other;
    }
    for (i in 1:rows(M)) {
      if (i != k && M[i, k] != 0) {
        real factor = -M[i, k] / M[k, k];
        for (j in (k + 1):cols(M)) M[i, j] = fma(factor, M[k, j], M[i, j]);
      }
    }
  }
  return M;
}

matrix solved(matrix A, matrix B) {
  matrix[rows(A), cols(A) + cols(B)] M = eliminated(A, B);
  matrix[rows(B), cols(B)] X;
  for (j in 1:cols(B)) for (i in 1:rows(B)) X[i, j] = M[i, cols(A) + j] / M[i, i];
  return X;
}

real log_abs_determinant(matrix A) {
  matrix[rows(A), 2 * cols(A)] M = eliminated(A, A);
  real total = 0;
  for (i in 1:rows(A)) total += log(abs(M[i, i]));
  return total;
}
