"""Draws from the posterior, by either method, and the checks on them."""
