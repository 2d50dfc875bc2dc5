"""Sales with a known campaign effect."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import pandas as pd

from kikime.core.errors import InputError

CLASSIC_EFFECT = tuple(10 - 2 * np.log(np.arange(1, 51)))
# Usual spend, the share of weeks on, carry-over, half-saturation, and the most that it can add in a week.
_CHANNELS = {
    "tv": (12_000, 0.4, 0.55, 12_000, 45_000),
    "search": (5_000, 0.9, 0.1, 3_000, 22_000),
    "social": (2_500, 0.7, 0.3, 6_000, 32_000),
    "print": (4_000, 0.35, 0.3, 4_000, 0),
}


def simulate(
    *,
    seed: int = 10,
    periods: int = 450,
    start: int = 200,
    effect: Sequence[float] = CLASSIC_EFFECT,
    carryover: float = 0.0,
    sd_level: float = 0.5,
    sd_observation: float = 2.0,
) -> pd.DataFrame:
    """Daily `sales` and a 0/1 `ad`, with `true_level` and `true_effect` beside them.

    The campaign runs from row `start` for as long as `effect` is. The defaults give the classic example, whose true
    lift is 203.
    """
    if not 0 <= start <= periods - len(effect):
        raise InputError(f"A campaign of {len(effect)} periods from row {start} does not fit in {periods} periods.")
    rng = np.random.RandomState(seed)  # The classic example was made with NumPy's legacy generator.
    level = 25 + np.cumsum(rng.normal(0, sd_level, periods))
    noise = rng.normal(0, sd_observation, periods)
    ad, direct = np.zeros(periods, int), np.zeros(periods)
    ad[start : start + len(effect)], direct[start : start + len(effect)] = 1, effect
    added = _carried(direct, carryover)
    frame = pd.DataFrame(
        {
            "date": pd.date_range("2025-01-01", periods=periods),
            "sales": level + added + noise,
            "ad": ad,
            "true_level": level,
            "true_effect": added,
        }
    )
    frame.attrs["truth"] = {"sd_observation": sd_observation, "sd_level": sd_level, "carryover[ad]": carryover}
    return frame


def simulate_mix(*, seed: int = 0, weeks: int = 156) -> pd.DataFrame:
    """Weekly `sales` and spend on `tv`, `search`, `social` and `print`, which does nothing. `true_` columns follow."""
    rng, week = np.random.default_rng(seed), np.arange(weeks)
    level = 100_000 + np.cumsum(rng.normal(0, 500, weeks)) + 8_000 * np.sin(2 * np.pi * week / 52.18)
    spend, added = {}, {}
    for name, (usual, share_on, carry, half, ceiling) in _CHANNELS.items():
        on = np.repeat(rng.random(weeks) < share_on, 3)[:weeks]
        spend[name] = np.round(on * rng.gamma(5, usual / 5, weeks))
        stock = _carried(spend[name], carry)
        added[f"true_{name}"] = ceiling * stock / (stock + half)
    effect = sum(added.values())
    frame = pd.DataFrame(
        {
            "date": pd.date_range("2023-01-02", periods=weeks, freq="7D"),
            "sales": level + effect + rng.normal(0, 2_000, weeks),
            **spend,
            "true_level": level,
            "true_effect": effect,
            **added,
        }
    )
    frame.attrs["truth"] = {f"lift[{name}]": float(frame[f"true_{name}"].sum()) for name in spend}
    return frame


def simulate_regions(
    *, seed: int = 0, days: int = 180, regions: int = 16, treated: int = 0, lift: float = 0.08, length: int = 28
) -> pd.DataFrame:
    """Daily `sales` by `region`. In the last `length` days, `ad` raises the first `treated` by a share `lift`."""
    rng, day = np.random.default_rng(seed), np.arange(days)[:, None]
    shared = np.cumsum(rng.normal(0, 0.015, (days, 1)), axis=0) + rng.normal(0, 0.05, (days, 1)) + 0.15 * (day % 7 > 4)
    own = np.cumsum(rng.normal(0, 0.002, (days, regions)), axis=0)
    level = rng.lognormal(8, 0.6, regions) * np.exp(shared * rng.normal(1, 0.15, regions) + own)
    ad = (day >= days - length) & (np.arange(regions) < treated)
    sales = level * (1 + lift * ad + rng.normal(size=level.shape) * rng.uniform(0.03, 0.08, regions))
    return pd.DataFrame(
        {
            "date": np.repeat(pd.date_range("2026-01-05", periods=days), regions),
            "region": np.tile([f"Region {number + 1}" for number in range(regions)], days),
            "sales": sales.ravel(),
            "ad": ad.ravel().astype(int),
            "true_level": level.ravel(),
            "true_effect": (level * lift * ad).ravel(),
        }
    )


def _carried(direct: np.ndarray, carry: float) -> np.ndarray:
    """Each period passes a share `carry` of what it holds on to the next."""
    return np.array([*accumulate((1 - carry) * direct, lambda held, new: carry * held + new)])
