"""From a table of cells to a checked series. Nothing after this folder sees the table."""
