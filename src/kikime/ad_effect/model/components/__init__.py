"""The parts of sales beside the baseline. Each is columns, whose coefficients have normal priors."""
