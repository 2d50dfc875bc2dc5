"""What is assumed about sales: the equations and their priors."""
