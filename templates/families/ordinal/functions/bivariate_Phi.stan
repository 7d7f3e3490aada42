// P(X < h, Y < k) for standard normal X and Y with correlation rho, by Owen's T. No h or k may be exactly 0.
vector bivariate_Phi(vector h, vector k, vector Phi_h, vector Phi_k, real rho) {
  real root = sqrt(fmax(1 - square(rho), 1e-12));
  vector[rows(h)] ratio = k ./ h;
  vector[rows(h)] half_if_apart;
  for (i in 1:rows(h)) half_if_apart[i] = ratio[i] < 0 ? 0.5 : 0;
  return 0.5 * (Phi_h + Phi_k) - half_if_apart
         - owens_t(h, (ratio - rho) / root) - owens_t(k, (inv(ratio) - rho) / root);
}
