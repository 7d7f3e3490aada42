// SEM as a textbook would write it: a multivariate normal for every case, sampled cluster effects, and sampled
// factors under ordinal items. A block is a group or a level. The observed variables come first.
data {
  int<lower=1, upper=3> family;  // continuous, two-level, ordinal
  int N, P, V, blocks, rows, patterns, J, K, n_coefficient, n_sd, n_correlation;
  array[rows, 5] int cell;  // block, class (path, intercept, variance, covariance), row, column, parameter
  vector[rows] fixed;
  array[N] vector[P] y;  // with the cases in order of pattern
  array[patterns, 4] int pattern;  // block, first case, last case, variables
  array[patterns, P] int present;
  array[N] int cluster;
  int S, W;  // split and between-only variables
  array[J] vector[W] w;
  array[S + W] int between;
  array[N, P] int answer;  // 0 if missing
}
parameters {
  vector[n_coefficient] coefficient;
  vector<lower=0>[n_sd] scale;
  vector<lower=-1, upper=1>[n_correlation] correlation;
  array[J] vector[S] effect;
  array[family == 3 ? N : 0] vector[V - P] factors;
  array[family == 3 ? P : 0] ordered[K - 1] threshold;
}
model {
  array[blocks] matrix[V, V] A = rep_array(rep_matrix(0, V, V), blocks), Sigma = A;
  array[blocks] vector[V] mu = rep_array(zeros_vector(V), blocks);
  for (r in 1:rows) {
    int b = cell[r, 1], i = cell[r, 3], j = cell[r, 4], k = cell[r, 5];
    if (cell[r, 2] == 1) A[b, i, j] = k ? coefficient[k] : fixed[r];
    else if (cell[r, 2] == 2) mu[b, i] = k ? coefficient[k] : fixed[r];
    else if (cell[r, 2] == 3) Sigma[b, i, i] = k ? square(scale[k]) : fixed[r];
    else {
      Sigma[b, i, j] = k ? correlation[k] * sqrt(Sigma[b, i, i] * Sigma[b, j, j]) : fixed[r];
      Sigma[b, j, i] = Sigma[b, i, j];
    }
  }
  coefficient ~ normal(0, 10);
  scale ~ gamma(1, 0.5);
  if (family == 3) {
    factors ~ multi_normal(zeros_vector(V - P), Sigma[1, P + 1:, P + 1:]);
    for (p in 1:P) {
      row_vector[V - P] loadings = A[1, p, P + 1:];
      threshold[p] ~ normal(0, 5);
      for (n in 1:N) if (answer[n, p]) answer[n, p] ~ ordered_probit(loadings * factors[n], threshold[p]);
    }
  } else {
    array[N] vector[P] deviation;
    for (b in 1:blocks) {
      matrix[V, V] total = inverse(identity_matrix(V) - A[b]);
      mu[b] = total * mu[b];
      Sigma[b] = quad_form_sym(Sigma[b], total');
    }
    if (family == 2) {
      array[J] vector[S + W] upper_level;
      for (j in 1:J) upper_level[j] = append_row(effect[j], w[j]);
      upper_level ~ multi_normal(mu[2, between], Sigma[2, between, between]);
      for (n in 1:N) deviation[n] = y[n] - append_row(effect[cluster[n]], zeros_vector(P - S));
      deviation ~ multi_normal(mu[1, :P], Sigma[1, :P, :P]);
    } else {
      for (g in 1:patterns) {
        int b = pattern[g, 1];
        array[pattern[g, 4]] int at = present[g, :pattern[g, 4]];
        y[pattern[g, 2]:pattern[g, 3], at] ~ multi_normal(mu[b, at], Sigma[b, at, at]);
      }
    }
  }
}
