// The log density of each case's continuous values y and answers, when those values and then the latent
// responses are multi_normal_cholesky(Mean[i], L). Each variable is normal given the earlier ones. An answer
// counts by the probability of its interval, and the next standard normal z then places its response in
// that interval (Geweke, Hajivassiliou and Keane). A z also stands for each value of y that is NaN.
vector multi_normal_answers(matrix y, array[,] int below, array[,] int above, vector cuts, matrix Mean,
                            matrix L, vector z) {
  vector[rows(Mean)] log_lik = zeros_vector(rows(Mean));
  int k = 0;  // how many of z are used
  for (i in 1:rows(Mean)) {
    vector[rows(L)] e = zeros_vector(rows(L));  // the case's residuals, made independent and standard
    for (j in 1:rows(L)) {
      real centre = Mean[i, j] + L[j] * e;
      if (j > cols(y)) {
        real from = (cuts[below[i, j - cols(y)]] - centre) / L[j, j];
        real to = (cuts[above[i, j - cols(y)]] - centre) / L[j, j];
        int side = from > 0 ? -1 : 1;  // Phi is precise below zero, so an upper interval is mirrored
        real start = Phi(side == 1 ? from : -to);
        real probability = Phi(side == 1 ? to : -from) - start;
        log_lik[i] += log(probability);
        if (j < rows(L)) {
          k += 1;
          e[j] = side * inv_Phi(start + probability * Phi(side * z[k]));
        }
      } else if (is_nan(y[i, j])) {
        k += 1;
        e[j] = z[k];
      } else {
        log_lik[i] += normal_lpdf(y[i, j] | centre, L[j, j]);
        e[j] = (y[i, j] - centre) / L[j, j];
      }
    }
  }
  return log_lik;
}
