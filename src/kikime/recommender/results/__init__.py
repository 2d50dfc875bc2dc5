"""What the user holds: lists, predictions, the backtest, plots and the saved form."""
