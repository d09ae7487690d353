// When a - b is fixed, expit(a) - expit(b) is a constant times expit(a) * expit(-b). So each grade
// is one or two answers to "is it above this cut?".
data {
  int<lower=1> C, I, K;
  array[C, I] int<lower=-1> grade;  // -1 if missing
  matrix[I, K] cuts;
  vector[I] delta;
  array[I] int<lower=2> grades;
}
transformed data {
  array[2 * C * I] int child, above;
  vector[2 * C * I] slope, shift;
  int N = 0;
  for (c in 1:C) {
    for (i in 1:I) {
      for (k in max(grade[c, i] - 1, 1):min(grade[c, i], grades[i] - 1)) {
        N += 1;
        child[N] = c;
        above[N] = k < grade[c, i];
        slope[N] = delta[i];
        shift[N] = -delta[i] * cuts[i, k];
      }
    }
  }
}
parameters {
  vector[C] theta;
}
model {
  theta ~ normal(0, 36);
  above[:N] ~ bernoulli_logit(fma(slope[:N], theta[child[:N]], shift[:N]));
}
