// The log density of N cases under normal(0, L L'), given pseudo-cases Z of their residuals.
real normal_cases(matrix Z, matrix L, int N) {
  return -N * (sum(log(diagonal(L))) + 0.5 * rows(L) * log(2 * pi()))
         - 0.5 * dot_self(to_vector(mdivide_left_tri_low(L, Z)));
}
