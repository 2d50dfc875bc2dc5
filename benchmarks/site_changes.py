"""Whether intervals hold when pages drift from month to month, and when whole days are good or bad.

Usage: python benchmarks/site_changes.py [simulations]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

from kikime import bounce_rate


def _holds(result: bounce_rate.Change | bounce_rate.BounceRate, row: str, truth: float) -> bool:
    return bool(result.summary().lower[row] <= truth <= result.summary().upper[row])


def by_change(seed: int, *, worst: bool, effect: float) -> dict[str, float]:
    """The naive estimate is a difference in differences, with a binomial interval."""
    frame = bounce_rate.simulate_change(seed=seed, worst=worst, effect=effect)
    pages, truth = frame.page[frame.redesigned == 1].unique(), frame.attrs["truth"]["change"]
    moved = bounce_rate.change(frame, on="2026-07-01", changed=pages, method="fast")
    sums = frame.groupby([frame.page.isin(pages), frame.date >= "2026-07-01"])[["sessions", "bounces"]].sum()
    rate = sums.bounces / sums.sessions
    naive, sd = 100 * rate @ [1, -1, -1, 1], 100 * np.sqrt(np.sum(rate * (1 - rate) / sums.sessions))
    error = moved.summary()["mean"]["change"] - truth
    return {
        "covered": _holds(moved, "change", truth),
        "bias": error,
        "naive covered": abs(naive - truth) < 1.96 * sd,
        "naive bias": naive - truth,
    }


def by_fit(seed: int, *, worst: bool) -> dict[str, float]:
    frame = bounce_rate.simulate_change(seed=seed, worst=worst)
    return {"covered": _holds(bounce_rate.fit(frame, covariates="redesigned", method="fast"), "redesigned", -0.4)}


def holiday(seed: int) -> dict[str, float]:
    frame = bounce_rate.simulate_change(seed=seed, effect=0, sd_drift=0, sd_day=0.15)
    return {"covered": _holds(bounce_rate.fit(frame, method="fast"), "holiday", 0)}


CASES = {
    "no change, pages at random": partial(by_change, worst=False, effect=0),
    "no change, last month's worst": partial(by_change, worst=True, effect=0),
    "a change, pages at random": partial(by_change, worst=False, effect=-0.4),
    "a change, last month's worst": partial(by_change, worst=True, effect=-0.4),
    "fit with a covariate, pages at random": partial(by_fit, worst=False),
    "fit with a covariate, last month's worst": partial(by_fit, worst=True),
    "a holiday flag over good and bad days": holiday,
}

if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    with ProcessPoolExecutor(2) as pool:
        for at, (name, case) in enumerate(CASES.items(), start=1):
            found = pd.DataFrame(pool.map(case, range(1000 * at, 1000 * at + count)), dtype=float)
            print(f"{name:42}", found.mean().round(3).to_dict(), flush=True)
