"""What makes visitors leave, and which pages should be fixed first?"""

from kikime.bounce_rate.result import BounceRate
from kikime.bounce_rate.simulate import simulate
from kikime.bounce_rate.study import fit

__all__ = ["BounceRate", "fit", "simulate"]
