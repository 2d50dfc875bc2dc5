"""What makes visitors leave, and which pages should be fixed first?"""

from kikime.bounce_rate.results import schema  # noqa: F401  # Declares the saved records.
from kikime.bounce_rate.results.drivers import BounceRate
from kikime.bounce_rate.simulate import simulate
from kikime.bounce_rate.study import fit

__all__ = ["BounceRate", "fit", "simulate"]
