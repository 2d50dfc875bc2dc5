"""Notebooks in, offline HTML out. `cells` is what a notebook calls; `run` and `page` are what the command calls."""
