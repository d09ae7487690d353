data {
  int<lower=1> N;
  array[N] int<lower=0> sown, germinated;
  vector[N] x1, x2;
}
transformed data {
  matrix[N, 3] X = append_col(append_col(x1, x2), x1 .* x2);
}
parameters {
  real alpha0, alpha1, alpha2, alpha12;
  real<lower=0> precision;
  vector[N] z;
}
transformed parameters {
  real sigma = inv_sqrt(precision);
  vector[N] b = sigma * z;
}
model {
  [alpha0, alpha1, alpha2, alpha12] ~ normal(0, 1000);
  precision ~ gamma(0.001, 0.001);
  z ~ std_normal();
  germinated ~ binomial_logit_glm(sown, X, alpha0 + b, [alpha1, alpha2, alpha12]');
}
