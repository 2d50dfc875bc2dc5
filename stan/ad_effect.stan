// What campaigns and channels added to sales.
//
//   sales = baseline + regressions + one effect for each campaign and each channel
//
// The baseline is a wandering level plus AR(1) noise, which a Kalman filter integrates out. Everything else is columns
// times coefficients with normal priors. Each other parameter is a standard normal, which a function maps to its prior.
// The files of the same names under src/kikime/ad_effect/model/ give the reasons.
functions {
  // ---- baseline.py
  real change_size(real z) {
    return 0.01 + exp(z);
  }

  real baseline_lpdf(vector y, vector z, data array[] int gap, data vector level_spread, data vector noise_spread) {
    int N = rows(y);
    real angle = 1e-5 + 1.57 * Phi(z[2]) ^ 1.5;
    real ar = 0.97 * tanh(0.15 + 0.45 * z[3]);
    real level_variance = 2 * square(change_size(z[1]) * sin(angle));
    real noise_variance = square(change_size(z[1]) * cos(angle)) / (1 - ar);
    real usual_shock = noise_variance * (1 - square(ar));
    real usual_share = 1 - ar;

    real level = y[1];  // The level's mean and variance, given y so far.
    real variance = noise_variance * noise_spread[1];
    vector[N - 1] error;
    vector[N - 1] error_variance;
    for (t in 2:N) {
      real rho = gap[t] == 1 ? ar : ar ^ gap[t];
      real share = gap[t] == 1 ? usual_share : 1 - rho;
      real move = level_variance * level_spread[t];
      real shock = (gap[t] == 1 ? usual_shock : noise_variance * (1 - square(rho))) * noise_spread[t];
      real covariance = fma(share, variance, move);
      error[t - 1] = y[t] - fma(rho, y[t - 1] - level, level);
      error_variance[t - 1] = fma(share, covariance, fma(rho, move, shock));
      real gain = covariance / error_variance[t - 1];
      level = fma(gain, error[t - 1], level);
      variance += move - gain * covariance;
    }
    return normal_lpdf(error | 0, sqrt(error_variance));
  }

  real half_normal(real z) {
    return -inv_Phi(Phi(-z) / 2);
  }

  // ---- components/campaign.py. Its z are for the after-effect, the repayment, the walk's step and the burst's time.
  vector direct_effect(vector z, vector coefficients, data vector age, data matrix walk, data real flight_length) {
    int fixed = rows(coefficients) - cols(walk);
    vector[rows(age)] direct = rep_vector(coefficients[1], rows(age));
    if (fixed == 2) direct += coefficients[2] * exp(-age / (flight_length / 5 * exp(z[4])));
    if (cols(walk) > 0) direct += walk * tail(coefficients, cols(walk));
    return direct;
  }

  // `flights` holds their mean length, their mean spacing and their number.
  vector lingering(vector direct, real carry, data vector flights, int periods) {
    real peak = (1 - carry ^ flights[1]) * (1 - carry ^ (flights[3] * flights[2])) / (1 - carry ^ flights[2]);
    vector[periods] added = append_row(direct * ((1 - carry) / peak), rep_vector(0, periods - rows(direct)));
    for (t in 2:periods) added[t] = fma(carry, added[t - 1], added[t]);
    return added;
  }

  vector paid_back(vector direct, data vector exposure, real borrowed, real unpaid, int periods) {
    vector[periods] added;
    real debt = 0;
    for (t in 1:periods) {
      if (t <= rows(direct) && exposure[t] > 0) {
        added[t] = direct[t];
        debt += borrowed * direct[t];
      } else {
        added[t] = (unpaid - 1) * debt;
        debt += added[t];
      }
    }
    return added;
  }

  vector campaign_effect(vector z, vector direct, data vector exposure, int periods, data vector flights,
                         real most_carry, real carry_power, real repayment_time, real borrows, real lingers) {
    real place = Phi(z[1]);
    if (place > 1 - lingers) {
      return lingering(direct, most_carry * ((place - 1 + lingers) / lingers) ^ carry_power, flights, periods);
    } else if (place < borrows) {
      return paid_back(direct, exposure, (1 - place / borrows) ^ 1.5, exp(-exp(-z[2] / 2) / repayment_time), periods);
    }
    return append_row(direct, rep_vector(0, periods - rows(direct)));
  }

  // ---- components/channel.py. Its z are for the size, the half-saturation, the slope, carry-over, delay and drift.
  vector adstock(data vector spend, real carry, real delay) {
    int T = rows(spend);
    vector[T] stock = rep_vector(0, T);
    for (lag in 0:(T - 1)) {
      if (lag >= delay + 1) break;
      if (lag > delay - 1) stock[(lag + 1):T] += (1 - carry) * (1 - abs(lag - delay)) * head(spend, T - lag);
    }
    for (t in 2:T) stock[t] = fma(carry, stock[t - 1], stock[t]);
    return stock;
  }

  vector hill(vector stock, real half, real slope) {
    return inv_logit(slope * log(stock / half + 1e-12));
  }

  // `reached` is the share of the ceiling in each period, and `size` what that adds in a usual one.
  vector channel_effect(real size, vector reached, vector coefficients, data matrix waves, int known, real periods_on) {
    vector[rows(reached)] path = rep_vector(coefficients[1], rows(reached));
    if (cols(waves) > 0) path += waves * tail(coefficients, cols(waves));
    return size / (sum(head(reached, known)) / periods_on + 1e-3) * (reached .* path);
  }

  // ---- A change of variables, which leaves the posterior exact. Coefficients are their mean under an approximate
  // ridge regression, plus `standard` times their sds under it. That removes the funnel between them and their scales.
  vector coefficients_lp(vector standard, vector prior_sd, matrix gram, vector score) {
    matrix[rows(score), rows(score)] cholesky = cholesky_decompose(add_diag(gram, inv_square(prior_sd)));
    target += -sum(log(diagonal(cholesky)));
    return mdivide_right_tri_low((mdivide_left_tri_low(cholesky, score) + standard)', cholesky)';
  }
}
data {
  int<lower=1> T;                    // periods
  int<lower=1> N;                    // of which this many are observed
  int<lower=3> P;                    // parameters, the baseline's three first
  int<lower=1> K;                    // coefficients
  int<lower=1> R;                    // of which the regressions have the first R
  int<lower=0> C;                    // campaigns
  int<lower=0> M;                    // channels
  vector[T] sales;
  array[N] int observed;
  array[N] int gap;
  vector[N] level_spread;
  vector[N] noise_spread;
  real calm;                         // moves the prior towards a level that stays put

  matrix[T, R] regressors;
  vector[K] prior_mean;
  vector[K] base_sd;                 // A coefficient's prior sd, before any learned scale.
  array[K] int scale_parameter;      // P + 1 for none
  real log_scale_sd;

  array[C + M] int first;            // An effect's first period,
  array[C + M] int reach;            // and how many it has. Campaigns come before channels.
  array[C + M] int first_coefficient;
  array[C + M] int width;

  int W;                             // the most columns in a campaign's walk
  array[C] int span;                 // a campaign's periods, without its after-effect
  array[C] int walk_width;
  array[C, 4] int own_parameters;    // P + 1 and P + 2 stand for those that its shape leaves out.
  array[C] vector[T] exposure;
  array[C] vector[T] age;
  array[C] matrix[T, W] walk;
  array[C] vector[3] flights;
  vector[C] most_carry;
  vector[C] carry_power;
  vector[C] repayment_time;
  vector[C] step_sd;
  real borrows;
  real lingers;

  int V;                             // the most waves in a channel's drift
  array[M] int known;                // a channel's periods up to the last known sales
  array[M, 6] int channel_parameters;
  array[M] vector[T] spend;
  array[M] matrix[T, V] waves;
  vector[M] size_scale;
  vector[M] size_limit;
  vector[M] periods_on;
  vector[M] most_stock_carry;
  vector[M] delay_scale;
  real idle;
  real prompt;
  vector[2] powers;                  // of the size and the carry-over
  vector[2] log_half;
  vector[2] log_slope;
  real drift_sd;

  int E;                             // experiments, each scaled to an sd of 1
  array[E] int tested;
  array[E] vector[T] test_weights;
  vector[E] test_value;

  // For the change of variables, from a short run of the fast method.
  vector[P + K] centre;
  matrix[P + K, P + K] stretch;
  int A;                             // anchors: values of the second parameter, the level's share of the changes
  vector[A] anchor;
  real anchor_sd;
  matrix[K * K, A] grams;            // At each anchor, for a change size of 1.
  matrix[K, A] scores;
}
transformed data {
  vector[2] left_out = [0, inv_Phi((borrows + 1 - lingers) / 2)]';  // No scale; no after-effect.
}
parameters {
  vector[P + K] standard;
}
model {
  vector[P + K] moved = centre + stretch * standard;
  vector[P + 2] z = append_row(head(moved, P), left_out);

  vector[K] prior_sd = base_sd .* exp(log_scale_sd * z[scale_parameter]);
  for (c in 1:C) {
    int last = first_coefficient[c] + width[c] - 1;
    prior_sd[(last - walk_width[c] + 1):last] = rep_vector(step_sd[c] * half_normal(z[own_parameters[c, 3]]), walk_width[c]);
  }
  for (m in 1:M) {
    int at = first_coefficient[C + m];
    prior_sd[(at + 1):(at + width[C + m] - 1)] = rep_vector(drift_sd * half_normal(z[channel_parameters[m, 6]]), width[C + m] - 1);
  }
  vector[A] nearness = softmax(-square((z[2] - anchor) / anchor_sd) / 2) / square(change_size(z[1]));
  vector[K] coefficients = coefficients_lp(tail(moved, K), prior_sd, to_matrix(grams * nearness, K, K),
                                           scores * nearness + prior_mean ./ square(prior_sd));

  vector[T] baseline = sales - regressors * head(coefficients, R);
  for (i in 1:(C + M)) {
    vector[width[i]] own_coefficients = segment(coefficients, first_coefficient[i], width[i]);
    vector[reach[i]] added;
    if (i <= C) {
      vector[4] own = z[own_parameters[i]];
      vector[span[i]] direct = head(exposure[i], span[i])
          .* direct_effect(own, own_coefficients, head(age[i], span[i]), walk[i, :span[i], :walk_width[i]], flights[i, 1]);
      added = campaign_effect(own, direct, exposure[i], reach[i], flights[i], most_carry[i], carry_power[i],
                              repayment_time[i], borrows, lingers);
    } else {
      int m = i - C;
      vector[6] own = z[channel_parameters[m]];
      real size = own[1] > inv_Phi(idle) ? size_scale[m] * (1 - own[1] / inv_Phi(idle)) ^ powers[1] : 0;
      size = size_limit[m] * tanh(size / size_limit[m]);
      vector[reach[i]] stock = adstock(head(spend[m], reach[i]), most_stock_carry[m] * Phi(own[4]) ^ powers[2],
                                       delay_scale[m] * fdim(own[5], inv_Phi(prompt)));
      vector[reach[i]] reached = hill(stock, exp(log_half[1] + log_half[2] * own[2]), exp(log_slope[1] + log_slope[2] * own[3]));
      added = channel_effect(size, reached, own_coefficients, waves[m, :reach[i], :(width[i] - 1)], known[m], periods_on[m]);
      if (own_coefficients[1] < 0) reject("A channel's size is not negative.");
    }
    baseline[first[i]:(first[i] + reach[i] - 1)] -= added;
    for (e in 1:E) {
      if (tested[e] == i) target += normal_lpdf(test_value[e] | dot_product(head(test_weights[e], reach[i]), added), 1);
    }
  }

  target += std_normal_lpdf(head(z, P));
  target += normal_lpdf(coefficients | prior_mean, prior_sd);
  target += baseline_lpdf(baseline[observed] | head(z, 3) - [0, calm, 0]', gap, level_spread, noise_spread);
}
