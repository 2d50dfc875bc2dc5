"""Media mixes whose curves and carry-over are not kikime's own, with the truth about each channel."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import signal

type Curve = Callable[[np.ndarray], np.ndarray]

# Each takes the stock over its usual size, and a number from 0 to 1 that varies the bend.
CURVES: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "exponential": lambda x, u: -np.expm1(-x * (0.5 + 1.5 * u)),
    "S-shaped": lambda x, u: 1 / (1 + ((0.6 + 0.8 * u) / (x + 1e-9)) ** 2.2),
    "nearly linear": lambda x, u: x ** (0.85 + 0.15 * u),
}
KINDS = [*CURVES, "delayed peaks", "spend follows the season"]
AHEAD = 13


@dataclass(frozen=True)
class Mix:
    """`frame` has `AHEAD` more weeks than a fit should see. `added` gives what a channel adds for any spend."""

    frame: pd.DataFrame
    added: dict[str, Curve]

    @property
    def past(self) -> pd.DataFrame:
        return self.frame.iloc[:-AHEAD]

    @property
    def channels(self) -> list[str]:
        return list(self.added)


def _channel(kind: str, spend: np.ndarray, size: float, days: int, rng: np.random.Generator) -> Curve:
    lags, decay, bend = np.arange(12 * 7 // days) * days / 7, rng.uniform(0.05, 0.65), rng.random()
    weights = rng.uniform(0.3, 0.7) ** (lags - rng.uniform(0.5, 2)) ** 2 if kind == "delayed peaks" else decay**lags
    curve, usual = CURVES[kind if kind in CURVES else rng.choice(list(CURVES))], spend[spend > 0].mean()

    def shape(given: np.ndarray) -> np.ndarray:
        return curve(signal.lfilter(weights / weights.sum(), 1, given) / usual, bend)

    scale = size / shape(spend).mean()
    return lambda given: scale * shape(given)


def mix(kind: str, seed: int, *, channels: int = 4, periods: int = 156, days: int = 7, idle: bool = False) -> Mix:
    """Even channels are always on, and odd ones run in flights. If `idle`, the last two do nothing."""
    rng, periods = np.random.default_rng([KINDS.index(kind), seed]), periods + AHEAD
    year = 2 * np.pi * np.arange(periods) * days / 365.25 + rng.uniform(0, 7)
    season, price = np.sin(year) + 0.4 * np.cos(2 * year), rng.normal(size=periods)
    level = 1000 + np.cumsum(rng.normal(0, 1.5 * np.sqrt(days), periods)) + 90 * season - 20 * price
    level += rng.uniform(-50, 150) * np.linspace(0, 1, periods)
    sizes = rng.dirichlet(np.full(channels, 5)) * 1000 * rng.uniform(0.25, 0.7)
    sizes[-2:] *= not idle
    columns, added = {}, {}
    for at, size in enumerate(sizes):
        held = rng.integers(2, 6) * 7 // days
        on = np.repeat(rng.random(periods) < (0.45 if at % 2 else 1), held)[:periods]
        spend = rng.lognormal(4, 0.5) * on * np.repeat(rng.lognormal(0, 0.3, periods), held)[:periods]
        spend *= rng.lognormal(0, 0.3, periods) * np.exp(0.4 * season * (kind == "spend follows the season"))
        columns[f"x{at}"], added[f"x{at}"] = spend, _channel(kind, spend, size, days, rng)
        columns[f"true_x{at}"] = added[f"x{at}"](spend)
    sales = level + sum(columns[f"true_{name}"] for name in added) + rng.normal(0, rng.uniform(15, 40), periods)
    dates = pd.date_range("2022-01-03", periods=periods, freq=f"{days}D")
    return Mix(pd.DataFrame({"date": dates, "sales": sales, "c_price": price, **columns}), added)
