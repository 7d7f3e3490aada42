// Conditions the variables `targets` on those `given`, of which the first `fixed` are covariates. W has a
// column for each distinct row of those, and `weights` counts its cases. Returns the log density of the given
// outcomes, the targets' means for each column, and their covariance matrix.
tuple(real, matrix, matrix) given_continuous(
    matrix Paths, matrix Residual, vector intercepts, array[] int given, int fixed, array[] int targets,
    data matrix W, data vector weights) {
  int c = size(given), t = size(targets);
  matrix[rows(Paths), rows(Paths)] Total = inverse(identity_matrix(rows(Paths)) - Paths);
  matrix[c + t, rows(Paths)] Reach = Total[append_array(given, targets)];
  vector[c + t] mu = Reach * intercepts;
  matrix[c + t, c + t] Sigma = Reach * symmetrize_from_lower_tri(Residual) * Reach';
  matrix[t, cols(W)] Mean = rep_matrix(mu[c + 1:], cols(W));
  matrix[t, t] V = Sigma[c + 1:, c + 1:];
  real lp = 0;
  if (c) {
    matrix[c, c] L = Sigma[:c, :c];
    L = lower_cholesky(L);
    matrix[c, cols(W)] Z = W - rep_matrix(mu[:c], cols(W));
    matrix[c, t] G = Sigma[:c, c + 1:];
    Z = mdivide_left_tri_low(L, Z);
    G = mdivide_left_tri_low(L, G);
    Mean += G' * Z;
    V -= G' * G;
    for (j in (fixed + 1):c) lp -= 0.5 * square(Z[j]) * weights + sum(weights) * log(sqrt(2 * pi()) * L[j, j]);
  }
  return (lp, Mean, V);
}
