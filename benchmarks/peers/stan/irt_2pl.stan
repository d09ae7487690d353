data {
  int<lower=1> I, J;
  array[I, J] int<lower=0, upper=1> y;
}
parameters {
  real<lower=0> sigma_theta, sigma_a, sigma_b;
  real mu_b;
  vector[J] z_theta;
  vector[I] z_a, b;
}
transformed parameters {
  vector[J] theta = sigma_theta * z_theta;
  vector[I] a = exp(sigma_a * z_a);
}
model {
  matrix[J, 1] ability = to_matrix(theta);
  [sigma_theta, sigma_a, sigma_b] ~ cauchy(0, 2);
  mu_b ~ normal(0, 5);
  z_theta ~ std_normal();
  z_a ~ std_normal();
  b ~ normal(mu_b, sigma_b);
  for (i in 1:I) {
    y[i] ~ bernoulli_logit_glm(ability, -a[i] * b[i], a[i:i]);
  }
}
