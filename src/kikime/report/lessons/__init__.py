"""What each notebook computes beside its fit, with sentences computed from it."""
