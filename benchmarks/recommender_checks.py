"""How often the recommender's checks fire, on sound data and on data made to break them.

Usage: python benchmarks/recommender_checks.py [simulations]
"""

import sys

import numpy as np
from recommender_scenarios import ratings

from kikime import recommender


def fires(check: str, seed: int, is_broken: bool) -> bool:
    """A broken blog has no tastes and no ageing, so nothing beats popularity. Broken ratings have heavy tails."""
    if check == "backtest":
        blog = {"taste": 0, "ageing": 0} if is_broken else {}
        result = recommender.fit(recommender.simulate(seed=seed, reads=5000, **blog))
    else:
        result = recommender.fit_ratings(ratings(seed, heavy=is_broken), rating="rating", context="place", seed=seed)
    verdicts = result.diagnostics().set_index("name").verdict
    return verdicts[check] != "pass" if is_broken else (verdicts != "pass").any()


CHECKS = ("backtest", "calibration")

if __name__ == "__main__":
    seeds = range(1000, 1000 + (int(sys.argv[1]) if len(sys.argv) > 1 else 50))
    for name in CHECKS:
        sound, broken = (np.mean([fires(name, seed, is_broken) for seed in seeds]) for is_broken in (False, True))
        print(f"{name}: any check fires on {sound:.0%} of sound data, and this one on {broken:.0%} of broken data")
