// A cheap stand-in for the log likelihood of n cases, whose draws the true one corrects. Mean and V are those of
// all observed variables. An item has the exact likelihood of its own `counts`, and a score that rises by
// `steps` at its cuts. Scores and continuous variables then depend on one another as if they were normal, with
// the covariances that three terms of Mehler's series give them. `sample` has n and the sample's moments.
real ordinal_stand_in(
    matrix Mean, matrix V, vector cuts, array[] int items, array[] int cut_item, array[] int from_cut,
    array[] int to_cut, data vector counts, data vector steps, data vector square_steps, data vector lowest,
    data vector sample) {
  int t = rows(V), p = size(items), c = size(cut_item);
  real n = sample[1];
  vector[t] sample_mean = sample[2:t + 1];
  matrix[t, t] sample_root = to_matrix(sample[t + 2:], t, t);
  matrix[p, c] Steps = to_matrix(steps, p, c), Square_steps = to_matrix(square_steps, p, c);

  vector[t] centre = Mean[:, 1], variance = diagonal(V);
  vector[t] first = sqrt(variance), second = zeros_vector(t), third = zeros_vector(t);
  vector[t] scale = inv(first);
  vector[c] z = (cuts[2:c + 1] - centre[cut_item]) .* scale[cut_item];
  vector[c] above = Phi(-z), density = exp(-0.5 * square(z)) / sqrt(2 * pi());
  vector[c + 2] tail = append_row(1, append_row(above, 0));
  real lp = dot_product(counts, log(fmax(tail[from_cut] - tail[to_cut], 1e-300)));

  vector[p] score_mean = lowest + Steps * above;
  vector[p] score_variance = square(lowest) + Square_steps * above - square(score_mean);
  centre[items] = score_mean;
  first[items] = Steps * density;
  second[items] = Steps * (density .* z) / sqrt(2);
  third[items] = Steps * (density .* (square(z) - 1)) / sqrt(6);
  variance[items] = score_variance;
  matrix[t, t] Sigma;
  for (j in 1:t) {
    Sigma[j, j] = variance[j];
    for (k in 1:(j - 1)) {
      real r = V[j, k] * scale[j] * scale[k];
      Sigma[j, k] = r * fma(r, fma(r, third[j] * third[k], second[j] * second[k]), first[j] * first[k]);
      Sigma[k, j] = Sigma[j, k];
    }
  }
  matrix[t, t] L = cholesky_decompose(Sigma);
  matrix[t, t + 1] E = append_col(sample_root, sample_mean - centre);
  lp -= n * (sum(log(diagonal(L))) + 0.5 * dot_self(to_vector(mdivide_left_tri_low(L, E))));
  // Each item's own normal density comes off again, since its counts stand for it.
  vector[p] squares = rows_dot_self(sample_root[items]) + square(sample_mean[items] - score_mean);
  return lp + 0.5 * n * sum(log(score_variance) + squares ./ score_variance);
}
