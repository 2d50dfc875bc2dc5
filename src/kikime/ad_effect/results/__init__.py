"""What the user holds: answers, tables, plots and the saved form."""
