"""Which article should this reader see now?"""

from kikime.recommender.backtest import Backtest
from kikime.recommender.ratings import Ratings
from kikime.recommender.shelf import Shelf
from kikime.recommender.simulate import simulate, simulate_articles
from kikime.recommender.study import fit, fit_ratings

__all__ = ["Backtest", "Ratings", "Shelf", "fit", "fit_ratings", "simulate", "simulate_articles"]
