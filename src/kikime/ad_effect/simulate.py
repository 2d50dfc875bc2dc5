"""Sales with a known campaign effect."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import signal

from kikime.core.errors import InputError

CLASSIC_EFFECT = tuple(10 - 2 * np.log(np.arange(1, 51)))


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
    added = signal.lfilter([1 - carryover], [1, -carryover], direct)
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
