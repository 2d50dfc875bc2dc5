"""The hierarchical logit: its design, its priors and its linear algebra."""
