// The log likelihood of response patterns, with up to three factors summed over a grid. V has the items and
// then the factors, and each item loads on one of them. z has the grid's three axes, of lengths `nodes`. With
// fewer factors the first axis is a single zero, and a lone factor lies along both of the others.
// A row of `chance` is the probability of some answers along one axis: first of none, then of each single
// answer, then products of two earlier rows. A message sums the rows `first` and `second` over their axes,
// and leaves a row along the last.
real ordinal_quadrature(
    matrix Mean, matrix V, vector cuts, array[] int item_factor, array[] int answer_item, array[] int from_cut,
    array[] int to_cut, array[] int left, array[] int right, array[] int first, array[] int second,
    array[] int plane_ends, array[] int pattern_message, array[] int pattern_row, data vector counts,
    array[] int nodes, data vector z, data vector steepest) {
  int p = size(item_factor), r = rows(V) - p, answers = size(answer_item);
  int Q1 = nodes[1], Q2 = nodes[2], Q3 = nodes[3];
  vector[r] scale = inv_sqrt(diagonal(V)[p + 1:]);
  matrix[1 + answers + size(left), max(nodes)] chance;
  array[rows(chance)] int width;
  width[1] = max(nodes);
  chance[1] = ones_row_vector(width[1]);
  for (a in 1:answers) {
    int j = answer_item[a], axis = item_factor[j] + 3 - r, Q = nodes[axis];
    real loading = V[p + item_factor[j], j] * scale[item_factor[j]];
    real slope = loading * inv_sqrt(V[j, j] - square(loading));
    int side = from_cut[a] > to_cut[a] ? -1 : 1;
    slope /= (1 + square(slope / steepest[axis])^6)^(1.0 / 12);  // no steeper than the grid can follow
    real precision = side * sqrt((1 + square(slope)) / V[j, j]);
    vector[Q] along = (side * slope) * segment(z, sum(nodes[:axis]) - Q + 1, Q);
    vector[Q] from = (cuts[from_cut[a]] - Mean[j, 1]) * precision - along;
    vector[Q] to = (cuts[to_cut[a]] - Mean[j, 1]) * precision - along;
    chance[1 + a, :Q] = between(from, to)';
    width[1 + a] = Q;
  }
  for (k in 1:size(left)) {
    int Q = min(width[left[k]], width[right[k]]);
    chance[1 + answers + k, :Q] = chance[left[k], :Q] .* chance[right[k], :Q];
    width[1 + answers + k] = Q;
  }

  // The factors' density on the grid: a row for each node of the first axis, with the other two along it.
  matrix[3, 3] K = rep_matrix(0, 3, 3);
  matrix[r, r] R = quad_form_diag(V[p + 1:, p + 1:], scale);
  K[4 - r:, 4 - r:] = inverse(R);
  row_vector[6] entries = [K[1, 1], K[1, 2], K[1, 3], K[2, 2], K[2, 3], K[3, 3]];
  matrix[Q1, Q2 * Q3] density = grid_density(entries, z[:Q1], z[Q1 + 1:Q1 + Q2], z[Q1 + Q2 + 1:]);
  if (r == 1) density[1] .*= to_row_vector(identity_matrix(Q3));
  matrix[size(first), Q1] firsts = chance[first, :Q1];
  matrix[size(first), Q2 * Q3] planes = firsts * density;
  matrix[size(second), Q3] messages;
  for (s in 1:size(first)) {
    int from = plane_ends[s] + 1, to = plane_ends[s + 1];
    matrix[to - from + 1, Q2] along = chance[second[from:to], :Q2];
    matrix[Q2, Q3] plane = to_matrix(planes[s], Q2, Q3);
    messages[from:to] = along * plane;
  }
  return dot_product(counts, log(rows_dot_product(messages[pattern_message], chance[pattern_row, :Q3])))
         - sum(counts) * log(sum(density));
}
