// `correlated` of reference/families.py, with the effects made from standard normals.
data {
  int N, K, J;
  matrix[N, K] x;
  array[N] int group;
  vector[N] y;
}
parameters {
  row_vector[K] mean;
  vector<lower=0>[K] sd;
  cholesky_factor_corr[K] L;
  matrix[J, K] z;
  real<lower=0> noise;
}
model {
  matrix[J, K] effects = rep_matrix(mean, J) + z * diag_pre_multiply(sd, L)';
  mean ~ normal(0, 2);
  sd ~ std_normal();
  L ~ lkj_corr_cholesky(2);
  to_vector(z) ~ std_normal();
  noise ~ std_normal();
  y ~ normal(rows_dot_product(effects[group], x), noise);
}
generated quantities {
  matrix[K, K] corr = multiply_lower_tri_self_transpose(L);
}
