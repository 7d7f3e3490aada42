// The log likelihood of response patterns, with up to three factors summed over the grid z. V has the items and
// then the factors, and each item loads on one of them.
// A row of `chance` is the probability of some answers along one factor's grid: first of none, then of each single
// answer, then products of two earlier rows. A message sums the rows `first` and `second` over their factors, and
// leaves a row along the last factor. With one factor, the last two stand for it.
real ordinal_quadrature(
    matrix Mean, matrix V, vector cuts, array[] int item_factor, array[] int answer_item, array[] int from_cut,
    array[] int to_cut, array[] int left, array[] int right, array[] int first, array[] int second,
    array[] int plane_ends, array[] int pattern_message, array[] int pattern_row, data vector counts,
    data vector z) {
  int p = size(item_factor), r = rows(V) - p, Q = rows(z), answers = size(answer_item);
  vector[r] scale = inv_sqrt(diagonal(V)[p + 1:]);
  matrix[1 + answers + size(left), Q] chance;
  chance[1] = ones_row_vector(Q);
  for (a in 1:answers) {
    int j = answer_item[a];
    real loading = V[p + item_factor[j], j] * scale[item_factor[j]];
    real precision = inv_sqrt(V[j, j] - square(loading));
    vector[Q] centre = (Mean[j, 1] * precision) + (loading * precision) * z;
    vector[Q] from = cuts[from_cut[a]] * precision - centre, to = cuts[to_cut[a]] * precision - centre;
    if (from_cut[a] > to_cut[a]) {
      from = -from;
      to = -to;
    }
    chance[1 + a] = between(from, to)';
  }
  for (k in 1:size(left)) chance[1 + answers + k] = chance[left[k]] .* chance[right[k]];

  // The factors' density on the grid: a row for each node of the first, with the other two along it.
  matrix[3, 3] K = rep_matrix(0, 3, 3);
  matrix[r, r] R = quad_form_diag(V[p + 1:, p + 1:], scale);
  K[4 - r:, 4 - r:] = inverse(R);
  matrix[3, Q * Q] terms = append_col(append_col(
      -K[1, 2] * to_vector(rep_matrix(z, Q)) - K[1, 3] * to_vector(rep_matrix(z', Q)),
      rep_vector(-0.5 * K[1, 1], Q * Q)),
      -0.5 * K[2, 2] * to_vector(rep_matrix(square(z), Q)) - K[2, 3] * to_vector(z * z')
      - 0.5 * K[3, 3] * to_vector(rep_matrix(square(z'), Q)))';
  matrix[size(first), Q * Q] planes;
  real total;
  if (r == 3) {
    matrix[Q, Q * Q] density = exp(append_col(append_col(z, square(z)), ones_vector(Q)) * terms);
    matrix[size(first), Q] along = chance[first];
    planes = along * density;
    total = sum(density);
  } else {
    planes[1] = exp(terms[3]) .* to_row_vector(r == 2 ? rep_matrix(1, Q, Q) : identity_matrix(Q));
    total = sum(planes);
  }
  matrix[size(second), Q] messages;
  for (s in 1:size(first)) {
    int from = plane_ends[s] + 1, to = plane_ends[s + 1];
    matrix[to - from + 1, Q] along = chance[second[from:to]];
    matrix[Q, Q] plane = to_matrix(planes[s], Q, Q);
    messages[from:to] = along * plane;
  }
  return dot_product(counts, log(rows_dot_product(messages[pattern_message], chance[pattern_row])))
         - sum(counts) * log(total);
}
