// The log density of n cases from multi_normal(mu, Sigma). It needs only their sufficient statistics:
// their means, and their covariance matrix with divisor n.
real multi_normal_sample_lpdf(vector means, matrix cov, real n, vector mu, matrix Sigma) {
  matrix[rows(mu), rows(mu)] L = cholesky_decompose(Sigma);
  return n * (multi_normal_cholesky_lpdf(means | mu, L) - 0.5 * sum(chol2inv(L) .* cov));
}
