"""From a table of cells to a log or a design matrix. Nothing after this folder sees the table."""
