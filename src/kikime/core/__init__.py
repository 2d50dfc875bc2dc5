"""What the studies share: reading tables, running Stan, checks, saving and plot style."""
