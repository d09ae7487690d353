functions {
  vector slope(real t, vector y, vector k) {
    real slow = k[1] * y[1] - k[3] * y[2] * y[3];
    real fast = k[2] * square(y[2]);
    return [-slow, slow - fast, fast]';
  }
}
data {
  int<lower=1> T;
  array[T] real times;
  array[T] vector[3] measured;
}
transformed data {
  vector[3] usual = [0.1, 1e7, 1e4]';
}
parameters {
  vector<offset=log(usual)>[3] log_k;
  real<lower=0> sigma;
}
transformed parameters {
  vector[3] k = exp(log_k);
}
model {
  array[T] vector[3] y = ode_bdf_tol(slope, [1, 0, 0]', 0, times, 1e-6, 1e-10, 10000, k);
  log_k ~ normal(log(usual), 1);
  sigma ~ normal(0, 0.5);
  for (i in 1:3) {
    measured[:, i] ~ lognormal(log(y[:, i]), sigma);
  }
}
