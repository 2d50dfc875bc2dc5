// What drives a bounce: a hierarchical logit on cells of sessions that are alike.
//
//   logit P(bounce) = covariates * coefficients + one deviation for each group
//   deviation ~ normal(0, its group's scale)
//
// The effects come in three blocks: "main" is the largest group (pages), "nested" is an interaction within it
// (page:referrer), and "dense" is the coefficients with all other deviations (referrers).
functions {
  // A change of variables, which leaves the posterior exact and makes it nearly standard normal, so that NUTS takes
  // long steps. Each block is its mean under the fast method's Gaussian, given the blocks before it, plus z times its
  // conditional sd. Each function adds its log Jacobian to the target.
  vector scales_lp(vector z, vector log_mode, vector log_sd) {
    vector[rows(z)] log_scale = log_mode + log_sd .* z;
    target += sum(log_scale);
    return exp(log_scale);
  }

  vector dense_block_lp(vector z, vector prior_sd, matrix schur, vector score) {
    matrix[rows(z), rows(z)] cholesky = cholesky_decompose(add_diag(schur, inv_square(prior_sd)));
    target += -sum(log(diagonal(cholesky)));
    return mdivide_right_tri_low((mdivide_left_tri_low(cholesky, score) + z)', cholesky)';
  }

  // `residual` is each level's working response, less what the earlier blocks explain.
  vector diagonal_block_lp(vector z, real prior_sd, vector weight, vector residual) {
    vector[rows(z)] conditional_sd = inv_sqrt(weight + inv_square(prior_sd));
    target += sum(log(conditional_sd));
    return conditional_sd .* (z + conditional_sd .* residual);
  }
}
data {
  int<lower=1> N;                      // cells
  int<lower=0> N1;                     // of which the first N1 hold one session each
  int<lower=1> P;                      // coefficients, the intercept first
  int<lower=0> G;                      // groups
  int<lower=0> H;                      // groups in the dense block
  int<lower=P> R;                      // entries of the dense block
  int<lower=0> J;                      // main levels
  int<lower=0> K;                      // nested levels
  int<lower=1> M;                      // combinations of levels that occur
  array[N] int trials;
  array[N] int events;
  matrix[N, P] covariates;
  array[N] int combination;
  array[M] int main_level;
  array[M] int nested_level;
  array[H * M] int dense_entry;
  int main_group;
  int nested_group;
  array[R - P] int group_of_dense;
  vector[P] coefficient_prior;
  real scale_prior;

  // The fast method's Gaussian, as gaussian.py describes it.
  vector[G] log_scale_mode;
  vector[G] log_scale_sd;
  matrix[R, R] schur;
  vector[R] score;
  vector[J] main_weight;
  vector[J] main_response;
  vector[J * R] main_cross;
  vector[K] nested_weight;
  vector[K] nested_response;
  array[K] int main_of_nested;
  int L;                               // the nested cross-products, in compressed rows
  vector[L] cross_value;
  array[L] int cross_column;
  array[K + 1] int cross_start;
}
transformed data {
  matrix[J, R] cross = to_matrix(main_cross, J, R);
  // Stan's Bernoulli regression costs half as much as its binomial one, and most cells are single.
  array[N1] int single = linspaced_int_array(N1, 1, max(N1, 1));
  array[N - N1] int many = linspaced_int_array(N - N1, N1 + 1, max(N, N1 + 1));
  matrix[N1, P] x_single = covariates[single];
  matrix[N - N1, P] x_many = covariates[many];
  array[N1] int y_single = events[single];
  array[N - N1] int y_many = events[many];
  array[N - N1] int n_many = trials[many];
  array[N1] int in_single = combination[single];
  array[N - N1] int in_many = combination[many];
}
parameters {
  vector[G] z_scale;
  vector[R] z_dense;
  vector[J] z_main;
  vector[K] z_nested;
}
model {
  vector[G] scale = scales_lp(z_scale, log_scale_mode, log_scale_sd);
  vector[R] dense_prior = append_row(coefficient_prior, scale[group_of_dense]);
  vector[R] dense = dense_block_lp(z_dense, dense_prior, schur, score);
  vector[J] main_effect;
  vector[K] nested_effect;
  if (J > 0) main_effect = diagonal_block_lp(z_main, scale[main_group], main_weight, main_response - cross * dense);
  if (K > 0) {
    vector[K] explained = csr_matrix_times_vector(K, R, cross_value, cross_column, cross_start, dense)
                          + nested_weight .* main_effect[main_of_nested];
    nested_effect = diagonal_block_lp(z_nested, scale[nested_group], nested_weight, nested_response - explained);
  }

  target += normal_lupdf(scale | 0, scale_prior);
  target += normal_lupdf(dense | 0, dense_prior);
  if (J > 0) target += normal_lupdf(main_effect | 0, scale[main_group]);
  if (K > 0) target += normal_lupdf(nested_effect | 0, scale[nested_group]);

  vector[M] deviation = J > 0 ? main_effect[main_level] : rep_vector(0, M);
  if (K > 0) deviation += nested_effect[nested_level];
  for (h in 1:H) deviation += dense[segment(dense_entry, (h - 1) * M + 1, M)];

  if (N1 > 0) y_single ~ bernoulli_logit_glm(x_single, deviation[in_single], dense[:P]);
  if (N1 < N) y_many ~ binomial_logit_glm(n_many, x_many, deviation[in_many], dense[:P]);
}
