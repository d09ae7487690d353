// Both series are non-centred. The bounds on the whole level become bounds on its first value.
data {
  int<lower=13> N;
  vector[N] y, x, w;
  real low, high;
}
transformed data {
  matrix[N, 2] X = append_col(x, w);
}
parameters {
  positive_ordered[3] percent;  // so that the default start is near the right scale
  real beta, lambda;
  vector[N - 1] steps;
  vector[N - 11] shocks;
  vector[11] first_months;
  real<lower=0, upper=1> place;
}
transformed parameters {
  vector[3] sigma = percent / 100;
}
model {
  vector[N] walk = append_row(0, sigma[2] * cumulative_sum(steps));
  real least = low - min(walk);
  real room = high - max(walk) - least;
  vector[N - 12] change = sigma[1] * (shocks[2:] - shocks[:(N - 12)]);
  vector[N] seasonal;
  seasonal[1:11] = first_months;
  seasonal[12] = sigma[1] * shocks[1] - sum(first_months);
  for (t in 13:N) {
    seasonal[t] = seasonal[t - 12] + change[t - 12];
  }
  sigma ~ student_t(4, 0, 1);
  steps ~ std_normal();
  shocks ~ std_normal();
  target += log(room);  // the Jacobian of the first level
  y ~ normal_id_glm(X, least + room * place + walk + seasonal, [beta, lambda]', sigma[3]);
}
