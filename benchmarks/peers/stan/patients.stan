// Centred, since each patient's data fix their own parameters.
functions {
  vector slope(real t, vector y, real absorption, real capacity, real half) {
    real absorbed = absorption * y[1];
    return [-absorbed, absorbed - capacity * y[2] / (half + y[2])]';
  }
}
data {
  int<lower=1> T;
  int<lower=1> P;
  array[T] real times;
  vector[P] doses;
  array[P] vector[T] levels;
}
parameters {
  vector[2] mu;
  vector<lower=0>[2] tau;
  real<lower=0> half;
  real<lower=0> sigma;
  vector[P] log_absorption;
  vector[P] log_capacity;
}
model {
  mu ~ normal(0, 1);
  tau ~ normal(0, 0.5);
  half ~ lognormal(1, 0.5);
  sigma ~ normal(0, 0.5);
  log_absorption ~ normal(mu[1], tau[1]);
  log_capacity ~ normal(mu[2], tau[2]);
  for (p in 1:P) {
    array[T] vector[2] y = ode_rk45_tol(slope, [doses[p], 0]', 0, times, 1e-6, 1e-8, 10000,
                                        exp(log_absorption[p]), exp(log_capacity[p]), half);
    levels[p] ~ normal(y[:, 2], sigma);
  }
}
