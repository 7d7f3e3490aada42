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
