data {
  int<lower=1> N, J;
  array[N] int<lower=1, upper=J> county;
  vector[N] storey, log_radon;
}
parameters {
  real<lower=0> sigma_y, sigma_alpha, sigma_beta;
  real mu_alpha, mu_beta;
  vector[J] z_alpha, z_beta;
}
transformed parameters {
  vector[J] alpha = mu_alpha + sigma_alpha * z_alpha;
  vector[J] beta = mu_beta + sigma_beta * z_beta;
}
model {
  [sigma_y, sigma_alpha, sigma_beta] ~ std_normal();
  [mu_alpha, mu_beta] ~ normal(0, 10);
  z_alpha ~ std_normal();
  z_beta ~ std_normal();
  log_radon ~ normal(fma(storey, beta[county], alpha[county]), sigma_y);
}
