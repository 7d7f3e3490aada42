// (eta - 1) log det of a covariance matrix's correlations. Rejects unless it is positive definite.
real lkj_kernel(matrix A, real eta) {
  return (eta - 1) * (2 * sum(log(diagonal(lower_cholesky(A)))) - sum(log(diagonal(A))));
}
