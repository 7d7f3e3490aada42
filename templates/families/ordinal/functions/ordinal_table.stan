// The multinomial log likelihood of two-way tables. A point is one item's threshold for one column of Mean, and
// a corner is two points. Each cell adds and takes off four entries of (0, 1, Phi at the points, the CDF at the
// corners); `cell_corners` lists all the first ones, then all the second ones, and so on. Corners come pair of
// items by pair. With no `node`, their CDF is exact.
real ordinal_table(
    matrix Mean, matrix V, vector cuts, array[] int point_item, array[] int point_mean, array[] int point_cut,
    array[] int corner_first, array[] int corner_second, array[] int corner_pair, array[] int cell_corners,
    array[] int pair_ends, data vector counts, data vector node, data vector node_weight) {
  int n = rows(counts);
  vector[rows(V)] scale = inv_sqrt(diagonal(V));
  vector[size(point_cut)] z = (cuts[point_cut] - to_vector(Mean)[point_mean]) .* scale[point_item];
  for (i in 1:rows(z)) if (abs(z[i]) < 1e-9) z[i] += 2e-9;
  vector[rows(z)] below = Phi(z);
  vector[rows(V) * rows(V)] rho = to_vector(quad_form_diag(V, scale));
  vector[rows(z)] half_square = square(z) / 2;
  vector[2 + rows(z) + size(corner_pair)] cdf;
  cdf[:2 + rows(z)] = append_row([0, 1]', below);
  for (i in 2:size(pair_ends)) {
    int from = pair_ends[i - 1] + 1, to = pair_ends[i];
    array[to - from + 1] int a = corner_first[from:to], b = corner_second[from:to];
    real r = rho[corner_pair[to]];
    if (rows(node) && abs(r) < 0.6) {
      vector[size(a)] product = z[a] .* z[b], half_squares = half_square[a] + half_square[b];
      cdf[2 + rows(z) + from:2 + rows(z) + to]
          = fma(below[a], below[b], plackett(product, half_squares, r, node', node_weight));
    } else {
      cdf[2 + rows(z) + from:2 + rows(z) + to] = bivariate_Phi(z[a], z[b], below[a], below[b], r);
    }
  }
  vector[n] p = to_matrix(cdf[cell_corners], n, 4) * [1, -1, -1, 1]';
  return dot_product(counts, log(fmax(p, 1e-18)));  // below that, a difference of CDFs is rounding error
}
