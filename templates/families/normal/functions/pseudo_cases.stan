// Columns with the same sums of squares and products as the N cases, under a row for the intercept.
matrix pseudo_cases(int N, vector mean, matrix cov) {
  matrix[rows(cov) + 1, rows(cov) + 1] root = identity_matrix(rows(cov) + 1);
  root[2:] = append_col(mean, cholesky_decompose(cov));
  return sqrt(N) * root;
}
