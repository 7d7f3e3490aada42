// The multinomial log likelihood of two-way tables. A point is one item's threshold for one column of Mean, and
// a corner is two points. Each cell adds and takes off four entries of (0, 1, Phi at the points, the CDF at the
// corners); `cell_corners` lists all the first ones, then all the second ones, and so on.
real ordinal_table(
    matrix Mean, matrix V, vector cuts, array[] int point_item, array[] int point_mean, array[] int point_cut,
    array[] int corner_first, array[] int corner_second, array[] int corner_pair, array[] int cell_corners,
    data vector counts) {
  int n = rows(counts);
  vector[rows(V)] scale = inv_sqrt(diagonal(V));
  vector[size(point_cut)] z = (cuts[point_cut] - to_vector(Mean)[point_mean]) .* scale[point_item];
  for (i in 1:rows(z)) if (abs(z[i]) < 1e-9) z[i] += 2e-9;
  vector[rows(z)] below = Phi(z);
  vector[rows(V) * rows(V)] rho = to_vector(quad_form_diag(V, scale));
  vector[rows(rho)] root = sqrt(fmax(1 - square(rho), 1e-12));
  vector[2 + rows(z) + size(corner_pair)] cdf;
  cdf[:2 + rows(z)] = append_row([0, 1]', below);
  if (size(corner_pair)) {
    cdf[3 + rows(z):] = bivariate_Phi(
        z[corner_first], z[corner_second], below[corner_first], below[corner_second], rho[corner_pair],
        root[corner_pair]);
  }
  vector[n] p = to_matrix(cdf[cell_corners], n, 4) * [1, -1, -1, 1]';
  return dot_product(counts, log(fmax(p, 1e-18)));  // below that, a difference of CDFs is rounding error
}
