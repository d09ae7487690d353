// Whether each unseen animal exists is summed out, and drawn afterwards.
data {
  int<lower=1> seen, unseen, T;
  array[seen] int<lower=1, upper=T> captures;
}
parameters {
  real<lower=0, upper=1> omega, mean_p;
  real<lower=0, upper=5> sigma;
  vector[seen] z_seen;
  vector[unseen] z_unseen;
}
model {
  vector[unseen] missed = exp(-T * log1p_exp(logit(mean_p) + sigma * z_unseen));
  z_seen ~ std_normal();
  z_unseen ~ std_normal();
  captures ~ binomial_logit(T, logit(mean_p) + sigma * z_seen);
  target += seen * log(omega) + sum(log(omega * missed + (1 - omega)));
}
generated quantities {
  int N;
  {
    vector[unseen] hidden = omega * exp(-T * log1p_exp(logit(mean_p) + sigma * z_unseen));
    N = seen + sum(bernoulli_rng(hidden ./ (hidden + (1 - omega))));
  }
}
