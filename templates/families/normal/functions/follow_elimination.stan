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
