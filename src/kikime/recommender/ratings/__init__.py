"""The model that predicts a rating, a click or views: a Bayesian factorization machine."""
