"""What drives the bounce rate, which pages should be fixed first, and did the fix work?"""

from kikime.bounce_rate.results import schema  # noqa: F401  # Declares the saved records.
from kikime.bounce_rate.results.change import Change
from kikime.bounce_rate.results.drivers import BounceRate
from kikime.bounce_rate.simulate import simulate, simulate_change
from kikime.bounce_rate.study import change, fit

__all__ = ["BounceRate", "Change", "change", "fit", "simulate", "simulate_change"]
