"""What did campaigns and channels add to sales, where should the budget go, and how could a test settle it?"""

from kikime.ad_effect.results import schema  # noqa: F401  # Declares the saved records.
from kikime.ad_effect.results.allocation import Allocation
from kikime.ad_effect.results.forecast import Holdout
from kikime.ad_effect.results.lift import AdEffect
from kikime.ad_effect.results.placebo import Placebo
from kikime.ad_effect.results.planning import PlannedTest
from kikime.ad_effect.simulate import simulate, simulate_mix, simulate_regions
from kikime.ad_effect.study import fit, plan_test

__all__ = [
    "AdEffect",
    "Allocation",
    "Holdout",
    "Placebo",
    "PlannedTest",
    "fit",
    "plan_test",
    "simulate",
    "simulate_mix",
    "simulate_regions",
]
