// What a campaign added to sales: a dynamic linear model with its states integrated out.
//
//   sales[t] = level[t] + sum over campaigns of added[t] + regressors[t] * coefficients + noise
//   added[t] = carry * added[t-1] + (1 - carry) * exposure[t] * (walk[t] + burst[t])
//
// The level and the walk are random walks. The burst starts afresh with each flight, and decays.
// NUTS does not converge on hundreds of states, so a Kalman filter sums over them and NUTS sees
// only a few scales. The states are drawn afterwards, in kalman.py.
data {
  int<lower=1> T;                          // periods
  int<lower=1> C;                          // campaigns
  int<lower=1> K;                          // static regressors: drift, cycles, holidays, controls
  vector[T] sales;                         // standardised
  array[T] int<lower=0, upper=1> observed;
  vector<lower=0>[T] spread;               // how the variance changes over time
  array[T, C] real<lower=0> exposure;
  matrix[T, K] regressors;

  // State 1 is the level. Campaign c has added, walk and burst at 3c - 1, 3c and 3c + 1.
  array[T, 1 + 3 * C] real fresh_sd;       // above zero where a state starts afresh, with this sd
  array[T, 1 + 3 * C] int live;            // the states in play, first in each row
  array[T] int live_count;

  int<lower=0, upper=1> has_sd_effect;
  int<lower=0, upper=1> has_burst_time;
  int<lower=0, upper=1> has_carry_root;
  real noise_prior;
  real level_prior;
  vector[C] effect_prior;
  vector[C] burst_prior;
  real most_carry;
  real noise_floor;

  // A change of variables that makes the coefficients' posterior about standard normal.
  vector[K] coefficient_guess;
  matrix[K, K] coefficient_root;
  matrix[K, 3] variance_shares;            // of a constant, the noise and the level, along each axis
}
transformed data {
  int S = 1 + 3 * C;
  vector[T] sales_less_guess = sales - regressors * coefficient_guess;
  matrix[T, K] whitened = regressors * coefficient_root;
  int N = sum(observed);
}
parameters {
  // The data pins the noise and the level's step together far better than it splits them, so they
  // are sampled in polar form. On the log scale their posterior is an L, whose corner NUTS trips on.
  real<lower=0> sd_both;
  real<lower=0, upper=pi() / 2> angle;
  vector<lower=0>[C * has_sd_effect] sd_effect;
  vector<lower=0>[C * has_burst_time] burst_time;
  vector<lower=0, upper=1>[C * has_carry_root] carry_root;
  vector[K] z;
}
transformed parameters {
  real sd_noise = sd_both * cos(angle);
  real sd_level = sd_both * sin(angle);
}
model {
  target += log(sd_both);                      // the polar form's Jacobian
  target += normal_lupdf(sd_noise | 0, noise_prior) + normal_lupdf(sd_level | 0, level_prior);
  if (has_sd_effect) sd_effect ~ normal(0, effect_prior);
  if (has_burst_time) burst_time ~ lognormal(log(burst_prior), 1);
  carry_root ~ uniform(0, 1);  // so that its square, carry / most_carry, is Beta(0.5, 1)

  vector[K] stretch = sqrt(variance_shares * [1, square(sd_noise), square(sd_level)]');
  vector[K] shift = stretch .* z;
  target += sum(log(stretch));                 // the Jacobian
  target += std_normal_lupdf(coefficient_guess + coefficient_root * shift);

  vector[C] carry = has_carry_root ? most_carry * square(carry_root) : rep_vector(0, C);
  vector[C] burst_keep = has_burst_time ? exp(-inv(burst_time)) : rep_vector(0, C);
  vector[C] walk_var = has_sd_effect ? square(sd_effect) : rep_vector(0, C);
  vector[T] level_var = square(sd_level) * spread;
  real usual_noise_var = square(sd_noise) + square(noise_floor);
  vector[T] noise_var = usual_noise_var * spread;
  vector[T] residual = sales_less_guess - whitened * shift;

  // The Kalman filter. Loops over the live states beat matrix algebra, as most states are idle.
  array[S] real m = rep_array(0, S);           // the states' mean
  array[S, S] real P = rep_array(0, S, S);     // and their covariance
  array[S] real link;                          // each state's covariance with sales
  vector[N] miss;                              // one-step forecast errors
  vector[N] miss_var;
  int n = 0;
  P[1, 1] = square(fresh_sd[1, 1]) * (usual_noise_var + square(sd_level));
  for (t in 1:T) {
    int L = live_count[t];

    // Predict: move each state on by one period.
    P[1, 1] += level_var[t];
    for (a in 2:L) {
      int i = live[t, a];
      int c = (i + 1) %/% 3;
      if (i == 3 * c) {
        P[i, i] += fresh_sd[t, i] > 0 ? square(fresh_sd[t, i]) : walk_var[c];
      } else {
        real keep = fresh_sd[t, i] > 0 ? 0 : (i < 3 * c ? carry[c] : burst_keep[c]);
        m[i] *= keep;
        for (b in 1:L) {
          int j = live[t, b];
          P[i, j] *= keep;
          P[j, i] = P[i, j];
        }
        P[i, i] *= keep;
        if (fresh_sd[t, i] > 0) P[i, i] += square(fresh_sd[t, i]);
      }
    }
    for (c in 1:C) {
      if (exposure[t, c] > 0) {
        int added = 3 * c - 1;
        real inflow = (1 - carry[c]) * exposure[t, c];
        m[added] += inflow * (m[added + 1] + m[added + 2]);
        for (b in 1:L) {
          int j = live[t, b];
          P[added, j] += inflow * (P[added + 1, j] + P[added + 2, j]);
        }
        P[added, added] += inflow * (P[added, added + 1] + P[added, added + 2]);
        for (b in 1:L) P[live[t, b], added] = P[added, live[t, b]];
      }
    }

    // Update: forecast this period's sales, and learn from the miss. A gap teaches nothing.
    n += observed[t];
    if (observed[t] && L == 1) {               // the level alone, as in most periods
      miss[n] = residual[t] - m[1];
      miss_var[n] = noise_var[t] + P[1, 1];
      real gain = P[1, 1] / miss_var[n];
      m[1] += gain * miss[n];
      P[1, 1] = gain * noise_var[t];
    } else if (observed[t]) {
      for (a in 1:L) link[a] = P[1, live[t, a]];
      miss[n] = residual[t] - m[1];
      for (b in 2:L) {
        if (live[t, b] % 3 == 2) {
          miss[n] -= m[live[t, b]];
          for (a in 1:L) link[a] += P[live[t, b], live[t, a]];
        }
      }
      miss_var[n] = noise_var[t] + link[1];
      for (b in 2:L) {
        if (live[t, b] % 3 == 2) miss_var[n] += link[b];
      }
      for (a in 1:L) {
        int i = live[t, a];
        real gain = link[a] / miss_var[n];
        m[i] += gain * miss[n];
        for (b in 1:a) {
          int j = live[t, b];
          P[i, j] -= gain * link[b];
          P[j, i] = P[i, j];
        }
      }
    }
  }
  miss ~ normal(0, sqrt(miss_var));
}
