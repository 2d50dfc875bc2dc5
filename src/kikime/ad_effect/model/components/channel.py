"""A channel: spend that carries over, with diminishing returns.

    stock[t] = carry * stock[t-1] + (1 - carry) * spend[t - delay]
    added[t] = size * (coefficient + drift[t]) * hill(stock[t]) / the mean of hill(stock)

`size` is what it adds in a usual period. It is a parameter, and so can have mass at zero. The coefficient is about 1,
and is integrated out with all the others; that takes up the steep trade-offs between the size, the curve and the other
channels. stan/ad_effect.stan builds the same effect in `channel_effect`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from kikime.ad_effect.data.series import Series
from kikime.ad_effect.model.components.base import Component, Effect, Regression, padded, parameter_places
from kikime.ad_effect.model.components.carryover import half_life, most_carry, tail_length
from kikime.core.compiled import kernel

IDLE, PROMPT = 0.15, 0.7  # The prior probabilities of a size of zero, and of no delay.
SHARE = 0.17  # The scale of the size's prior, for all channels together, as a share of sales.
SIZE_POWER = 2  # Spreads the size over orders of magnitude. A flatter prior would favour saturated curves.
COEFFICIENT_SD, DRIFT_SD = 0.2, 0.15
LOG_HALF, LOG_SLOPE = (0.3, 0.7), (0.17, 0.35)  # The mean and the sd of the logs; half-saturation is over usual spend.
CARRY_POWER = 1.5
_LEAST_ON = 0.4  # A channel that runs in flights does more in each of its periods, up to this point.
_MOST_WAVES = 3


class Parameters(NamedTuple):
    """Each is (draw,)."""

    size: np.ndarray
    half: np.ndarray  # The stock at which the effect is half its ceiling.
    slope: np.ndarray  # Above 1, the curve is S-shaped.
    carry: np.ndarray
    delay: np.ndarray  # In periods.
    drift: np.ndarray  # About the sd of the coefficient over time.


def hill(stock: np.ndarray, half: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """The share of the ceiling that a `stock` (draw, period) reaches."""
    odds = np.exp(slope[:, None] * np.log(stock / half[:, None] + 1e-12))
    return odds / (1 + odds)


@kernel
def adstock(spend: np.ndarray, carry: np.ndarray, delay: np.ndarray) -> np.ndarray:
    """Shaped (draw, period). A delay between two whole numbers of periods is shared between them."""
    stock = np.zeros((len(carry), len(spend)))
    for d in range(len(carry)):
        lag, state = int(delay[d]), 0.0
        later, before = delay[d] - lag, 0.0
        for t in range(lag, len(spend)):
            arriving, before = (1 - later) * spend[t - lag] + later * before, spend[t - lag]
            state = carry[d] * state + (1 - carry[d]) * arriving
            stock[d, t] = state = state if state > 1e-30 else 0.0  # Subnormal numbers are very slow.
    return stock


@dataclass(frozen=True)
class Channel(Effect):
    """Arrays cover its window. `spend` is over the `usual` spend of a period in which it runs.

    The first `known` periods end with the last known sales. `waves` (period, column) are the principal components of a
    random walk about its mean. `share` is its part of the size that the prior gives all channels.
    """

    name: str
    window: slice
    spend: np.ndarray
    usual: float
    known: int
    waves: np.ndarray
    carryover: bool
    days: float
    share: float
    scale: float = 1.0
    limit: float = 1.0

    @property
    def free(self) -> list[bool]:
        """Which it has of the `Parameters`."""
        return [True, True, True, self.carryover, self.carryover, self.waves.shape[1] > 0]

    @property
    def parameters(self) -> int:
        return sum(self.free)

    @cached_property
    def priors(self) -> dict[str, float]:
        """The constants of its priors, under their names in the Stan program."""
        return {
            "size_scale": self.scale,
            "size_limit": self.limit,
            "periods_on": float(np.count_nonzero(self.spend[: self.known])),
            "most_stock_carry": most_carry(self.days) * self.carryover,
            "delay_scale": 3 / np.sqrt(self.days) * self.carryover,
        }

    def values(self, normal: np.ndarray) -> Parameters:
        """The priors."""
        z, priors = np.zeros((6, len(normal))), self.priors
        z[self.free] = normal.T
        size = self.scale * (1 - z[0] / special.ndtri(IDLE)).clip(0) ** SIZE_POWER
        return Parameters(
            size=self.limit * np.tanh(size / self.limit),
            half=np.exp(LOG_HALF[0] + LOG_HALF[1] * z[1]),
            slope=np.exp(LOG_SLOPE[0] + LOG_SLOPE[1] * z[2]),
            carry=priors["most_stock_carry"] * special.ndtr(z[3]) ** CARRY_POWER,
            delay=priors["delay_scale"] * (z[4] - special.ndtri(PROMPT)).clip(0),
            drift=DRIFT_SD * -special.ndtri(special.ndtr(-z[5]) / 2),
        )

    @property
    def prior_mean(self) -> np.ndarray:
        return np.pad([1.0], (0, self.waves.shape[1]))

    def prior_sd(self, normal: np.ndarray) -> np.ndarray:
        drift = np.repeat(self.values(normal).drift[:, None], self.waves.shape[1], axis=1)
        return np.column_stack([np.full(len(normal), COEFFICIENT_SD), drift])

    def _curve(self, values: Parameters) -> tuple[np.ndarray, np.ndarray]:
        """The effect (draw, period) and its ceiling (draw,), for a coefficient of 1."""
        reached = hill(adstock(self.spend, values.carry, values.delay), values.half, values.slope)
        # The floor is for a delay that puts all of a late burst past the last known sales.
        ceiling = values.size / (reached[:, : self.known].sum(axis=1) / self.priors["periods_on"] + 1e-3)
        return reached * ceiling[:, None], ceiling

    @cached_property
    def _basis(self) -> np.ndarray:
        return np.column_stack([np.ones(len(self.spend)), self.waves])

    def columns(self, normal: np.ndarray) -> np.ndarray:
        return self._curve(self.values(normal))[0][..., None] * self._basis

    def added(self, normal: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        return self._curve(self.values(normal))[0] * (coefficients @ self._basis.T)

    def rows(self, normal: np.ndarray, coefficients: np.ndarray, unit: float) -> dict[str, np.ndarray]:
        values, known = self.values(normal), self.known
        (curve, ceiling), path = self._curve(values), coefficients @ self._basis[:known].T
        effect = unit * np.einsum("dt,dt->d", curve[:, :known], path) / (self.usual * self.spend[:known].sum())
        rows = {"effect": effect, "ceiling": unit * ceiling * path[:, -1].clip(0)}
        rows |= {"half_saturation": values.half * self.usual, "slope": values.slope}
        if self.waves.shape[1]:
            rows["sd_effect"] = values.drift * effect
        if self.carryover:
            rows |= {"carryover": values.carry, "half_life": half_life(values.carry), "delay": values.delay}
        return {f"{row}[{self.name}]": draws for row, draws in rows.items()}

    def sized(self, noise: float, rough: float, sales: float, most: np.ndarray) -> "Channel":
        """Its yardstick is its share of the sales, unless it plainly does more, as when a launch multiplies them."""
        limit = np.sum(most[self.window][: self.known]) / self.priors["periods_on"]
        return replace(self, scale=max(SHARE * self.share * sales, rough / 10), limit=float(limit))

    def rough_columns(self, periods: int) -> np.ndarray:
        """A middling curve; then one that lingers, or else saturates early; then a straight line."""
        carry = most_carry(self.days) * self.carryover * np.array([0.25, 0.75, 0])
        halves = np.array([1.5, 1.5 if self.carryover else 0.3, 10])
        columns = hill(adstock(self.spend, carry, np.zeros(3)), halves, np.ones(3)).T
        return np.pad(columns, [(self.window.start, periods - self.window.stop), (0, 0)])


def channel(series: Series, name: str, *, shape: str, carryover: bool) -> Channel:
    """The component for one of a series' channels."""
    spend, days, count = series.exposure[name], series.timeline.period_days, len(series.channels)
    on = np.flatnonzero(spend)
    window = slice(int(on[0]), min(int(on[-1]) + 1 + tail_length(days) * carryover, len(spend)))
    spend, known = spend[window], min(series.known, window.stop) - window.start
    past = spend[:known]
    width = min(_MOST_WAVES, 40 // count, int(np.count_nonzero(past)) // 8) * (shape != "constant")
    harmonics = np.arange(1, width + 1)
    time = (np.arange(len(spend)) + 0.5) / (on[-1] + 1 - on[0])
    waves = np.cos(np.pi * np.outer(time.clip(max=1), harmonics)) / harmonics
    usual = float(past[past > 0].mean())
    return Channel(
        name=name,
        window=window,
        spend=spend / usual,
        usual=usual,
        known=known,
        waves=waves - np.average(waves[:known], axis=0, weights=past),
        carryover=carryover,
        days=days,
        share=1 / count / max(np.count_nonzero(past) / series.known, _LEAST_ON),
    )


def earlier_spend(series: Series, sales: float) -> list[Regression]:
    """What is left of spend from before the data starts, if a channel was running then. It is no part of any lift."""
    days, first = series.timeline.period_days, np.flatnonzero(series.observed)[0]
    running = [series.exposure[name][first : first + series.timeline.periods_in(2)].any() for name in series.channels]
    if not any(running):
        return []
    time = (np.arange(len(series.sales)) - first).clip(0, 2 * tail_length(days))
    columns = (most_carry(days) * np.array([0.3, 0.8])) ** time[:, None]
    return [Regression("earlier spend", columns, np.full(2, 0.13 * np.mean(running) * sales))]


def stan_data(places: Iterable[tuple[Component, slice, slice]], periods: int, parameters: int) -> dict[str, Any]:
    """The channels' part of the Stan program's data, from the model's `places`."""
    found = [(each, own) for each, own, _ in places if isinstance(each, Channel)]
    channels = [each for each, _ in found]
    return {
        "M": len(found),
        "V": _MOST_WAVES,
        "idle": IDLE,
        "prompt": PROMPT,
        "powers": [SIZE_POWER, CARRY_POWER],
        "log_half": LOG_HALF,
        "log_slope": LOG_SLOPE,
        "drift_sd": DRIFT_SD,
        "known": [each.known for each in channels],
        "channel_parameters": [parameter_places(each.free, own, np.full(6, parameters + 1)) for each, own in found],
        "spend": [padded(each.spend, periods) for each in channels],
        "waves": [padded(each.waves, periods, _MOST_WAVES) for each in channels],
        **{
            name: [each.priors[name] for each in channels]
            for name in ("size_scale", "size_limit", "periods_on", "most_stock_carry", "delay_scale")
        },
    }
