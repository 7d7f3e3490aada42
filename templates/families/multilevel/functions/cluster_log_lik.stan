// The log density of each cluster's cell means, whose residuals are the columns of E in order of cluster.
// A cluster's effects start as multi_normal(0, Between), and are updated after each of its cells.
vector cluster_log_lik(matrix E, int J, array[] int cluster, array[] int pattern, array[] int cell_size,
                       array[] int n_present, array[,] int present, matrix Within, matrix Between) {
  vector[J] log_lik = zeros_vector(J);
  vector[rows(E)] effect;
  matrix[rows(E), rows(E)] V;  // the covariance matrix of the effects, given the cells so far
  for (c in 1:cols(E)) {
    if (c == 1 || cluster[c] != cluster[c - 1]) {
      effect = zeros_vector(rows(E));
      V = Between;
    }
    int n = n_present[pattern[c]];
    array[n] int has = present[pattern[c], 1:n];
    matrix[n, n] L = cholesky_decompose(V[has, has] + Within[has, has] / cell_size[c]);
    log_lik[cluster[c]] += multi_normal_cholesky_lpdf(E[has, c] | effect[has], L) - 0.5 * n * log(cell_size[c]);
    matrix[n, rows(E)] Gain = mdivide_left_tri_low(L, V[has]);
    effect += Gain' * mdivide_left_tri_low(L, E[has, c] - effect[has]);
    V -= crossprod(Gain);
  }
  return log_lik;
}
