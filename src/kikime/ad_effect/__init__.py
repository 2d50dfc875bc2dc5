"""How much did a campaign add to sales, and how fast did it fade?"""

from kikime.ad_effect.results import schema  # noqa: F401  # Declares the saved records.
from kikime.ad_effect.results.lift import AdEffect
from kikime.ad_effect.results.placebo import Placebo
from kikime.ad_effect.simulate import simulate
from kikime.ad_effect.study import fit

__all__ = ["AdEffect", "Placebo", "fit", "simulate"]
