"""Which article should this reader see now?"""

from kikime.recommender.results import schema  # noqa: F401  # Declares the saved records.
from kikime.recommender.results.backtest import Backtest
from kikime.recommender.results.ratings import Ratings
from kikime.recommender.results.shelf import Shelf
from kikime.recommender.simulate import simulate, simulate_articles
from kikime.recommender.study import fit, fit_ratings

__all__ = ["Backtest", "Ratings", "Shelf", "fit", "fit_ratings", "simulate", "simulate_articles"]
