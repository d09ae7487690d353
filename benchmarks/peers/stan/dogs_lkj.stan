data {
  int<lower=1> J, T;
  matrix[J, T] shocks, avoids;
  array[J, T] int<lower=0, upper=1> y;
}
transformed data {
  // The log probability of a shock is linear in log a and log b, so shocks need only their totals.
  matrix[J, T] shocked = to_matrix(y);
  vector[J] of_a = rows_dot_product(shocked, shocks);
  vector[J] of_b = rows_dot_product(shocked, avoids);
  int N = J * T - sum(to_array_1d(y));
  array[N] int dog;
  vector[N] past_shocks, past_avoids;
  int n = 0;
  for (j in 1:J) {
    for (t in 1:T) {
      if (!y[j, t]) {
        n += 1;
        dog[n] = j;
        past_shocks[n] = shocks[j, t];
        past_avoids[n] = avoids[j, t];
      }
    }
  }
}
parameters {
  row_vector[2] mu_logit_ab;
  vector<lower=0>[2] sigma_logit_ab;
  cholesky_factor_corr[2] L;
  matrix[J, 2] z;
}
transformed parameters {
  vector[J] a, b;
  {
    matrix[J, 2] effects = z * diag_pre_multiply(sigma_logit_ab, L);
    a = inv_logit(mu_logit_ab[1] + effects[:, 1]);
    b = inv_logit(mu_logit_ab[2] + effects[:, 2]);
  }
}
model {
  vector[J] log_a = log(a);
  vector[J] log_b = log(b);
  mu_logit_ab ~ logistic(0, 1);
  sigma_logit_ab ~ std_normal();
  L ~ lkj_corr_cholesky(2);
  to_vector(z) ~ std_normal();
  target += dot_product(of_a, log_a) + dot_product(of_b, log_b);
  target += log1m_exp(past_shocks .* log_a[dog] + past_avoids .* log_b[dog]);
}
generated quantities {
  real rho = L[2, 1];
}
