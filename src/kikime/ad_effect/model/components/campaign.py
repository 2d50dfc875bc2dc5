"""A campaign: a direct effect while it runs, and an after-effect that is absent, lingers, or is borrowed.

    direct[t] = exposure[t] * (mean + burst * exp(-age[t] / burst_time) + walk[t])

`age` counts from the start of each flight, so all flights share one burst. The walk is the article's random walk, as a
sum of its principal components. stan/ad_effect.stan builds the same effect in `campaign_effect`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from kikime.ad_effect.data.series import Series
from kikime.ad_effect.model.components.base import Component, Effect, padded, parameter_places
from kikime.ad_effect.model.components.carryover import carry_power, half_life, most_carry, tail_length
from kikime.core.compiled import kernel

SHAPES = ("flexible", "random_walk", "constant")
BORROWS, LINGERS = 0.15, 0.6  # Prior probabilities. The rest is that of no after-effect.
MEAN_SD, BURST_SD, STEP_SD = 10.0, 3.0, 2.0  # In units of a campaign's `size`.
_REPAYMENT_DAYS = 8.0


class Parameters(NamedTuple):
    """Each is (draw,). At most one of `carry` and `borrowed` is above zero."""

    carry: np.ndarray  # The share of each period's effect that passes to the next.
    borrowed: np.ndarray  # The share of the direct effect that later sales pay back.
    unpaid: np.ndarray  # The share of that debt that each period without the campaign leaves unpaid.
    step: np.ndarray
    burst_time: np.ndarray


@dataclass(frozen=True)
class Campaign(Effect):
    """Arrays run from its first period to its last. `exposure` has a mean of 1 while on; `usual` is its real mean.

    `size` is the yardstick of its priors. `walk` (period, column) times standard normals is a walk with steps of 1.
    """

    name: str
    window: slice
    exposure: np.ndarray
    age: np.ndarray
    walk: np.ndarray
    usual: float
    flights: np.ndarray
    shape: str
    carryover: bool
    days: float
    size: float = 1.0

    @property
    def free(self) -> list[bool]:
        """Which it has of the parameters for the after-effect, the repayment, the step and the burst's time."""
        return [self.carryover, self.carryover, self.shape != "constant", self.shape == "flexible"]

    @property
    def parameters(self) -> int:
        return sum(self.free)

    @cached_property
    def priors(self) -> dict[str, float]:
        """The constants of its priors, under their names in the Stan program."""
        lengths = self.flights[:, 1] - self.flights[:, 0]
        return {
            "most_carry": most_carry(self.days),
            "carry_power": carry_power(self.days),
            "repayment_time": _REPAYMENT_DAYS / self.days,
            # A tighter step loses coverage on hump-shaped effects. Over a long span, the walk's reach is held.
            "step_sd": STEP_SD * self.size * min(1, np.sqrt(50 / len(self.exposure))),
            "flight_length": lengths.mean(),
            "flight_spacing": np.diff(self.flights[:, 0]).mean() if len(lengths) > 1 else 1,
            "flight_count": len(lengths),
        }

    def values(self, normal: np.ndarray) -> Parameters:
        """The priors. One parameter sets the kind and the strength of the after-effect, with a flat part for none."""
        z, priors = np.zeros((4, len(normal))), self.priors
        z[self.free] = normal.T
        place = special.ndtr(z[0]) if self.carryover else np.full(len(normal), BORROWS)
        return Parameters(
            carry=priors["most_carry"] * ((place - 1 + LINGERS) / LINGERS).clip(0) ** priors["carry_power"],
            borrowed=(1 - place / BORROWS).clip(0) ** 1.5,
            unpaid=np.exp(-np.exp(-z[1] / 2) / priors["repayment_time"]),
            step=priors["step_sd"] * -special.ndtri(special.ndtr(-z[2]) / 2),
            burst_time=priors["flight_length"] / 5 * np.exp(z[3]),
        )

    def peak(self, carry: np.ndarray) -> np.ndarray:
        """How near to its long-run size a constant effect comes in these flights.

        Coefficients are sizes at this peak. A prior on the long-run size would reward slow carry-over in short flights.
        """
        length, spacing, count = (self.priors[f"flight_{name}"] for name in ("length", "spacing", "count"))
        return (1 - carry**length) * (1 - carry ** (count * spacing)) / (1 - carry**spacing)

    def prior_sd(self, normal: np.ndarray) -> np.ndarray:
        fixed = self.size * np.array([MEAN_SD, BURST_SD][: 1 + (self.shape == "flexible")])
        steps = np.repeat(self.values(normal).step[:, None], self.walk.shape[1], axis=1)
        return np.hstack([np.tile(fixed, (len(normal), 1)), steps])

    def columns(self, normal: np.ndarray) -> np.ndarray:
        values, first = self.values(normal), 1 + (self.shape == "flexible")
        direct = np.empty((len(normal), len(self.exposure), first + self.walk.shape[1]))
        direct[..., 0], direct[..., first:] = self.exposure, self.exposure[:, None] * self.walk
        if self.shape == "flexible":
            direct[..., 1] = self.exposure * self._burst(values)
        return self._spread_out(direct, values)

    def added(self, normal: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        values = self.values(normal)
        return self._spread_out((self.exposure * self._direct(values, coefficients))[..., None], values)[..., 0]

    def _burst(self, values: Parameters) -> np.ndarray:
        return np.exp(-(self.age / values.burst_time[:, None]).clip(max=50))

    def _direct(self, values: Parameters, coefficients: np.ndarray) -> np.ndarray:
        has_burst = self.shape == "flexible"
        direct = coefficients[:, :1] + coefficients[:, 1 + has_burst :] @ self.walk.T
        return direct + coefficients[:, 1:2] * self._burst(values) if has_burst else direct

    def _spread_out(self, direct: np.ndarray, values: Parameters) -> np.ndarray:
        length, inflow = self.window.stop - self.window.start, (1 - values.carry) / self.peak(values.carry)
        return after_effect(direct, self.exposure > 0, length, inflow, values.carry, values.borrowed, values.unpaid)

    def rows(self, normal: np.ndarray, coefficients: np.ndarray, unit: float) -> dict[str, np.ndarray]:
        values = self.values(normal)
        long_run = unit / self.usual / self.peak(values.carry)
        mean = self._direct(values, coefficients)[:, self.exposure > 0].mean(axis=1)
        rows = {"effect": mean * long_run * (1 - values.borrowed)}
        if self.shape != "constant":
            rows["sd_effect"] = values.step * long_run
        if self.shape == "flexible":
            rows["burst_time"] = values.burst_time
        if self.carryover:
            rows |= {"carryover": values.carry, "half_life": half_life(values.carry), "borrowed": values.borrowed}
        return {f"{row}[{self.name}]": draws for row, draws in rows.items()}

    def sized(self, noise: float, rough: float, sales: float, most: np.ndarray) -> "Campaign":
        """Its yardstick is the noise, unless its effect is plainly far larger."""
        return replace(self, size=max(noise, rough / 5))

    def rough_columns(self, periods: int) -> np.ndarray:
        """A constant effect, a burst and a lingering one."""
        simple = replace(self, shape="flexible", carryover=True, walk=self.walk[:, :0])
        plain, lingering = simple.columns(np.array([[-0.6, 0, 0, 0], [1.2, 0, 0, 0]]))
        wanted = np.array([True, self.shape != "constant" and self.age.any(), self.carryover])
        columns = np.column_stack([plain, lingering[:, 0]])[:, wanted]
        return np.pad(columns, [(self.window.start, periods - self.window.stop), (0, 0)])


def campaign(series: Series, name: str, *, shape: str, carryover: bool) -> Campaign:
    """The component for one of a series' campaigns."""
    exposure, timeline = series.exposure[name], series.timeline
    flights, on = series.flights(exposure > 0), np.flatnonzero(exposure)
    span = np.arange(on[0], on[-1] + 1)
    days = timeline.period_days
    tail = tail_length(days) * carryover
    # One column for every five periods follows a smooth effect as well as the whole walk does; one more for each
    # flight lets flights differ. Many campaigns share a budget.
    wanted = len(on) if shape == "random_walk" and len(on) <= 60 else min(10, 2 + len(on) // 6) + len(flights) - 1
    budget = max(5, 60 // len(series.exposure))
    width = min(wanted, len(on) - 1, budget) * (shape != "constant")
    walk = np.zeros((len(span), width))
    if width:
        walk[on[1:] - on[0]] = _principal_components(np.diff(on), width)
    return Campaign(
        name=name,
        window=slice(int(on[0]), min(int(on[-1]) + 1 + tail, len(exposure))),
        exposure=exposure[span] / exposure[on].mean(),
        age=(span - flights[np.searchsorted(flights[:, 0], span, side="right") - 1, 0]) * (exposure[span] > 0),
        walk=walk,
        usual=float(exposure[on].mean()),
        flights=flights,
        shape=shape,
        carryover=carryover,
        days=days,
    )


def _principal_components(steps: np.ndarray, count: int) -> np.ndarray:
    """The Karhunen-Loève basis of a random walk from zero, seen after steps of these lengths. Equal ones give sines."""
    precision = 1 / steps
    diagonal = precision + np.append(precision[1:], 0)
    values, vectors = linalg.eigh_tridiagonal(diagonal, -precision[1:], select="i", select_range=(0, count - 1))
    return vectors / np.sqrt(values)


@kernel
def after_effect(
    direct: np.ndarray,
    on: np.ndarray,
    length: int,
    inflow: np.ndarray,
    carry: np.ndarray,
    borrowed: np.ndarray,
    unpaid: np.ndarray,
) -> np.ndarray:
    """Direct effects (draw, period, column) with their after-effects, over `length` periods.

    lingering[t] = carry * lingering[t-1] + inflow * direct[t]. A share `borrowed` of the direct effect becomes a debt,
    which is paid back geometrically in the periods that the campaign is off.
    """
    draws, span, width = direct.shape
    added = np.empty((draws, length, width))
    for d in range(draws):
        state, left = np.zeros(width), 0.0  # What lingers, or else the debt; and the share of it that is left.
        into, keep, out = (
            (inflow[d], carry[d], carry[d]) if borrowed[d] == 0 else (borrowed[d], unpaid[d], unpaid[d] - 1)
        )
        for t in range(length):
            if t < span and on[t]:
                left = 1.0
                for k in range(width):
                    added[d, t, k] = carry[d] * state[k] + inflow[d] * direct[d, t, k]
                    state[k] = (keep if borrowed[d] == 0 else 1.0) * state[k] + into * direct[d, t, k]
            else:
                left *= keep
                rate = keep if left > 1e-12 else 0.0  # Numbers that are left to decay become subnormal, and very slow.
                for k in range(width):
                    added[d, t, k], state[k] = out * state[k], rate * state[k]
    return added


def stan_data(places: Iterable[tuple[Component, slice, slice]], periods: int, parameters: int) -> dict[str, Any]:
    """The campaigns' part of the Stan program's data, from the model's `places`."""
    found = [(each, own) for each, own, _ in places if isinstance(each, Campaign)]
    campaigns = [each for each, _ in found]
    widest = max([1, *(each.walk.shape[1] for each in campaigns)])
    # The first parameter that a shape leaves out stands for no after-effect.
    left_out = parameters + np.array([2, 1, 1, 1])
    return {
        "C": len(found),
        "W": widest,
        "borrows": BORROWS,
        "lingers": LINGERS,
        "span": [len(each.exposure) for each in campaigns],
        "walk_width": [each.walk.shape[1] for each in campaigns],
        "own_parameters": [parameter_places(each.free, own, left_out) for each, own in found],
        "exposure": [padded(each.exposure, periods) for each in campaigns],
        "age": [padded(each.age, periods) for each in campaigns],
        "walk": [padded(each.walk, periods, widest) for each in campaigns],
        "flights": [[each.priors[f"flight_{name}"] for name in ("length", "spacing", "count")] for each in campaigns],
        **{
            name: [each.priors[name] for each in campaigns]
            for name in ("most_carry", "carry_power", "repayment_time", "step_sd")
        },
    }
