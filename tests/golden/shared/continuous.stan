// semsyntax's shared program for single-level continuous models. The matrices' patterns, the priors,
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

  // Columns with the same sums of squares and products as the N cases, under a row for the intercept.
  matrix pseudo_cases(int N, vector mean, matrix cov) {
    matrix[rows(cov) + 1, rows(cov) + 1] root = identity_matrix(rows(cov) + 1);
    root[2:] = append_col(mean, cholesky_decompose(cov));
    return sqrt(N) * root;
  }

  // The log density of N cases under normal(0, L L'), given pseudo-cases Z of their residuals.
  real normal_cases(matrix Z, matrix L, int N) {
    return -N * (sum(log(diagonal(L))) + 0.5 * rows(L) * log(2 * pi()))
           - 0.5 * dot_self(to_vector(mdivide_left_tri_low(L, Z)));
  }

  // The log density of N cases of  y = F f + e  with Var e = diag(theta), with the factors f integrated out.
  // [E R] are their pseudo-cases, and U f - V are the factors' whitened residuals, whose constant is left to
  // the caller. This is least squares for f: what counts is the sum of squares that f leaves.
  real integrate_factors(matrix E, data matrix R, matrix F, vector theta, matrix U, matrix V, int N) {
    int r = cols(F);
    real lp = -0.5 * N * sum(log(2 * pi() * theta));
    real squares = sum((rows_dot_self(E) + rows_dot_self(R)) ./ theta) + dot_self(to_vector(V));
    if (squares < 1e7 * N) {  // the Woodbury identity, whose subtraction then keeps nine digits
      matrix[r, rows(F)] G = diag_pre_multiply(inv(theta), F)';
      matrix[r, r] L = lower_cholesky(crossprod(U) + G * F);
      real explained = dot_self(to_vector(mdivide_left_tri_low(L, append_col(U' * V + G * E, G * R))));
      return lp - N * sum(log(diagonal(L))) - 0.5 * (squares - explained);
    }
    // A variance is near zero. Solve for one factor after another, and sum the squared residuals themselves.
    matrix[rows(F) + rows(U), r + cols(E) + cols(R)] A = append_row(
        diag_pre_multiply(inv_sqrt(theta), append_col(F, append_col(E, R))),
        append_col(append_col(U, V), rep_matrix(0, rows(U), cols(R))));
    for (j in 1:r) {
      real pivot = dot_self(A[:, j]);
      lp -= 0.5 * N * log(pivot);
      for (k in (j + 1):cols(A)) {
        real slope = dot_product(A[:, j], A[:, k]) / pivot;
        for (i in 1:rows(A)) A[i, k] -= slope * A[i, j];
      }
    }
    return lp - 0.5 * dot_self(to_vector(A[:, r + 1:]));
  }

  // The inverse of F F' + diag(theta).
  matrix woodbury_precision(matrix F, vector theta) {
    if (max(rows_dot_self(F) ./ theta) > 1e7) {  // the subtraction below would lose too many digits
      matrix[rows(F), rows(F)] Sigma = add_diag(tcrossprod(F), theta);
      return chol2inv(lower_cholesky(Sigma));
    }
    matrix[cols(F), rows(F)] G = diag_pre_multiply(inv(theta), F)';
    matrix[cols(F), cols(F)] Q = identity_matrix(cols(F)) + G * F;
    matrix[cols(F), cols(F)] L = lower_cholesky(Q);
    matrix[cols(F), rows(F)] H = mdivide_left_tri_low(L, G);
    return add_diag(H' * (-H), inv(theta));
  }

  // What integrating out the missing values adds to the log density of cases that were filled in with any
  // numbers. K is the precision of y, and Mean x its mean. Each row of `patterns` has a number of cases, the
  // number of pseudo-cases that stand for them in `incomplete`, how many members of y they lack, and which.
  real integrate_missing(matrix K, matrix Mean, data matrix incomplete, array[,] int patterns) {
    matrix[rows(K), cols(Mean) + rows(K)] pull = append_col(-(K * Mean), K);  // takes a case to K (y - Mean x)
    real lp = 0;
    int done = 0;
    for (pattern in patterns) {
      int n = pattern[2], k = pattern[3];
      array[k] int lacks = pattern[4:3 + k];
      matrix[k, k] A = K[lacks, lacks];
      matrix[k, cols(pull)] pull_missing = pull[lacks];
      matrix[k, n] Z = pull_missing * incomplete[:, done + 1:done + n];
      matrix[k, k] L = lower_cholesky(A);
      lp += 0.5 * dot_self(to_vector(mdivide_left_tri_low(L, Z)))
            - pattern[1] * (sum(log(diagonal(L))) - 0.5 * k * log(2 * pi()));
      done += n;
    }
    return lp;
  }

  // The same term as integrate_missing, for patterns that lack few values, by one list of scalar steps.
  // families/normal/stan/elimination.py describes the list, which begins after steps[start].
  real follow_elimination(matrix K, matrix Mean, data matrix lacking, array[] int steps, int start) {
    int p = rows(K), at = start + 4, n = 1 + p * p, column = steps[start + 1];
    matrix[p, cols(Mean) + p] pull = append_col(-(K * Mean), K);
    vector[steps[start + 2]] entry;
    real lp = 0;
    entry[1] = 0;
    for (j in 1:p) {
      int count = steps[at + j];
      for (i in 1:p) entry[1 + (j - 1) * p + i] = K[i, j];
      if (count) {
        matrix[1, cols(pull)] pull_missing = pull[{j}];
        matrix[1, count] Z = pull_missing * lacking[:cols(pull), column + 1:column + count];
        for (i in 1:count) entry[n + i] = Z[1, i];
      }
      n += count;
      column += count;
    }
    at += p;
    for (i in (n + 1):rows(entry)) {
      int a = steps[at + 1], b = steps[at + 2], c = steps[at + 3];
      entry[i] = c ? fma(entry[a], entry[b], entry[c]) : -entry[a] / entry[b];
      at += 3;
    }
    for (i in 1:steps[start + 3]) {
      real pivot = entry[steps[at + 1]];
      lp += fma(-steps[at + 3], log(pivot), entry[steps[at + 2]] / pivot);
      at += 3;
    }
    return 0.5 * (lp + steps[start + 4] * log(2 * pi()));
  }

  // The log density of N cases. The columns of X (the intercept and the covariates), W (any observed members
  // of eta) and Y (the outcomes) are pseudo-cases; R is the part of the outcomes that X and W do not predict.
  real log_likelihood(
      data matrix X, data matrix W, data matrix Y, data matrix R, int N,
      matrix Lambda, matrix B, matrix Nu, matrix Alpha, matrix Psi_root,
      matrix Theta, vector psi, vector theta, array[] int varying, array[] int latent,
      array[] int observed, data matrix incomplete, array[,] int patterns, data matrix lacking, array[] int steps,
      int steps_start, int reduced_form, int woodbury_form, int covariance_form, int precision_form,
      int has_b, int triangular, int has_loops, int has_alpha, int has_psi_blocks,
      int has_theta_blocks, int has_observed_eta, int has_outcomes, int has_no_outcomes, int has_alpha_alone,
      int has_zeros, int has_missing) {
    int m = rows(psi), c = rows(X), h = cols(X), p = rows(Y);
    real lp = 0;
    if (reduced_form) {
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
      matrix[p, c] E = Y - Mean * X;
      matrix[p * has_missing, p] K;  // the precision of y
      if (woodbury_form) {
        matrix[r, r] U = identity_matrix(r);
        matrix[r, c] V = rep_matrix(0, r, c);
        lp += integrate_factors(E, R, F, theta, U, V, N);
        if (has_missing) {
          K = woodbury_precision(F, theta);
        }
      }
      if (covariance_form) {
        matrix[p, p] Sigma = has_theta_blocks ? tcrossprod(F) + Theta : add_diag(tcrossprod(F), theta);
        matrix[p, p] L = lower_cholesky(Sigma);
        lp += normal_cases(append_col(E, R), L, N);
        if (has_missing) {
          K = chol2inv(L);
        }
      }
      if (has_missing) {
        if (size(patterns)) lp += integrate_missing(K, Mean, incomplete, patterns);
        lp += follow_elimination(K, Mean, lacking, steps, steps_start);
      }
    }
    if (precision_form) {
      // Precision form: the whitened residuals of eta are U eta - V.
      matrix[m, m] I_minus_B = has_b ? identity_matrix(m) - B : identity_matrix(m);
      matrix[m, h] V = has_alpha ? Alpha * X : rep_matrix(0, m, h);
      if (has_observed_eta) {
        V -= I_minus_B[:, observed] * W;
      }
      V = has_psi_blocks ? mdivide_left_tri_low(Psi_root, V) : diag_pre_multiply(inv_sqrt(psi), V);
      real log_det_Psi = has_psi_blocks ? 2 * sum(log(diagonal(Psi_root))) : sum(log(psi));
      lp += -0.5 * N * (log_det_Psi + (h - c) * log(2 * pi()));
      if (has_no_outcomes) {
        lp += -0.5 * dot_self(to_vector(V));
      }
      if (has_loops) {
        lp += N * log_abs_determinant(I_minus_B);
      }
      if (has_outcomes) {
        int k = size(latent);
        matrix[m, k] U = I_minus_B[:, latent];
        U = has_psi_blocks ? mdivide_left_tri_low(Psi_root, U) : diag_pre_multiply(inv_sqrt(psi), U);
        matrix[p, h] E = Y - Nu * X;
        if (has_observed_eta) {
          E -= Lambda[:, observed] * W;
        }
        matrix[p, k] F = Lambda[:, latent];
        lp += integrate_factors(E, R, F, theta, U, V, N);
      }
    }
    return lp;
  }

  // One run of a ragged array.
  array[] int run(array[] int all, array[] int end, int s) {
    return end[s] < end[s + 1] ? all[end[s] + 1:end[s + 1]] : rep_array(0, 0);
  }
}
data {
  int<lower=1> K;  // parameters

  int<lower=0> G;  // blocks
  int<lower=1> V;  // the most observed variables in any of them, to which these arrays are padded
  array[G] vector[V] sample_mean;
  array[G] matrix[V, V] sample_cov;
  int<lower=0> n_small;
  array[G] int N, m_of, p_of, c_of, h_of;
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
  int<lower=0> n_patterns_end;
  array[n_patterns_end] int patterns_end;
  int<lower=0> n_incomplete_end;
  array[n_incomplete_end] int incomplete_end;
  int<lower=0> n_cell_column;
  array[n_cell_column] int cell_column;
  int<lower=0> n_steps;
  array[n_steps] int steps;
  int<lower=0> n_steps_end;
  array[n_steps_end] int steps_end;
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
  // Each has a spare row or column, so that an empty slice is in range.
  matrix[V + 1, incomplete_end[G + 1] + 1] incomplete;
  matrix[V + 1, n_small + 1] small;  // the pseudo-cases of the patterns that `steps` deals with
  array[patterns_end[G + 1] + 1, V + 3] int patterns;
}
transformed data {
  matrix[V + 1, n_cell_column] lacking = small[:, cell_column];
  array[G] matrix[V + 2, V + 2] root;
  for (g in 1:G) {
    root[g, :V + 1, :V + 1] = pseudo_cases(N[g], sample_mean[g], sample_cov[g]);
  }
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

  for (g in 1:G) {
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
    target += log_likelihood(
        root[g, :c, :h], root[g, c + 1:h, :h], root[g, h + 1:h + p, :h], root[g, h + 1:h + p, h + 1:h + p],
        N[g], Lambda, B, Nu,
        Alpha, Psi_root, Theta, psi,
        theta, run(varying, varying_end, g), run(latent, latent_end, g), run(observed, observed_end, g),
        incomplete[:h + p, incomplete_end[g] + 1:incomplete_end[g + 1]], patterns[patterns_end[g] + 1:patterns_end[g + 1]], lacking, steps,
        steps_end[g], reduced_form[g], woodbury_form[g], covariance_form[g],
        precision_form[g], has_b[g], triangular[g], has_loops[g],
        has_alpha[g], has_psi_blocks[g], has_theta_blocks[g], has_observed_eta[g],
        has_outcomes[g], has_no_outcomes[g], has_alpha_alone[g], has_zeros[g],
        has_missing[g]);
  }
}
