functions {
  vector slope(real t, vector z, vector theta) {
    return [(theta[1] - theta[2] * z[2]) * z[1], (theta[4] * z[1] - theta[3]) * z[2]]';
  }
}
data {
  int<lower=1> T;
  array[T] real times;
  vector[2] first;
  array[T] vector[2] pelts;
}
parameters {
  vector<lower=0>[4] theta;
  vector<lower=0>[2] z_init;
  vector<lower=0>[2] sigma;
}
model {
  array[T] vector[2] z = ode_rk45_tol(slope, z_init, 0, times, 1e-5, 1e-3, 500, theta);
  theta ~ normal([1, 0.05, 1, 0.05], [0.5, 0.05, 0.5, 0.05]);
  z_init ~ lognormal(log(10), 1);
  sigma ~ lognormal(-1, 1);
  first ~ lognormal(log(z_init), sigma);
  for (k in 1:2) {
    pelts[:, k] ~ lognormal(log(z[:, k]), sigma[k]);
  }
}
