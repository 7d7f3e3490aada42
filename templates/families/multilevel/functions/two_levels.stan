// The log density of cases within clusters, with the clusters' effects integrated out. On each level, y has
// mean Mean x and covariance Sigma; the members `split_w` of level 1 add to the members `split_b` of level 2.
// `clusters` and `cases` have pseudo-cases of (x, y) as columns. A column of `cases` is a cluster's mean times
// its `weight`, or, with weight 0 and an `owner` past the last cluster, part of the pooled scatter within them.
// A row of `patterns` (level 1) or `profiles` (level 2) has a number of cases or clusters, a number of columns,
// how many members of y they have, and which. A row of `types`, for clusters that are alike, has their number,
// their columns, their profile and a number of `cells`: so many cases, `cell_size`, of one pattern.
real two_levels(
    matrix Mean_w, matrix Sigma_w, matrix Mean_b, matrix Sigma_b, array[] int split_w, array[] int split_b,
    data matrix cases, data matrix clusters, data vector weight, array[] int owner, array[,] int patterns,
    array[,] int profiles, array[,] int types, array[] int cells, data vector cell_size) {
  int p = rows(Mean_w), c = cols(Mean_w), d = cols(Mean_b), s = size(split_w), J = cols(clusters);
  vector[s] unit = sqrt(diagonal(Sigma_w)[split_w]);  // of the effects, so that no matrix depends on the data's
  real lp = 0, squares = 0;

  // The effects have means U and covariance C, given what level 2 observes.
  matrix[rows(Mean_b), J] Expected = Mean_b * clusters[:d];
  matrix[s, J + 1] U = append_col(Expected[split_b], rep_vector(0, s));
  array[size(profiles)] matrix[s, s] C;
  int done = 0;
  for (b in 1:size(profiles)) {
    int from = done + 1, to = done + profiles[b, 2], k = profiles[b, 3];
    C[b] = Sigma_b[split_b, split_b];
    if (k) {
      array[k] int has = profiles[b, 4:3 + k];
      matrix[k, k] L = Sigma_b[has, has];
      matrix[k, s] H = Sigma_b[has, split_b];
      matrix[k, to - done] E = clusters[d + 1:][has, from:to] - Expected[has, from:to];
      L = lower_cholesky(L);
      lp += normal_cases(E, L, profiles[b, 1]);
      H = mdivide_left_tri_low(L, H);
      U[:, from:to] += H' * mdivide_left_tri_low(L, E);
      C[b] -= H' * H;
    }
    C[b] = quad_form_diag(C[b], inv(unit));
    done = to;
  }

  // The cases, as if the effects were U. G is the gradient by the effects, and A one case's precision of them.
  matrix[p, cols(cases)] E = cases[c + 1:] - Mean_w * cases[:c];
  E[split_w] -= diag_post_multiply(U[:, owner], weight);
  matrix[s, J + 1] G = rep_matrix(0, s, J + 1);
  matrix[s * s, size(patterns)] A;
  done = 0;
  for (i in 1:size(patterns)) {
    int from = done + 1, to = done + patterns[i, 2], k = patterns[i, 3];
    array[k] int has = patterns[i, 4:3 + k];
    matrix[k, k] L = Sigma_w[has, has];
    matrix[k, to - done] Z = E[has, from:to];
    matrix[k, s] H = diag_post_multiply(identity_matrix(p)[has, split_w], unit);
    L = lower_cholesky(L);
    Z = mdivide_left_tri_low(L, Z);
    H = mdivide_left_tri_low(L, H);
    lp -= patterns[i, 1] * (sum(log(diagonal(L))) + 0.5 * k * log(2 * pi()));
    squares += dot_self(to_vector(Z));
    G[:, owner[from:to]] += diag_post_multiply(H' * Z, weight[from:to]);
    A[:, i] = to_vector(H' * H);
    done = to;
  }

  // The integral over the effects. It needs no inverse of C, so a variance on level 2 may be zero.
  real explained = 0;
  int cells_done = 0;
  done = 0;
  for (type in types) {
    if (type[4]) {
      matrix[s, type[2]] G_type = G[:, done + 1:done + type[2]];
      vector[s * s] precision = A[:, segment(cells, cells_done + 1, type[4])] * segment(cell_size, cells_done + 1, type[4]);
      matrix[s, s] mixed = add_diag(C[type[3]] * to_matrix(precision, s, s), 1);
      real log_det = log_determinant(mixed);
      if (!(log_det > -1e-6)) reject("Rounding has taken the digits of a determinant that is at least 1.");
      explained += sum(G_type .* (inverse(mixed) * (C[type[3]] * G_type)));
      lp -= 0.5 * type[1] * log_det;
    }
    done += type[2];
    cells_done += type[4];
  }
  // Only a variance near zero on level 1 leaves so little, and the cases within a cluster rule that out.
  if (!(squares - explained >= 1e-12 * squares)) reject("Rounding has taken the digits of a sum of squares.");
  return lp - 0.5 * (squares - explained);
}
