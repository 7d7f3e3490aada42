// The log density of standard normal `scores`, and of each case's answers. Item by item, a score places the latent
// response within its answer's interval given the earlier ones (Geweke, Hajivassiliou and Keane). An answer lies
// between two cuts; `side` is -1 where they are given in reverse, which keeps the digits of an upper tail.
real ordinal_responses(
    matrix Mean, matrix V, vector cuts, vector scores, array[] int from_cut, array[] int to_cut,
    data vector side) {
  int n = cols(Mean), p = size(from_cut) %/% n;
  matrix[p, p] L = V[:p, :p];
  L = lower_cholesky(L);
  matrix[n, p] From = (to_matrix(cuts[from_cut], p, n) - Mean[:p])';
  matrix[n, p] To = (to_matrix(cuts[to_cut], p, n) - Mean[:p])';
  matrix[n, p] Z;
  real lp = std_normal_lpdf(scores);
  for (j in 1:p) {
    vector[n] centre = rep_vector(0, n);
    if (j > 1) centre = Z[:, :j - 1] * L[j, :j - 1]';
    vector[n] factor = to_matrix(side, p, n)[j]' / L[j, j];
    vector[n] start = Phi((From[:, j] - centre) .* factor);
    vector[n] share = Phi((To[:, j] - centre) .* factor) - start + 1e-300;
    lp += sum(log(share));
    if (j < p) {
      vector[n] level = start + share .* Phi(scores[(j - 1) * n + 1:j * n]);
      Z[:, j] = to_matrix(side, p, n)[j]' .* inv_Phi(fmin(level, 1 - 1e-16));
    }
  }
  return lp;
}
