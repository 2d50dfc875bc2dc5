"""Running Stan, and choosing between it and the fast method."""
