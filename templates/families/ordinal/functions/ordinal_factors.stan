// The log density of standard normal `scores`, and of each case's answers given the factors that those stand for.
// V has the items and then the factors. An answer lies between two cuts; `side` is -1 where they are given in
// reverse, which keeps the digits of an upper tail.
real ordinal_factors(
    matrix Mean, matrix V, vector cuts, vector scores, array[] int from_cut, array[] int to_cut,
    data vector side) {
  int n = cols(Mean), p = size(from_cut) %/% n, r = rows(V) - p;
  matrix[r, r] L = V[p + 1:, p + 1:];
  matrix[r, p] F = V[p + 1:, :p];
  L = lower_cholesky(L);
  F = mdivide_left_tri_low(L, F);
  vector[p] precision = inv_sqrt(diagonal(V)[:p] - columns_dot_self(F)');
  matrix[r, n] Scores = to_matrix(scores, r, n);
  vector[p * n] centre = to_vector(Mean[:p] + F' * Scores);
  vector[p * n] factor = side .* to_vector(rep_matrix(precision, n));
  vector[p * n] from = (cuts[from_cut] - centre) .* factor, to = (cuts[to_cut] - centre) .* factor;
  return std_normal_lpdf(scores) + sum(log(between(from, to)));
}
