// semsyntax's shared program for ordinal models. The matrices' patterns, the priors,
// the constraints and the choice of shortcuts are data, so a new model needs no compiler. For a program
// that is written to be read, print Model.code("stan").
functions {
  // The Cholesky factor of a symmetric matrix, from its lower triangle.
  matrix lower_cholesky(matrix A) {
    return cholesky_decompose(symmetrize_from_lower_tri(A));
  }

  // The correlations at (row, col), in row order, of a positive definite matrix that is zero elsewhere,
  // and the log Jacobian that leads to them. tanh(z) are partial correlations.
  tuple(vector, real) correlations(vector z, array[] int row, array[] int col) {
    matrix[max(row), max(row)] L = identity_matrix(max(row));
    real log_jacobian = 0;
    int k = 1;
    for (i in 2:rows(L)) {
      int first = k;
      for (j in 1:(i - 1)) {
        if (k <= size(z) && row[k] == i && col[k] == j) {
          log_jacobian += log(L[i, i] * L[j, j]);
          L[i, j] = L[i, i] * tanh(z[k]);
          L[i, i] /= cosh(z[k]);
          k += 1;
        } else if (k > first) {
          L[i, j] = -dot_product(L[i], L[j]) / L[j, j];
        }
      }
      real norm = norm2(L[i]);
      log_jacobian += 2 * log(L[i, i]) - (k - first + 2) * log(norm);
      L[i] /= norm;
    }
    return (rows_dot_product(L[row], L[col]), log_jacobian);
  }

  // (eta - 1) log det of a covariance matrix's correlations. Rejects unless it is positive definite.
  real lkj_kernel(matrix A, real eta) {
    return (eta - 1) * (2 * sum(log(diagonal(lower_cholesky(A)))) - sum(log(diagonal(A))));
  }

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

  // P(X < h, Y < k) for standard normal X and Y with correlation rho, by Owen's T. No h or k may be exactly 0.
  vector bivariate_Phi(vector h, vector k, vector Phi_h, vector Phi_k, real rho) {
    real root = sqrt(fmax(1 - square(rho), 1e-12));
    vector[rows(h)] ratio = k ./ h;
    vector[rows(h)] half_if_apart;
    for (i in 1:rows(h)) half_if_apart[i] = ratio[i] < 0 ? 0.5 : 0;
    return 0.5 * (Phi_h + Phi_k) - half_if_apart
           - owens_t(h, (ratio - rho) / root) - owens_t(k, (inv(ratio) - rho) / root);
  }

  // P(X < h, Y < k) - P(X < h) P(Y < k) for standard normal X and Y with |rho| < 0.6, to about 1e-8: the integral
  // of their density over the correlation, by Gauss-Legendre. Several times faster than Owen's T. `node` and
  // `weight` have the rules of 2, 3 and 5 points on (0, 1), with the weights divided by 2 pi.
  vector plackett(vector product, vector half_squares, real rho, data row_vector node, data vector weight) {
    int n = abs(rho) < 0.1 ? 2 : abs(rho) < 0.3 ? 3 : 5;
    int from = n == 2 ? 1 : n == 3 ? 3 : 6;
    real angle = asin(rho);
    row_vector[n] r = sin(angle * segment(node, from, n));
    row_vector[n] scale = inv(1 - square(r));
    return exp(append_col(product, half_squares) * append_row(r .* scale, -scale)) * (angle * segment(weight, from, n));
  }

  // P(a < Z < b) for standard normal Z, or for the reverse order P(b < Z < a). Precise below zero.
  vector between(vector a, vector b) {
    return abs(Phi(b) - Phi(a)) + 1e-300;
  }

  // exp(-z' K z / 2) at each z = (a[i], b[j], c[k]): a row for each i. K is given as its upper triangle, by row.
  matrix grid_density(row_vector K, data vector a, data vector b, data vector c) {
    int n = rows(b) * rows(c);
    matrix[3, n] terms;
    terms[1] = rep_row_vector(-0.5 * K[1], n);
    terms[2] = K[2:3] * -[to_row_vector(rep_matrix(b, rows(c))), to_row_vector(rep_matrix(c', rows(b)))];
    terms[3] = K[4:] * -[to_row_vector(rep_matrix(square(b) / 2, rows(c))), to_row_vector(b * c'),
                         to_row_vector(rep_matrix(square(c') / 2, rows(b)))];
    return exp([square(a'), a', ones_row_vector(rows(a))]' * terms);
  }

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

  // One run of a ragged array.
  array[] int run(array[] int all, array[] int end, int s) {
    return end[s] < end[s + 1] ? all[end[s] + 1:end[s + 1]] : rep_array(0, 0);
  }
}
data {
  int<lower=1> K;  // parameters

  int<lower=0> G;  // parts: each is the cases of one group that have the same continuous variables
  array[G] int method, variables, fixed;

  // Arrays named *_at index `value`: the K parameters, then `known`, then the result of each operation.
  // Arrays named *_end give the last position of each run in a ragged array, after a first 0.
  int<lower=0> n_given;
  array[n_given] int given;
  int<lower=0> n_targets;
  array[n_targets] int targets;
  int<lower=0> n_point_item;
  array[n_point_item] int point_item;
  int<lower=0> n_point_mean;
  array[n_point_mean] int point_mean;
  int<lower=0> n_point_cut;
  array[n_point_cut] int point_cut;
  int<lower=0> n_corner_first;
  array[n_corner_first] int corner_first;
  int<lower=0> n_corner_second;
  array[n_corner_second] int corner_second;
  int<lower=0> n_corner_pair;
  array[n_corner_pair] int corner_pair;
  int<lower=0> n_cell_corners;
  array[n_cell_corners] int cell_corners;
  int<lower=0> n_pair_ends;
  array[n_pair_ends] int pair_ends;
  int<lower=0> n_item_factor;
  array[n_item_factor] int item_factor;
  int<lower=0> n_answer_item;
  array[n_answer_item] int answer_item;
  int<lower=0> n_from_cut;
  array[n_from_cut] int from_cut;
  int<lower=0> n_to_cut;
  array[n_to_cut] int to_cut;
  int<lower=0> n_left;
  array[n_left] int left;
  int<lower=0> n_right;
  array[n_right] int right;
  int<lower=0> n_first;
  array[n_first] int first;
  int<lower=0> n_second;
  array[n_second] int second;
  int<lower=0> n_plane_ends;
  array[n_plane_ends] int plane_ends;
  int<lower=0> n_pattern_message;
  array[n_pattern_message] int pattern_message;
  int<lower=0> n_pattern_row;
  array[n_pattern_row] int pattern_row;
  int<lower=0> n_nodes;
  array[n_nodes] int nodes;
  int<lower=0> n_items;
  array[n_items] int items;
  int<lower=0> n_cut_item;
  array[n_cut_item] int cut_item;
  int<lower=0> n_Paths_at;
  array[n_Paths_at] int Paths_at;
  int<lower=0> n_Residual_at;
  array[n_Residual_at] int Residual_at;
  int<lower=0> n_intercepts_at;
  array[n_intercepts_at] int intercepts_at;
  int<lower=0> n_cuts_at;
  array[n_cuts_at] int cuts_at;
  int<lower=0> n_Paths_end;
  array[n_Paths_end] int Paths_end;
  int<lower=0> n_Residual_end;
  array[n_Residual_end] int Residual_end;
  int<lower=0> n_intercepts_end;
  array[n_intercepts_end] int intercepts_end;
  int<lower=0> n_cuts_end;
  array[n_cuts_end] int cuts_end;
  int<lower=0> n_given_end;
  array[n_given_end] int given_end;
  int<lower=0> n_targets_end;
  array[n_targets_end] int targets_end;
  int<lower=0> n_W_end;
  array[n_W_end] int W_end;
  int<lower=0> n_weights_end;
  array[n_weights_end] int weights_end;
  int<lower=0> n_point_item_end;
  array[n_point_item_end] int point_item_end;
  int<lower=0> n_point_mean_end;
  array[n_point_mean_end] int point_mean_end;
  int<lower=0> n_point_cut_end;
  array[n_point_cut_end] int point_cut_end;
  int<lower=0> n_corner_first_end;
  array[n_corner_first_end] int corner_first_end;
  int<lower=0> n_corner_second_end;
  array[n_corner_second_end] int corner_second_end;
  int<lower=0> n_corner_pair_end;
  array[n_corner_pair_end] int corner_pair_end;
  int<lower=0> n_cell_corners_end;
  array[n_cell_corners_end] int cell_corners_end;
  int<lower=0> n_pair_ends_end;
  array[n_pair_ends_end] int pair_ends_end;
  int<lower=0> n_counts_end;
  array[n_counts_end] int counts_end;
  int<lower=0> n_node_end;
  array[n_node_end] int node_end;
  int<lower=0> n_node_weight_end;
  array[n_node_weight_end] int node_weight_end;
  int<lower=0> n_item_factor_end;
  array[n_item_factor_end] int item_factor_end;
  int<lower=0> n_answer_item_end;
  array[n_answer_item_end] int answer_item_end;
  int<lower=0> n_from_cut_end;
  array[n_from_cut_end] int from_cut_end;
  int<lower=0> n_to_cut_end;
  array[n_to_cut_end] int to_cut_end;
  int<lower=0> n_left_end;
  array[n_left_end] int left_end;
  int<lower=0> n_right_end;
  array[n_right_end] int right_end;
  int<lower=0> n_first_end;
  array[n_first_end] int first_end;
  int<lower=0> n_second_end;
  array[n_second_end] int second_end;
  int<lower=0> n_plane_ends_end;
  array[n_plane_ends_end] int plane_ends_end;
  int<lower=0> n_pattern_message_end;
  array[n_pattern_message_end] int pattern_message_end;
  int<lower=0> n_pattern_row_end;
  array[n_pattern_row_end] int pattern_row_end;
  int<lower=0> n_nodes_end;
  array[n_nodes_end] int nodes_end;
  int<lower=0> n_z_end;
  array[n_z_end] int z_end;
  int<lower=0> n_steepest_end;
  array[n_steepest_end] int steepest_end;
  int<lower=0> n_side_end;
  array[n_side_end] int side_end;
  int<lower=0> n_items_end;
  array[n_items_end] int items_end;
  int<lower=0> n_cut_item_end;
  array[n_cut_item_end] int cut_item_end;
  int<lower=0> n_steps_end;
  array[n_steps_end] int steps_end;
  int<lower=0> n_square_steps_end;
  array[n_square_steps_end] int square_steps_end;
  int<lower=0> n_lowest_end;
  array[n_lowest_end] int lowest_end;
  int<lower=0> n_sample_end;
  array[n_sample_end] int sample_end;
  int<lower=0> n_scores_end;
  array[n_scores_end] int scores_end;
  int<lower=0> n_partial_at;
  array[n_partial_at] int partial_at;
  int<lower=0> n_partial_end;
  array[n_partial_end] int partial_end;
  int<lower=0> n_partial_row;
  array[n_partial_row] int partial_row;
  int<lower=0> n_partial_col;
  array[n_partial_col] int partial_col;
  int<lower=0> n_joint_at;
  array[n_joint_at] int joint_at;
  int<lower=0> n_joint_end;
  array[n_joint_end] int joint_end;
  int<lower=0> n_joint_size;
  array[n_joint_size] int joint_size;
  int<lower=0> n_soft_at;
  array[n_soft_at] int soft_at;
  int<lower=0> n_operation;
  array[n_operation] int operation;
  int<lower=0> n_first_at;
  array[n_first_at] int first_at;
  int<lower=0> n_second_at;
  array[n_second_at] int second_at;
  int<lower=0> n_term_at;
  array[n_term_at] int term_at;
  int<lower=0> n_root_column;
  array[n_root_column] int root_column;
  int<lower=0> n_root_end;
  array[n_root_end] int root_end;
  int<lower=0> n_one_sided_at;
  array[n_one_sided_at] int one_sided_at;
  int<lower=0> n_two_sided_at;
  array[n_two_sided_at] int two_sided_at;
  int<lower=0> n_normal_at;
  array[n_normal_at] int normal_at;
  int<lower=0> n_student_t_at;
  array[n_student_t_at] int student_t_at;
  int<lower=0> n_cauchy_at;
  array[n_cauchy_at] int cauchy_at;
  int<lower=0> n_logistic_at;
  array[n_logistic_at] int logistic_at;
  int<lower=0> n_double_exponential_at;
  array[n_double_exponential_at] int double_exponential_at;
  int<lower=0> n_weibull_at;
  array[n_weibull_at] int weibull_at;
  int<lower=0> n_lognormal_at;
  array[n_lognormal_at] int lognormal_at;
  int<lower=0> n_gamma_at;
  array[n_gamma_at] int gamma_at;
  int<lower=0> n_inv_gamma_at;
  array[n_inv_gamma_at] int inv_gamma_at;
  int<lower=0> n_exponential_at;
  array[n_exponential_at] int exponential_at;
  int<lower=0> n_beta_at;
  array[n_beta_at] int beta_at;
  int<lower=0> n_uniform_at;
  array[n_uniform_at] int uniform_at;
  int<lower=0> n_stretched_beta_at;
  array[n_stretched_beta_at] int stretched_beta_at;
  int<lower=0> n_W;
  vector[n_W] W;
  int<lower=0> n_weights;
  vector[n_weights] weights;
  int<lower=0> n_counts;
  vector[n_counts] counts;
  int<lower=0> n_node;
  vector[n_node] node;
  int<lower=0> n_node_weight;
  vector[n_node_weight] node_weight;
  int<lower=0> n_z;
  vector[n_z] z;
  int<lower=0> n_steepest;
  vector[n_steepest] steepest;
  int<lower=0> n_side;
  vector[n_side] side;
  int<lower=0> n_steps;
  vector[n_steps] steps;
  int<lower=0> n_square_steps;
  vector[n_square_steps] square_steps;
  int<lower=0> n_lowest;
  vector[n_lowest] lowest;
  int<lower=0> n_sample;
  vector[n_sample] sample;
  int<lower=0> n_centre;
  vector[n_centre] centre;
  int<lower=0> n_root_entry;
  vector[n_root_entry] root_entry;
  int<lower=0> n_edge;
  vector[n_edge] edge;
  int<lower=0> n_direction;
  vector[n_direction] direction;
  int<lower=0> n_lower_bound;
  vector[n_lower_bound] lower_bound;
  int<lower=0> n_range;
  vector[n_range] range;
  int<lower=0> n_known;
  vector[n_known] known;
  int<lower=0> n_soft_edge;
  vector[n_soft_edge] soft_edge;
  int<lower=0> n_knee;
  vector[n_knee] knee;
  int<lower=0> n_joint_lkj;
  vector[n_joint_lkj] joint_lkj;
  int<lower=0> n_normal_location;
  vector[n_normal_location] normal_location;
  int<lower=0> n_normal_scale;
  vector[n_normal_scale] normal_scale;
  int<lower=0> n_student_t_df;
  vector[n_student_t_df] student_t_df;
  int<lower=0> n_student_t_location;
  vector[n_student_t_location] student_t_location;
  int<lower=0> n_student_t_scale;
  vector[n_student_t_scale] student_t_scale;
  int<lower=0> n_cauchy_location;
  vector[n_cauchy_location] cauchy_location;
  int<lower=0> n_cauchy_scale;
  vector[n_cauchy_scale] cauchy_scale;
  int<lower=0> n_logistic_location;
  vector[n_logistic_location] logistic_location;
  int<lower=0> n_logistic_scale;
  vector[n_logistic_scale] logistic_scale;
  int<lower=0> n_double_exponential_location;
  vector[n_double_exponential_location] double_exponential_location;
  int<lower=0> n_double_exponential_scale;
  vector[n_double_exponential_scale] double_exponential_scale;
  int<lower=0> n_weibull_shape;
  vector[n_weibull_shape] weibull_shape;
  int<lower=0> n_weibull_scale;
  vector[n_weibull_scale] weibull_scale;
  int<lower=0> n_lognormal_meanlog;
  vector[n_lognormal_meanlog] lognormal_meanlog;
  int<lower=0> n_lognormal_sdlog;
  vector[n_lognormal_sdlog] lognormal_sdlog;
  int<lower=0> n_gamma_shape;
  vector[n_gamma_shape] gamma_shape;
  int<lower=0> n_gamma_rate;
  vector[n_gamma_rate] gamma_rate;
  int<lower=0> n_inv_gamma_shape;
  vector[n_inv_gamma_shape] inv_gamma_shape;
  int<lower=0> n_inv_gamma_scale;
  vector[n_inv_gamma_scale] inv_gamma_scale;
  int<lower=0> n_exponential_rate;
  vector[n_exponential_rate] exponential_rate;
  int<lower=0> n_beta_a;
  vector[n_beta_a] beta_a;
  int<lower=0> n_beta_b;
  vector[n_beta_b] beta_b;
  int<lower=0> n_uniform_lower;
  vector[n_uniform_lower] uniform_lower;
  int<lower=0> n_uniform_upper;
  vector[n_uniform_upper] uniform_upper;
  int<lower=0> n_stretched_beta_a;
  vector[n_stretched_beta_a] stretched_beta_a;
  int<lower=0> n_stretched_beta_b;
  vector[n_stretched_beta_b] stretched_beta_b;
  int<lower=0> n_tilt;  // K if the density is tilted, and otherwise 0
  matrix[n_tilt, n_tilt] tilt_whitening, tilt_half_hessian;
  vector[n_tilt] tilt_centre, tilt_slope, tilt_reach;
}
transformed data {
  real log_knees = sum(log(abs(knee)));
  int is_dense = square(K) < 4.0 * n_root_entry + 150.0 * K;  // and so faster as one product
  matrix[K * is_dense, K] dense_root = rep_matrix(0, K * is_dense, K);
  for (k in 1:rows(dense_root)) {
    for (s in (root_end[k] + 1):root_end[k + 1]) dense_root[k, root_column[s]] = root_entry[s];
  }
}
parameters {
  vector[K] white;
  vector[scores_end[G + 1]] scores;
}
model {
  // The free coordinates are centre + root white, for a sparse root that makes the posterior nearly round.
  vector[K] sampled;
  if (is_dense) sampled = centre + dense_root * white;
  else for (k in 1:K) {
    int from = root_end[k] + 1, to = root_end[k + 1];
    sampled[k] = centre[k] + dot_product(root_entry[from:to], white[root_column[from:to]]);
  }
  if (n_tilt) {
    // A quadratic in coordinates of SD 1. Each levels off at its reach, so the density stays proper.
    vector[K] u = tilt_whitening * (sampled - tilt_centre);
    u = u .* inv_sqrt(sqrt(1 + square(square(u ./ tilt_reach))));
    target += dot_product(u, tilt_slope + tilt_half_hessian * u);
  }
  for (s in 1:n_one_sided_at) {
    real free = sampled[one_sided_at[s]];
    sampled[one_sided_at[s]] = edge[s] + direction[s] * exp(free);
    target += free;
  }
  for (s in 1:n_two_sided_at) {
    real free = sampled[two_sided_at[s]];
    sampled[two_sided_at[s]] = lower_bound[s] + range[s] * inv_logit(free);
    target += log(range[s]) + log_inv_logit(free) + log1m_inv_logit(free);
  }

  // From what is sampled, to what the priors are stated on, to lavaan's scale.
  vector[K + n_known + n_operation] value;
  value[:K + n_known] = append_row(sampled, known);
  value[soft_at] = soft_edge + knee .* log1p_exp(sampled[soft_at]);
  target += sum(log_inv_logit(sampled[soft_at])) + log_knees;
  for (s in 1:(n_partial_end - 1)) {
    array[partial_end[s + 1] - partial_end[s]] int positions = run(partial_at, partial_end, s);
    tuple(vector[size(positions)], real) block
        = correlations(sampled[positions], run(partial_row, partial_end, s), run(partial_col, partial_end, s));
    value[positions] = block.1;
    target += block.2;
  }
  for (s in 1:n_operation) {
    real a = value[first_at[s]], b = value[second_at[s]], result;
    if (operation[s] == 1) result = a * b;
    else if (operation[s] == 2) result = a + b;
    else if (operation[s] == 3) result = a - b;
    else if (operation[s] == 4) result = a / b;
    else if (operation[s] == 5) result = a ^ b;
    else if (operation[s] == 6) result = sqrt(a);
    else if (operation[s] == 7) result = exp(a);
    else if (operation[s] == 8) result = log(a);
    else if (operation[s] == 9) result = abs(a);
    else if (operation[s] == 10) result = sin(a);
    else if (operation[s] == 11) result = cos(a);
    else if (operation[s] == 12) result = tan(a);
    else if (operation[s] == 13) result = asin(a);
    else if (operation[s] == 14) result = acos(a);
    else if (operation[s] == 15) result = atan(a);
    else if (operation[s] == 16) result = tanh(a);
    else if (operation[s] == 17) result = atanh(a);
    else if (operation[s] == 18) result = fmax(a, b);
    else if (operation[s] == 19) result = fmin(a, b);
    else if (operation[s] == 20) result = inv_logit(a);
    else if (operation[s] == 21) result = logit(a);
    else if (operation[s] == 22) result = Phi(a);
    else if (operation[s] == 23) result = inv_Phi(a);
    value[K + n_known + s] = result;
  }
  for (at in term_at) target += value[at];  // Jacobians, and priors that are formulas

  if (n_normal_at) target += normal_lpdf(value[normal_at] | normal_location, normal_scale);
  if (n_student_t_at) target += student_t_lpdf(value[student_t_at] | student_t_df, student_t_location, student_t_scale);
  for (s in 1:n_cauchy_at) target += cauchy_lpdf(value[cauchy_at[s]] | cauchy_location[s], cauchy_scale[s]);
  for (s in 1:n_logistic_at) target += logistic_lpdf(value[logistic_at[s]] | logistic_location[s], logistic_scale[s]);
  for (s in 1:n_double_exponential_at) target += double_exponential_lpdf(value[double_exponential_at[s]] | double_exponential_location[s], double_exponential_scale[s]);
  for (s in 1:n_weibull_at) target += weibull_lpdf(value[weibull_at[s]] | weibull_shape[s], weibull_scale[s]);
  for (s in 1:n_lognormal_at) target += lognormal_lpdf(value[lognormal_at[s]] | lognormal_meanlog[s], lognormal_sdlog[s]);
  for (s in 1:n_gamma_at) target += gamma_lpdf(value[gamma_at[s]] | gamma_shape[s], gamma_rate[s]);
  for (s in 1:n_inv_gamma_at) target += inv_gamma_lpdf(value[inv_gamma_at[s]] | inv_gamma_shape[s], inv_gamma_scale[s]);
  for (s in 1:n_exponential_at) target += exponential_lpdf(value[exponential_at[s]] | exponential_rate[s]);
  for (s in 1:n_beta_at) target += beta_lpdf(value[beta_at[s]] | beta_a[s], beta_b[s]);
  for (s in 1:n_uniform_at) target += uniform_lpdf(value[uniform_at[s]] | uniform_lower[s], uniform_upper[s]);
  for (s in 1:n_stretched_beta_at) target += beta_lpdf((value[stretched_beta_at[s]] + 1) / 2 | stretched_beta_a[s], stretched_beta_b[s]) - log(2);
  for (s in 1:n_joint_lkj) {
    target += lkj_kernel(to_matrix(value[run(joint_at, joint_end, s)], joint_size[s], joint_size[s]), joint_lkj[s]);
  }

  for (g in 1:G) {
    int v = variables[g], n = weights_end[g + 1] - weights_end[g];
    int c = given_end[g + 1] - given_end[g], t = targets_end[g + 1] - targets_end[g];
    matrix[v, v] Paths = to_matrix(value[run(Paths_at, Paths_end, g)], v, v);
    matrix[v, v] Residual = to_matrix(value[run(Residual_at, Residual_end, g)], v, v);
    vector[v] intercepts = value[run(intercepts_at, intercepts_end, g)];
    vector[cuts_end[g + 1] - cuts_end[g]] cuts = value[run(cuts_at, cuts_end, g)];
    vector[scores_end[g + 1] - scores_end[g]] own_scores;
    if (rows(own_scores)) own_scores = scores[scores_end[g] + 1:scores_end[g + 1]];
    tuple(real, matrix[t, n], matrix[t, t]) part = given_continuous(
        Paths, Residual, intercepts, run(given, given_end, g), fixed[g], run(targets, targets_end, g),
        to_matrix(W[W_end[g] + 1:W_end[g + 1]], c, n), weights[weights_end[g] + 1:weights_end[g + 1]]);
    target += part.1;
    if (method[g] == 1) target += ordinal_table(
        part.2, part.3, cuts,
        run(point_item, point_item_end, g),
        run(point_mean, point_mean_end, g),
        run(point_cut, point_cut_end, g),
        run(corner_first, corner_first_end, g),
        run(corner_second, corner_second_end, g),
        run(corner_pair, corner_pair_end, g),
        run(cell_corners, cell_corners_end, g),
        run(pair_ends, pair_ends_end, g),
        counts[counts_end[g] + 1:counts_end[g + 1]],
        node[node_end[g] + 1:node_end[g + 1]],
        node_weight[node_weight_end[g] + 1:node_weight_end[g + 1]]);
    if (method[g] == 2) target += ordinal_quadrature(
        part.2, part.3, cuts,
        run(item_factor, item_factor_end, g),
        run(answer_item, answer_item_end, g),
        run(from_cut, from_cut_end, g),
        run(to_cut, to_cut_end, g),
        run(left, left_end, g),
        run(right, right_end, g),
        run(first, first_end, g),
        run(second, second_end, g),
        run(plane_ends, plane_ends_end, g),
        run(pattern_message, pattern_message_end, g),
        run(pattern_row, pattern_row_end, g),
        counts[counts_end[g] + 1:counts_end[g + 1]],
        run(nodes, nodes_end, g),
        z[z_end[g] + 1:z_end[g + 1]],
        steepest[steepest_end[g] + 1:steepest_end[g + 1]]);
    if (method[g] == 3) target += ordinal_factors(
        part.2, part.3, cuts,
        own_scores,
        run(from_cut, from_cut_end, g),
        run(to_cut, to_cut_end, g),
        side[side_end[g] + 1:side_end[g + 1]]);
    if (method[g] == 4) target += ordinal_responses(
        part.2, part.3, cuts,
        own_scores,
        run(from_cut, from_cut_end, g),
        run(to_cut, to_cut_end, g),
        side[side_end[g] + 1:side_end[g + 1]]);
    if (method[g] == 5) target += ordinal_stand_in(
        part.2, part.3, cuts,
        run(items, items_end, g),
        run(cut_item, cut_item_end, g),
        run(from_cut, from_cut_end, g),
        run(to_cut, to_cut_end, g),
        counts[counts_end[g] + 1:counts_end[g + 1]],
        steps[steps_end[g] + 1:steps_end[g + 1]],
        square_steps[square_steps_end[g] + 1:square_steps_end[g + 1]],
        lowest[lowest_end[g] + 1:lowest_end[g + 1]],
        sample[sample_end[g] + 1:sample_end[g + 1]]);
  }
}
