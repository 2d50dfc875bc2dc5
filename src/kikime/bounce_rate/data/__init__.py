"""From an analytics export to binomial cells. Nothing after this folder sees the table."""
