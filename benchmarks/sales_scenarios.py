"""Sales series with a known lift: from kikime's own model, and from processes that it does not assume.

Each scenario takes a seed and returns a frame with `date`, `sales`, `ad` and `true_effect`.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from sales_calendars import CALENDARS, shop, with_options
from scipy import signal

from kikime.ad_effect import simulate

type Scenario = Callable[[int], pd.DataFrame]

_K = np.arange(1, 51)
EFFECTS = {
    "10 - 2 ln k": (10 - 2 * np.log(_K), 0.0),
    "hump": (8 * np.sin(np.pi * _K / 51) ** 2, 0.0),
    "none": (np.zeros(50), 0.0),
    "carry-over 0.9": (np.full(50, 8.0), 0.9),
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


def sale_day(seed: int) -> pd.DataFrame:
    """One day outside the campaign sells 200 more, which is as much as the whole campaign adds."""
    frame, rng = simulate(seed=seed), np.random.default_rng(seed)
    frame.loc[rng.choice(np.flatnonzero(frame.ad == 0)), "sales"] += 200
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


def every_fourth_week(seed: int) -> pd.DataFrame:
    ad, noise = (np.arange(100) % 4 == 3).astype(int), np.random.default_rng(seed).normal(0, 100, 100)
    dates = pd.date_range("2024-01-01", periods=100, freq="7D")
    return pd.DataFrame({"date": dates, "sales": 1000 + 100 * ad + noise, "ad": ad, "true_effect": 100 * ad})


def borrowed_sales(seed: int) -> pd.DataFrame:
    frame = simulate(seed=seed, periods=400, start=300, effect=[200] * 7 + [-50] * 14, sd_level=2, sd_observation=20)
    return frame.assign(sales=frame.sales + 975, ad=frame.index.isin(range(300, 307)).astype(int))


def many_controls(seed: int, controls: int = 200) -> pd.DataFrame:
    """120 days in which sales and each of the controls follow three wandering factors, under noise of their own."""
    frame, rng = shop(seed, start=100, length=20, effect=60, days=120), np.random.default_rng([seed, 1])
    factors = rng.normal(0, 30, (120, 3)).cumsum(axis=0) + rng.normal(0, 60, (120, 3))
    others = pd.DataFrame(
        factors @ rng.uniform(0, 1, (3, controls)) + rng.normal(2000, 30, (120, controls))
    ).add_prefix("c")
    frame = pd.concat([frame.assign(sales=frame.sales + 2000 + factors @ rng.uniform(0, 1, 3)), others], axis=1)
    return with_options(frame, controls=list(others))


def _mailings(seed: int, every: int) -> pd.DataFrame:
    """An idle one-day campaign, every so many days from the 200th."""
    frame = shop(seed, effect=0, days=400)
    return frame.assign(ad=((frame.index >= 200) & (frame.index % every == 0)).astype(int))


def echoes(seed: int) -> pd.DataFrame:
    """Each day's noise echoes that of five days before, and mailings come every five days."""
    noise = signal.lfilter([1], [1, 0, 0, 0, 0, -0.7], np.random.default_rng(seed).normal(0, 30, 400))
    return _mailings(seed, 5).assign(sales=1000 + noise)


def missed_cycle(seed: int) -> pd.DataFrame:
    frame = _mailings(seed, 10)
    return frame.assign(sales=frame.sales + 20 * np.cos(2 * np.pi * frame.index / 10))


def marked_late(seed: int) -> pd.DataFrame:
    frame = shop(seed, length=5, effect=300)
    return frame.assign(ad=frame.ad.shift(1, fill_value=0))


def noisy_campaign(seed: int) -> pd.DataFrame:
    frame = shop(seed, length=20, effect=0, days=700)
    return frame.assign(sales=1000 + (frame.sales - 1000) * (1 + 1.5 * frame.ad))


def slow_waves(seed: int) -> pd.DataFrame:
    """Smooth waves that a wandering level does not foresee, under an idle campaign that is still running."""
    frame = shop(seed, start=370, effect=0, days=400)
    return frame.assign(sales=frame.sales / 6 + 2000 + 900 * np.sin(2 * np.pi * frame.index / 150 + seed))


SCENARIOS: dict[str, Scenario] = {
    "classic": from_the_model,
    "every fourth week": every_fourth_week,
    "borrowed from later sales": borrowed_sales,
    "AR(1) noise, 0.7": autocorrelated,
    "carry-over 0.9": partial(from_the_model, effect="carry-over 0.9"),
    "cycle that grows with the level": growing_cycle,
    "hump": partial(from_the_model, effect="hump"),
    "idle": partial(from_the_model, effect="none"),
    "heavy tails (t, 3 degrees)": heavy_tails,
    "huge sale day outside the campaign": sale_day,
    "counts of 0 to 5": small_counts,
    "steady growth, still running": partial(steady_growth, running=True),
    "idle on a sharp yearly peak": idle_on_a_peak,
    "idle on a smooth yearly peak": partial(idle_on_a_peak, sharp=False),
    "200 controls over 120 days": many_controls,
    **CALENDARS,
}
BREAKS: dict[str, Scenario] = {
    "autocorrelation": echoes,
    "missed cycle": missed_cycle,
    "outliers": marked_late,
    "changing variance": noisy_campaign,
    "false alarms": slow_waves,
}
