// P(a < Z < b) for standard normal Z, or for the reverse order P(b < Z < a). Precise below zero.
vector between(vector a, vector b) {
  return abs(Phi(b) - Phi(a)) + 1e-300;
}
