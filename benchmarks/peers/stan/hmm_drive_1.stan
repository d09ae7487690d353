// The states are summed out.
data {
  int<lower=1> N;
  row_vector[N] u, v;
  array[2] vector[2] alpha;
  real<lower=0> tau, rho;
}
parameters {
  simplex[2] theta1, theta2;
  ordered[2] phi, lambda;
}
model {
  matrix[2, N] emission;
  for (k in 1:2) {
    emission[k] = -0.5 / square(tau) * square(u - phi[k]) - 0.5 / square(rho) * square(v - lambda[k]);
  }
  theta1 ~ dirichlet(alpha[1]);
  theta2 ~ dirichlet(alpha[2]);
  phi ~ normal([0, 3], 1);
  lambda ~ normal([0, 3], 1);
  target += hmm_marginal(emission, [theta1', theta2'], [0.5, 0.5]');
}
