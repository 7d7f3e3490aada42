// semsyntax's shared program for two-level models. The matrices' patterns, the priors,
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

  // Gauss-Jordan elimination on [A B]: a diagonal matrix D with the determinant of A but for its sign, beside
  // D A^-1 B. Stan's own solver and determinant are slow to compile.
  matrix eliminated(matrix A, matrix B) {
    matrix[rows(A), cols(A) + cols(B)] M = append_col(A, B);
    for (k in 1:rows(M)) {
      int pivot = k;
      for (i in (k + 1):rows(M)) if (abs(M[i, k]) > abs(M[pivot, k])) pivot = i;
      for (j in k:cols(M)) {
        real other = M[pivot, j];
        M[pivot, j] = M[k, j];
        M[k, j] = other;
      }
      for (i in 1:rows(M)) {
        if (i != k && M[i, k] != 0) {
          real factor = -M[i, k] / M[k, k];
          for (j in (k + 1):cols(M)) M[i, j] = fma(factor, M[k, j], M[i, j]);
        }
      }
    }
    return M;
  }

  matrix solved(matrix A, matrix B) {
    matrix[rows(A), cols(A) + cols(B)] M = eliminated(A, B);
    matrix[rows(B), cols(B)] X;
    for (j in 1:cols(B)) for (i in 1:rows(B)) X[i, j] = M[i, cols(A) + j] / M[i, i];
    return X;
  }

  real log_abs_determinant(matrix A) {
    matrix[rows(A), 2 * cols(A)] M = eliminated(A, A);
    real total = 0;
    for (i in 1:rows(A)) total += log(abs(M[i, i]));
    return total;
  }

  // The log density of N cases under normal(0, L L'), given pseudo-cases Z of their residuals.
  real normal_cases(matrix Z, matrix L, int N) {
    return -N * (sum(log(diagonal(L))) + 0.5 * rows(L) * log(2 * pi()))
           - 0.5 * dot_self(to_vector(mdivide_left_tri_low(L, Z)));
  }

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

  // One level's slopes of y on x, and the covariance matrix of y given x.
  tuple(matrix, matrix) implied_moments(
      matrix Lambda, matrix B, matrix Nu, matrix Alpha, matrix Psi_root,
      matrix Theta, vector psi, vector theta, array[] int varying, int reduced_form,
      int woodbury_form, int covariance_form, int precision_form, int has_b, int triangular,
      int has_loops, int has_alpha, int has_psi_blocks, int has_theta_blocks, int has_observed_eta,
      int has_outcomes, int has_no_outcomes, int has_alpha_alone, int has_zeros, int has_missing) {
    int m = rows(psi), p = rows(Nu), c = cols(Nu);
    // Reduced form: y = Mean x + F f + e, with independent standard normal f.
    int r = size(varying);
    matrix[m, r] shocks = has_psi_blocks ? Psi_root[:, varying] : diag_matrix(sqrt(psi))[:, varying];
    matrix[p, c] Mean = Nu;
    if (has_b) {
      matrix[m, m] I_minus_B = identity_matrix(m) - B;
      shocks = triangular ? mdivide_left_tri_low(I_minus_B, shocks) : solved(I_minus_B, shocks);
      if (has_alpha) {
        Mean += Lambda * (triangular ? mdivide_left_tri_low(I_minus_B, Alpha) : solved(I_minus_B, Alpha));
      }
    }
    if (has_alpha_alone) {
      Mean += Lambda * Alpha;
    }
    matrix[p, r] F = Lambda * shocks;
    return (Mean, symmetrize_from_lower_tri(has_theta_blocks ? tcrossprod(F) + Theta : add_diag(tcrossprod(F), theta)));
  }

  // One run of a ragged array, as rows of this width.
  array[,] int table(array[] int all, array[] int end, int s, int width) {
    array[(end[s + 1] - end[s]) %/% width, width] int result;
    for (i in 1:size(result)) result[i] = segment(all, end[s] + (i - 1) * width + 1, width);
    return result;
  }

  // One run of a ragged array.
  array[] int run(array[] int all, array[] int end, int s) {
    return end[s] < end[s + 1] ? all[end[s] + 1:end[s + 1]] : rep_array(0, 0);
  }
}
data {
  int<lower=1> K;  // parameters

  int<lower=0> G;  // blocks, of which each group has one within_block and one between_block
  array[G] int m_of, p_of, c_of, h_of;
  array[G] int<lower=0, upper=1> reduced_form, woodbury_form, covariance_form, precision_form, has_b;
  array[G] int<lower=0, upper=1> triangular, has_loops, has_alpha, has_psi_blocks, has_theta_blocks;
  array[G] int<lower=0, upper=1> has_observed_eta, has_outcomes, has_no_outcomes, has_alpha_alone, has_zeros;
  array[G] int<lower=0, upper=1> has_missing;

  // Arrays named *_at index `value`: the K parameters, then `known`, then the result of each operation.
  // Arrays named *_end give the last position of each run in a ragged array, after a first 0.
  int<lower=0> n_varying;
  array[n_varying] int varying;
  int<lower=0> n_varying_end;
  array[n_varying_end] int varying_end;
  int<lower=0> n_latent;
  array[n_latent] int latent;
  int<lower=0> n_latent_end;
  array[n_latent_end] int latent_end;
  int<lower=0> n_observed;
  array[n_observed] int observed;
  int<lower=0> n_observed_end;
  array[n_observed_end] int observed_end;
  int<lower=0> n_psi_set;
  array[n_psi_set] int psi_set;
  int<lower=0> n_psi_set_end;
  array[n_psi_set_end] int psi_set_end;
  int<lower=0> n_Lambda_at;
  array[n_Lambda_at] int Lambda_at;
  int<lower=0> n_Lambda_end;
  array[n_Lambda_end] int Lambda_end;
  int<lower=0> n_B_at;
  array[n_B_at] int B_at;
  int<lower=0> n_B_end;
  array[n_B_end] int B_end;
  int<lower=0> n_Nu_at;
  array[n_Nu_at] int Nu_at;
  int<lower=0> n_Nu_end;
  array[n_Nu_end] int Nu_end;
  int<lower=0> n_Alpha_at;
  array[n_Alpha_at] int Alpha_at;
  int<lower=0> n_Alpha_end;
  array[n_Alpha_end] int Alpha_end;
  int<lower=0> n_Psi_at;
  array[n_Psi_at] int Psi_at;
  int<lower=0> n_Psi_end;
  array[n_Psi_end] int Psi_end;
  int<lower=0> n_Theta_at;
  array[n_Theta_at] int Theta_at;
  int<lower=0> n_Theta_end;
  array[n_Theta_end] int Theta_end;
  int<lower=0> n_psi_at;
  array[n_psi_at] int psi_at;
  int<lower=0> n_psi_end;
  array[n_psi_end] int psi_end;
  int<lower=0> n_theta_at;
  array[n_theta_at] int theta_at;
  int<lower=0> n_theta_end;
  array[n_theta_end] int theta_end;
  int<lower=0> n_psi_sets_end;
  array[n_psi_sets_end] int psi_sets_end;
  int<lower=0> n_within_block;
  array[n_within_block] int within_block;
  int<lower=0> n_between_block;
  array[n_between_block] int between_block;
  int<lower=0> n_split_w;
  array[n_split_w] int split_w;
  int<lower=0> n_split_b;
  array[n_split_b] int split_b;
  int<lower=0> n_owner;
  array[n_owner] int owner;
  int<lower=0> n_patterns;
  array[n_patterns] int patterns;
  int<lower=0> n_profiles;
  array[n_profiles] int profiles;
  int<lower=0> n_types;
  array[n_types] int types;
  int<lower=0> n_cells;
  array[n_cells] int cells;
  int<lower=0> n_split_w_end;
  array[n_split_w_end] int split_w_end;
  int<lower=0> n_split_b_end;
  array[n_split_b_end] int split_b_end;
  int<lower=0> n_cases_end;
  array[n_cases_end] int cases_end;
  int<lower=0> n_clusters_end;
  array[n_clusters_end] int clusters_end;
  int<lower=0> n_weight_end;
  array[n_weight_end] int weight_end;
  int<lower=0> n_owner_end;
  array[n_owner_end] int owner_end;
  int<lower=0> n_patterns_end;
  array[n_patterns_end] int patterns_end;
  int<lower=0> n_profiles_end;
  array[n_profiles_end] int profiles_end;
  int<lower=0> n_types_end;
  array[n_types_end] int types_end;
  int<lower=0> n_cells_end;
  array[n_cells_end] int cells_end;
  int<lower=0> n_cell_size_end;
  array[n_cell_size_end] int cell_size_end;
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
  int<lower=0> n_cases;
  vector[n_cases] cases;
  int<lower=0> n_clusters;
  vector[n_clusters] clusters;
  int<lower=0> n_weight;
  vector[n_weight] weight;
  int<lower=0> n_cell_size;
  vector[n_cell_size] cell_size;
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
}
model {
  // The free coordinates are centre + root white, for a sparse root that makes the posterior nearly round.
  vector[K] sampled;
  if (is_dense) sampled = centre + dense_root * white;
  else for (k in 1:K) {
    int from = root_end[k] + 1, to = root_end[k + 1];
    sampled[k] = centre[k] + dot_product(root_entry[from:to], white[root_column[from:to]]);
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

  for (group in 1:n_within_block) {
    int g_w = within_block[group], g_b = between_block[group];
    int p_w = p_of[g_w], c_w = c_of[g_w], p_b = p_of[g_b], c_b = c_of[g_b];
    tuple(matrix[p_w, c_w], matrix[p_w, p_w]) within;
    tuple(matrix[p_b, c_b], matrix[p_b, p_b]) between;
    for (g in {g_w, g_b}) {
      int m = m_of[g], p = p_of[g], c = c_of[g], h = h_of[g];
      vector[p] theta = value[run(theta_at, theta_end, g)];
      vector[m] psi = value[run(psi_at, psi_end, g)];
      matrix[p, m] Lambda = to_matrix(value[run(Lambda_at, Lambda_end, g)], p, m);
      matrix[p, c] Nu = to_matrix(value[run(Nu_at, Nu_end, g)], p, c);
      matrix[m * has_b[g], m] B = to_matrix(value[run(B_at, B_end, g)], m * has_b[g], m);
      matrix[m * has_alpha[g], c] Alpha = to_matrix(value[run(Alpha_at, Alpha_end, g)], m * has_alpha[g], c);
      matrix[m * has_psi_blocks[g], m] Psi = to_matrix(value[run(Psi_at, Psi_end, g)], m * has_psi_blocks[g], m);
      matrix[p * has_theta_blocks[g], p] Theta = to_matrix(value[run(Theta_at, Theta_end, g)], p * has_theta_blocks[g], p);
      matrix[rows(Psi), m] Psi_root;
      if (has_psi_blocks[g]) {
        Psi_root = diag_matrix(sqrt(psi));
        for (s in (psi_sets_end[g] + 1):psi_sets_end[g + 1]) {
          array[psi_set_end[s + 1] - psi_set_end[s]] int set = run(psi_set, psi_set_end, s);
          Psi_root[set, set] = lower_cholesky(Psi[set, set]);
        }
      }
      tuple(matrix[p, c], matrix[p, p]) level = implied_moments(
          Lambda, B, Nu, Alpha,
          Psi_root, Theta, psi, theta,
          run(varying, varying_end, g), reduced_form[g], woodbury_form[g], covariance_form[g],
          precision_form[g], has_b[g], triangular[g], has_loops[g],
          has_alpha[g], has_psi_blocks[g], has_theta_blocks[g], has_observed_eta[g],
          has_outcomes[g], has_no_outcomes[g], has_alpha_alone[g], has_zeros[g],
          has_missing[g]);
      if (g == g_w) within = level;
      else between = level;
    }
    target += two_levels(
        within.1, within.2, between.1, between.2,
        run(split_w, split_w_end, group), run(split_b, split_b_end, group),
        to_matrix(cases[cases_end[group] + 1:cases_end[group + 1]], owner_end[group + 1] - owner_end[group], c_w + p_w)',
        to_matrix(clusters[clusters_end[group] + 1:clusters_end[group + 1]],
                  (clusters_end[group + 1] - clusters_end[group]) %/% (c_b + p_b), c_b + p_b)',
        weight[weight_end[group] + 1:weight_end[group + 1]], run(owner, owner_end, group),
        table(patterns, patterns_end, group, 3 + p_w), table(profiles, profiles_end, group, 3 + p_b),
        table(types, types_end, group, 4), run(cells, cells_end, group),
        cell_size[cell_size_end[group] + 1:cell_size_end[group + 1]]);
  }
}
