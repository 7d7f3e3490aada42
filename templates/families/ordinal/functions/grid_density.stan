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
