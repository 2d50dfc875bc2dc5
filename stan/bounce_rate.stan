// What drives a bounce: a hierarchical logit on cells of sessions that are alike.
//
//   logit P(bounce) = covariates * coefficients + one deviation for each group
//   deviation ~ normal(0, its group's scale)
//
// The largest group (pages) is "outer", an interaction nested in it (page:referrer) is "inner", and the
// coefficients with all other deviations (referrers) are the "rest". The model is the second half of
// the model block. The first half is a change of variables: it leaves the posterior exact, and makes it
// nearly standard normal, so that NUTS takes long steps.
data {
  int<lower=1> N;                      // cells
  int<lower=0> N1;                     // of which the first N1 hold one session each
  int<lower=1> P;                      // coefficients, the intercept first
  int<lower=0> G;                      // groups
  int<lower=0> H;                      // groups in the rest
  int<lower=P> R;                      // entries of the rest
  int<lower=0> J;                      // outer levels
  int<lower=0> K;                      // inner levels
  int<lower=1> M;                      // combinations of levels that occur
  array[N] int trials;
  array[N] int events;
  matrix[N, P] covariates;
  array[N] int combination;
  array[M] int outer_level;
  array[M] int inner_level;
  array[H * M] int rest_entry;
  int outer_group;
  int inner_group;
  array[R - P] int group_of_rest;
  vector[P] coefficient_prior;
  real scale_prior;

  // The fast method's Gaussian, as gaussian.py describes it.
  vector[G] log_scale_mode;
  vector[G] log_scale_sd;
  matrix[R, R] schur;
  vector[R] score;
  vector[J] outer_weight;
  vector[J] outer_pull;
  vector[J * R] outer_links;
  vector[K] inner_weight;
  vector[K] inner_pull;
  array[K] int outer_of_inner;
  int L;                               // the inner links, in compressed rows
  vector[L] link_value;
  array[L] int link_column;
  array[K + 1] int link_start;
}
transformed data {
  matrix[J, R] links = to_matrix(outer_links, J, R);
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
  vector[R] z_rest;
  vector[J] z_outer;
  vector[K] z_inner;
}
model {
  // The change of variables: each block is its mean under the Gaussian, given the blocks before it,
  // plus z times its conditional sd. Each `target +=` is a log Jacobian.
  vector[G] log_scale = log_scale_mode + log_scale_sd .* z_scale;
  vector[G] scale = exp(log_scale);
  target += sum(log_scale);

  vector[R] rest_prior = append_row(coefficient_prior, scale[group_of_rest]);
  matrix[R, R] root = cholesky_decompose(add_diag(schur, inv_square(rest_prior)));
  vector[R] rest = mdivide_right_tri_low((mdivide_left_tri_low(root, score) + z_rest)', root)';
  target += -sum(log(diagonal(root)));

  vector[J] outer;
  if (J > 0) {
    vector[J] sd_given = inv_sqrt(outer_weight + inv_square(scale[outer_group]));
    outer = sd_given .* (z_outer + sd_given .* (outer_pull - links * rest));
    target += sum(log(sd_given));
  }
  vector[K] inner;
  if (K > 0) {
    vector[K] sd_given = inv_sqrt(inner_weight + inv_square(scale[inner_group]));
    vector[K] explained = csr_matrix_times_vector(K, R, link_value, link_column, link_start, rest)
                          + inner_weight .* outer[outer_of_inner];
    inner = sd_given .* (z_inner + sd_given .* (inner_pull - explained));
    target += sum(log(sd_given));
  }

  // The model.
  target += normal_lupdf(scale | 0, scale_prior);
  target += normal_lupdf(rest | 0, rest_prior);
  if (J > 0) target += normal_lupdf(outer | 0, scale[outer_group]);
  if (K > 0) target += normal_lupdf(inner | 0, scale[inner_group]);

  vector[M] deviation = J > 0 ? outer[outer_level] : rep_vector(0, M);
  if (K > 0) deviation += inner[inner_level];
  for (h in 1:H) deviation += rest[segment(rest_entry, (h - 1) * M + 1, M)];

  if (N1 > 0) y_single ~ bernoulli_logit_glm(x_single, deviation[in_single], rest[:P]);
  if (N1 < N) y_many ~ binomial_logit_glm(n_many, x_many, deviation[in_many], rest[:P]);
}
