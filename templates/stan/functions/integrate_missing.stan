// What integrating out the missing values adds to the log density of cases that were filled in with any
// numbers. K is the precision of y, and Mean x its mean. Each row of `patterns` has a number of cases, the
// number of pseudo-cases that stand for them in `incomplete`, how many members of y they lack, and which.
real integrate_missing(matrix K, matrix Mean, data matrix incomplete, array[,] int patterns) {
  matrix[cols(Mean) + rows(K), rows(K)] pull = append_row(-Mean' * K, K);
  real lp = 0;
  int done = 0;
  for (pattern in patterns) {
    int n = pattern[2], k = pattern[3];
    // Gaussian elimination, one missing value at a time.
    array[k] int lacks = pattern[4:3 + k];
    matrix[k, k] A = K[lacks, lacks];
    array[k] row_vector[n] z;
    for (i in 1:k) {
      z[i] = col(pull, lacks[i])' * block(incomplete, 1, done + 1, rows(incomplete), n);
      for (j in 1:(i - 1)) {
        real weight = A[i, j] / A[j, j];
        z[i] -= weight * z[j];
        for (l in (j + 1):i) A[i, l] -= weight * A[l, j];
      }
      lp += dot_self(z[i]) / A[i, i] + pattern[1] * log(2 * pi() / A[i, i]);
    }
    done += n;
  }
  return 0.5 * lp;
}
