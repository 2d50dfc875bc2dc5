"""Sales series with a known lift: from kikime's own model, and from processes that it does not assume.

Each scenario takes a seed and returns a frame with `date`, `sales`, `ad` and `true_effect`.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy import signal

from kikime.ad_effect import simulate

type Scenario = Callable[[int], pd.DataFrame]

_K = np.arange(1, 51)
EFFECTS = {
    "10 - 2 ln k": (10 - 2 * np.log(_K), 0.0),
    "constant 4": (np.full(50, 4.0), 0.0),
    "ramp": (0.16 * _K, 0.0),
    "hump": (8 * np.sin(np.pi * _K / 51) ** 2, 0.0),
    "none": (np.zeros(50), 0.0),
    **{f"carry-over {carry}": (np.full(50, 8.0), carry) for carry in (0.5, 0.8, 0.9)},
}


def from_the_model(seed: int, effect: str = "10 - 2 ln k", running: bool = False) -> pd.DataFrame:
    frame = simulate(seed=seed, effect=EFFECTS[effect][0], carryover=EFFECTS[effect][1])
    return frame.head(250) if running else frame


def _with_noise(seed: int, noise: Callable[[np.random.Generator, int], np.ndarray]) -> pd.DataFrame:
    frame = simulate(seed=seed)
    return frame.assign(sales=frame.true_level + frame.true_effect + noise(np.random.default_rng(seed), len(frame)))


def heavy_tails(seed: int) -> pd.DataFrame:
    return _with_noise(seed, lambda rng, n: 2 * rng.standard_t(3, n))


def autocorrelated(seed: int, rho: float = 0.7) -> pd.DataFrame:
    return _with_noise(seed, lambda rng, n: signal.lfilter([1], [1, -rho], rng.normal(0, 2, n)))


def sale_day(seed: int, inside: bool = True) -> pd.DataFrame:
    """One day sells 200 more, eight times the usual level and as much as the whole campaign adds."""
    frame, rng = simulate(seed=seed), np.random.default_rng(seed)
    frame.loc[rng.choice(np.flatnonzero(frame.ad == inside)), "sales"] += 200
    return frame


def small_counts(seed: int) -> pd.DataFrame:
    frame, rng = simulate(seed=seed), np.random.default_rng(seed)
    level = 1.2 * np.exp(rng.normal(0, 0.015, len(frame)).cumsum())
    effect = frame.true_effect / 4
    return frame.assign(sales=rng.poisson(level + effect), true_level=level, true_effect=effect)


def growing_cycle(seed: int) -> pd.DataFrame:
    """Sales grow sixfold, and the weekly cycle and the noise with them. The campaign comes late."""
    frame, rng = simulate(seed=seed, start=390), np.random.default_rng(seed)
    days = np.arange(len(frame))
    week = np.array([0.85, 0.8, 0.85, 0.9, 1.05, 1.35, 1.2])[days % 7]
    level = 20 * np.exp(0.004 * days + rng.normal(0, 0.01, len(days)).cumsum()) * week
    effect = 4 * frame.true_effect
    return frame.assign(sales=level * rng.normal(1, 0.05, len(days)) + effect, true_level=level, true_effect=effect)


def steady_growth(seed: int, running: bool = False) -> pd.DataFrame:
    frame = from_the_model(seed, running=running)
    growth = 0.3 * np.arange(len(frame))
    return frame.assign(sales=frame.sales + growth, true_level=frame.true_level + growth)


def idle_on_a_peak(seed: int, sharp: bool = True) -> pd.DataFrame:
    """Three years with a six-week peak in each, and a campaign that does nothing on the last one."""
    frame = simulate(seed=seed, periods=1095, start=1030, effect=np.zeros(42))
    day = (np.arange(1095) - 1030) % 365
    peak = np.where(day < 42, 10 if sharp else 15 * np.sin(np.pi * (day + 0.5) / 42) ** 2, 0)
    return frame.assign(sales=frame.sales + peak, true_level=frame.true_level + peak)


def missed_cycle(seed: int) -> pd.DataFrame:
    frame = simulate(seed=seed)
    return frame.assign(sales=frame.sales + 1.5 * np.sin(2 * np.pi * np.arange(len(frame)) / 10))


def louder_later(seed: int) -> pd.DataFrame:
    return _with_noise(seed, lambda rng, n: rng.normal(0, np.where(np.arange(n) < 300, 2, 4)))


OTHER_PROCESSES: dict[str, Scenario] = {
    "heavy tails (t, 3 degrees)": heavy_tails,
    "AR(1) noise, 0.7": autocorrelated,
    "huge sale day inside the campaign": sale_day,
    "huge sale day outside it": partial(sale_day, inside=False),
    "counts of 0 to 5": small_counts,
    "cycle that grows with the level": growing_cycle,
    "steady growth": steady_growth,
    "steady growth, still running": partial(steady_growth, running=True),
    "idle on a sharp yearly peak": idle_on_a_peak,
    "idle on a smooth yearly peak": partial(idle_on_a_peak, sharp=False),
}
BREAKS: dict[str, Scenario] = {
    "autocorrelation": autocorrelated,
    "missed cycle": missed_cycle,
    "outliers": partial(sale_day, inside=False),
    "changing variance": louder_later,
}
