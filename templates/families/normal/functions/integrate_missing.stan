// What integrating out the missing values adds to the log density of cases that were filled in with any
// numbers. K is the precision of y, and Mean x its mean. Each row of `patterns` has a number of cases, the
// number of pseudo-cases that stand for them in `incomplete`, how many members of y they lack, and which.
real integrate_missing(matrix K, matrix Mean, data matrix incomplete, array[,] int patterns) {
  matrix[rows(K), cols(Mean) + rows(K)] pull = append_col(-(K * Mean), K);  // takes a case to K (y - Mean x)
  real lp = 0;
  int done = 0;
  for (pattern in patterns) {
    int n = pattern[2], k = pattern[3];
    array[k] int lacks = pattern[4:3 + k];
    matrix[k, k] A = K[lacks, lacks];
    matrix[k, cols(pull)] pull_missing = pull[lacks];
    matrix[k, n] Z = pull_missing * incomplete[:, done + 1:done + n];
    matrix[k, k] L = lower_cholesky(A);
    lp += 0.5 * dot_self(to_vector(mdivide_left_tri_low(L, Z)))
          - pattern[1] * (sum(log(diagonal(L))) - 0.5 * k * log(2 * pi()));
    done += n;
  }
  return lp;
}
