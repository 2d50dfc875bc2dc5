"""The split of a budget among channels that adds most sales, on average over the posterior."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import interpolate, optimize

from kikime.ad_effect.results.mix import Curve
from kikime.core.checks import check
from kikime.core.errors import InputError, require_choice, require_positive
from kikime.core.posterior import interval
from kikime.core.result import Result
from kikime.core.text import amount, chance, count, listed

if TYPE_CHECKING:  # Matplotlib is slow to import, and a fit does not need it.
    from matplotlib.figure import Figure

type Bounds = float | Mapping[str, float | tuple[float, float]]

USUAL_BOUNDS = 0.5
_KNOTS, _STARTS = 9, 8
_LIKELY = 0.75


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Allocation(Result):
    """A budget for some periods, split as at present and as is best. `gains` are draws of the difference in sales."""

    split: pd.DataFrame
    gains: np.ndarray
    periods: int
    unit: str

    @property
    def gain(self) -> pd.Series:
        """What the planned split adds over the present one: `mean`, and `lower` and `upper` of its 95% interval."""
        return pd.Series([self.gains.mean(), *interval(self.gains)], ["mean", "lower", "upper"])

    @property
    def probability_better(self) -> float:
        """The probability that the planned split sells more than the present one."""
        return float(np.mean(self.gains > 0))

    def _answer(self) -> str:
        split = self.split
        moves = (split["planned"] - split["current"]).sort_values()
        budget = f"{amount(split['current'].sum())} over {count(self.periods, self.unit)}"
        if moves.clip(0).sum() < 0.005 * split["current"].sum():
            return f"Keep the present split of {budget}: no move within the bounds is expected to add sales."
        large = moves[moves.abs() > 0.05 * moves.abs().max()]
        less, more = _some(large.index[large < 0].tolist()), _some(large.index[large > 0].tolist()[::-1])
        move = f"{amount(moves.clip(0).sum())} from {less} to {more}"
        mean, lower, upper = (amount(each, self.gain.abs().max()) for each in self.gain)
        odds = f"(95% interval {lower} to {upper}), and the chance that it beats the present split is "
        outcome = f"That adds about {mean} to sales {odds}{chance(self.probability_better)}."
        if self.probability_better < _LIKELY:
            return f"No move is clearly better than the present split of {budget}. The best bet moves {move}. {outcome}"
        return f"Of {budget}, move {move}. {outcome}"

    def summary(self) -> pd.DataFrame:
        """Each channel's `current` and `planned` spend, the `change` in per cent, and whether that is `beyond_seen`."""
        return self.split

    def plot(self, kind: str = "allocation") -> "Figure":
        """The present and the planned spend."""
        from kikime.ad_effect.results import mix_plots  # Slow to import.

        require_choice("kind", kind, ["allocation"])
        return mix_plots.allocation(self.split)


def _some(names: list[str]) -> str:
    return listed(names if len(names) <= 4 else [*names[:3], f"{len(names) - 3} others"])


def allocate(curves: Mapping[str, Curve], budget: float | None, periods: int, bounds: Bounds, unit: str) -> Allocation:
    """Each channel keeps the timing of its last year, and is scaled up or down. One that was off all year stays off."""
    present = pd.Series({name: each.today * periods for name, each in curves.items()})
    if np.count_nonzero(present) < 2:
        raise InputError("Splitting a budget needs two channels or more that had spend in the last year.")
    if budget is not None:
        require_positive("budget", budget)
    current = present * (budget / present.sum() if budget else 1)
    limits = _limits(current, bounds)
    per_factor = np.array([each.spend * periods for each in curves.values()])
    planned = current.sum() * _best_shares(
        list(curves.values()), limits / per_factor[:, None], per_factor / current.sum(), current / current.sum()
    )
    gains = sum(
        periods * (each.added(new) - each.added(old))
        for each, new, old in zip(curves.values(), planned / per_factor, current / per_factor, strict=True)
    )
    beyond = [each.is_beyond_seen(factor) for each, factor in zip(curves.values(), planned / per_factor, strict=True)]
    split = pd.DataFrame({"current": current, "planned": planned})
    split = split.assign(change=100 * (split["planned"] / current - 1), beyond_seen=beyond)
    names = split.index[split["beyond_seen"]].tolist()
    advice = f"The plan takes {_some(names)} beyond the spend that was seen, where the curve is a guess. Move in steps."
    checks = (check("spend seen", len(names), ok=not names, advice=advice),)
    return Allocation(split=split, gains=np.asarray(gains), periods=periods, unit=unit, checks=checks, notes=())


def _limits(current: pd.Series, bounds: Any) -> np.ndarray:
    """The least and the most for each channel, shaped (channel, 2). A pair gives them as amounts."""
    given = bounds if isinstance(bounds, Mapping) else dict.fromkeys(current.index, bounds)
    for name in given:
        require_choice("A channel in bounds", name, current.index)
    limits = []
    for name, spend in current.items():
        match given.get(name, USUAL_BOUNDS):
            case numbers.Real() as share if 0 <= float(share) <= 10:
                limits.append([spend * max(1 - float(share), 0), min(spend * (1 + float(share)), current.sum())])
            case (numbers.Real() as low, numbers.Real() as high) if 0 <= float(low) <= float(high):
                limits.append([float(low), max(float(low), min(float(high), current.sum()))])
            case other:
                raise InputError(
                    f"bounds must be a share such as 0.5, for up to 50% more or less; or for each channel, such a "
                    f"share or a pair (least, most). It cannot be {other!r}."
                )
    least, most = np.sum(limits, axis=0)
    if not least <= current.sum() * (1 + 1e-9) or most < current.sum() * (1 - 1e-9):
        raise InputError(
            f"The bounds allow {amount(least)} to {amount(most)}, and the budget is {amount(current.sum())}."
        )
    return np.array(limits)


def _best_shares(
    curves: list[Curve], factors: np.ndarray, share_per_factor: np.ndarray, current: pd.Series
) -> np.ndarray:
    """SLSQP on a spline of each mean curve between its least and most `factors`.

    An S-shaped curve can have two peaks, so it starts from several places.
    """
    limits, splines = factors * share_per_factor[:, None], []
    for each, (low, high), share in zip(curves, factors, share_per_factor, strict=True):
        knots = low + max(high - low, 1e-3) * np.linspace(0, 1, _KNOTS) ** (1.5 if low < high / 5 else 1)
        splines.append(interpolate.CubicSpline(knots * share, [each.added(knot).mean() for knot in knots]))
    size = sum(abs(spline(high)) for spline, (_, high) in zip(splines, limits, strict=True)) or 1.0

    def loss(shares: np.ndarray) -> tuple[float, np.ndarray]:
        found = np.array([[spline(share), spline(share, 1)] for spline, share in zip(splines, shares, strict=True)])
        return -found[:, 0].sum() / size, -found[:, 1] / size

    whole, rng = optimize.LinearConstraint(np.ones(len(curves)), 1, 1), np.random.default_rng(0)
    starts = [current.to_numpy().clip(*limits.T), *rng.uniform(limits[:, 0], limits[:, 1], (_STARTS, len(curves)))]
    fits = [
        optimize.minimize(loss, start, jac=True, method="SLSQP", bounds=limits, constraints=whole, tol=1e-10)
        for start in starts
    ]
    return min(fits, key=lambda fit: (abs(fit.x.sum() - 1) > 1e-6, round(fit.fun, 9))).x.clip(*limits.T)
