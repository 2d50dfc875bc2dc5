"""What each channel returns, and how its sales would answer a change in its spend."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from kikime.ad_effect.data.future import YEAR
from kikime.ad_effect.data.series import Series, filled
from kikime.ad_effect.model.components.channel import adstock, hill
from kikime.core.posterior import interval

_CURVE_DRAWS = 1000


@dataclass(frozen=True)
class Curve:
    """A channel today: its last year of spend, `pattern`, at its latest coefficient. A factor scales that spend.

    `trading` weighs the periods. If effects multiply, `sales` are those of the same periods. `seen` is the lowest and
    the highest spend in the data. Draws are `odds` (draw, period), of which hill = odds / (1 + odds), and (draw,).
    """

    pattern: np.ndarray
    trading: np.ndarray
    sales: np.ndarray | None
    seen: tuple[float, float]
    today: float
    odds: np.ndarray
    slope: np.ndarray
    ceiling: np.ndarray

    def added(self, factor: float) -> np.ndarray:
        """Draws of what it would add in a mean period."""
        effect = self._effect(factor)
        if self.sales is None:
            return effect @ self.trading / len(self.trading)
        return (np.expm1(effect) * self._sales_without).mean(axis=1)

    def _effect(self, factor: float) -> np.ndarray:
        odds = self.odds * (factor**self.slope)[:, None]
        return self.ceiling[:, None] * odds / (1 + odds)

    @cached_property
    def _sales_without(self) -> np.ndarray:
        return self.sales * np.exp(-self._effect(1))

    @property
    def spend(self) -> float:
        """Its spend in a mean period, at a factor of 1."""
        return float(self.pattern.mean())

    def marginal(self) -> np.ndarray:
        """Draws of what one more unit of spend would add."""
        return (self.added(1.01) - self.added(0.99)) / (0.02 * self.spend)

    def is_beyond_seen(self, factor: float) -> bool:
        """Whether a quarter of the periods in which it runs would spend more, or less, than any in the data."""
        low, high = factor * np.quantile(self.pattern[self.pattern > 0], [0.25, 0.75])
        return bool(low < self.seen[0] * (1 - 1e-9) or high > self.seen[1] * (1 + 1e-9))


def curve(series: Series, samples: Mapping[str, np.ndarray], name: str, log: bool) -> Curve:
    """Of a channel that has been off for a year, `pattern` is the last year in which it ran, and `today` is zero."""
    spend, known = series.exposure[name], series.known
    year = min(series.timeline.periods_in(YEAR), known - int(np.flatnonzero(series.observed)[0]))
    today = float(spend[known - year : known].mean())
    end = known if today else max(int(np.flatnonzero(spend)[-1]) + 1, year)
    part, kept = slice(end - year, end), slice(None, None, -(-len(samples["lift"]) // _CURVE_DRAWS))
    rows = ("carryover", "delay", "half_saturation", "slope", "ceiling")
    carry, delay, half, slope, ceiling = (
        samples.get(f"{row}[{name}]", 0 * samples["lift"])[kept].copy() for row in rows
    )
    # The year repeats, so that its last spend has an after-effect too.
    reached = hill(adstock(np.tile(spend[part], 2), carry, delay)[:, year:], half, slope)
    seen = float(spend[series.observed].min()), float(spend.max())
    sales = filled(series.sales)[part] if log else None
    odds = reached / (1 - reached).clip(1e-12)
    return Curve(spend[part], series.trading[part], sales, seen, today, odds, slope, ceiling)


def _with_interval(name: str, draws: np.ndarray) -> dict[str, float]:
    lower, upper = interval(draws)
    return {name: draws.mean(), f"{name}_lower": lower, f"{name}_upper": upper}


def returns(
    series: Series, samples: Mapping[str, np.ndarray], curves: Mapping[str, Curve], margin: float
) -> pd.DataFrame:
    """A row for each channel. `share` is the lift as a part of all the sales in the data."""
    rows, sales = {}, np.sum(filled(series.sales) * (series.counted > 0))
    for name, each in curves.items():
        lift, spend = samples[f"lift[{name}]"], series.exposure[name].sum()
        rows[name] = {"spend": spend, **_with_interval("lift", lift), "share": lift.mean() / sales}
        rows[name] |= _with_interval("return", margin * lift / spend) | _with_interval(
            "marginal", margin * each.marginal()
        )
    return pd.DataFrame.from_dict(rows, orient="index")


def response(each: Curve) -> pd.DataFrame:
    """Spend and added sales in a mean period, from no spend to two and a half times the present."""
    factors = np.linspace(0, 2.5, 26)
    added = np.column_stack([each.added(factor) for factor in factors])
    lower, upper = interval(added)
    return pd.DataFrame(
        {
            "spend": factors * each.spend,
            "mean": added.mean(axis=0),
            "lower": lower,
            "upper": upper,
            "today": np.isclose(factors * each.spend, each.today),
            "beyond_seen": [each.is_beyond_seen(factor) for factor in factors],
        }
    )
