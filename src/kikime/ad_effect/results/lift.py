"""The fitted study: its answer in words, tables and plots."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kikime.ad_effect.data.prepare import Series
from kikime.ad_effect.model.design import Spec
from kikime.ad_effect.results.placebo import Placebo, run_placebos
from kikime.core.errors import InputError, require_choice
from kikime.core.posterior import interval
from kikime.core.result import BayesianStudy
from kikime.core.text import amount, chance, count

if TYPE_CHECKING:  # Matplotlib is slow to import, and a fit does not need it.
    from matplotlib.figure import Figure

type Cost = float | Mapping[str, float]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AdEffect(BayesianStudy):
    """What the campaigns added to sales. `posterior` holds the draws of each summary row, chain after chain."""

    series: Series
    spec: Spec
    posterior: dict[str, np.ndarray]
    by_period: pd.DataFrame

    @property
    def samples(self) -> Mapping[str, np.ndarray]:
        """Lift, effects, controls and scales."""
        return self.posterior

    @property
    def probability_positive(self) -> float:
        """The probability that the total lift is above zero."""
        return float(np.mean(self.samples["lift"] > 0))

    def periods(self) -> pd.DataFrame:
        """For each period: sales, the baseline without campaigns, the fit, lift and cumulative lift, with 95% bands."""
        return self.by_period

    def campaigns(self) -> pd.DataFrame:
        """For each campaign: lift with its 95% interval, in per cent, and the after-effect's median half-life."""
        rows = {}
        for name, exposure in self.series.exposure.items():
            lift = self.samples[f"lift[{name}]"]
            rows[name] = {
                "periods": int((exposure > 0).sum()),
                **dict(zip(["lift", "lower", "upper"], [lift.mean(), *interval(lift)], strict=True)),
                "percent": np.mean(self.samples.get(f"lift_percent[{name}]", np.nan)),
                "probability_positive": np.mean(lift > 0),
                "half_life": np.median(self.samples.get(f"half_life[{name}]", np.nan)),
            }
        return pd.DataFrame.from_dict(rows, orient="index")

    def payback(self, cost: Cost, margin: float) -> pd.DataFrame:
        """Whether the margin on the added sales covers the cost, given in total or as {campaign: cost}.

        `return` is margin * lift / cost, so 1 is breaking even; `lower` and `upper` are its 95% interval.
        """
        if not isinstance(margin, numbers.Real) or not 0 < margin <= 1:
            raise InputError(
                f"margin is the share of sales that you keep, between 0 and 1 (30% is 0.3), not {margin!r}."
            )
        rows = {}
        for name, (spent, lift) in self._costs(cost).items():
            if not isinstance(spent, numbers.Real) or not 0 < spent < np.inf:
                raise InputError(f"cost must be a number above zero, not {spent!r}.")
            returns = margin * lift / spent
            rows[name] = {
                "cost": spent,
                "profit": margin * lift.mean() - spent,
                **dict(zip(["return", "lower", "upper"], [returns.mean(), *interval(returns)], strict=True)),
                "probability_break_even": np.mean(returns >= 1),
            }
        return pd.DataFrame.from_dict(rows, orient="index")

    def _costs(self, cost: Cost) -> dict[str, tuple[Any, np.ndarray]]:
        if not isinstance(cost, Mapping):
            return {"total": (cost, self.samples["lift"])}
        for name in cost:
            require_choice("A campaign in cost", name, self.series.exposure)
        each = {name: (spent, self.samples[f"lift[{name}]"]) for name, spent in cost.items()}
        if len(each) == len(self.series.exposure) and all(isinstance(spent, numbers.Real) for spent in cost.values()):
            each.setdefault("total", (sum(cost.values()), self.samples["lift"]))
        return each

    def placebo(self, length: int | None = None, trials: int = 8) -> Placebo:
        """Refit pretend campaigns of `length` periods (by default as long as the real ones) before the first one."""
        real = (float(self.samples["lift"].mean()), *map(float, interval(self.samples["lift"])))
        return run_placebos(self.series, self.spec, real, length=length, trials=trials, seed=self.seed)

    def plot(self, kind: str = "overview") -> "Figure":
        """One of "overview", "data", "level", "effect", "zoom", "fit", "cumulative" or "trace"."""
        from kikime.ad_effect.results import plots  # Slow to import.

        require_choice("kind", kind, [*plots.OVER_TIME, "trace"])
        if kind == "trace":
            return plots.trace(pd.DataFrame(self.samples))
        series = self.series
        periods = self.by_period.assign(**{f"true_{name}": values for name, values in series.truth.items()})
        return plots.OVER_TIME[kind](plots.Periods(periods, series.sales_name, series.timeline.unit))

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"periods": self.by_period, "campaigns": self.campaigns().rename_axis("campaign")}

    @property
    def _subject(self) -> str:
        return "the campaign" if len(self.series.exposure) == 1 else f"the {len(self.series.exposure)} campaigns"

    @property
    def still_running(self) -> bool:
        """Whether a campaign is on in the last period with sales, so that the lift is the lift to date."""
        last = np.flatnonzero(~np.isnan(self.series.sales))[-1]
        return any(exposure[last] > 0 for exposure in self.series.exposure.values())

    @property
    def question(self) -> str:
        return f"What did {self._subject} add to {self.series.sales_name}?"

    @property
    def scope(self) -> str:
        timeline = self.series.timeline
        missing = int(np.isnan(self.series.sales).sum())
        on = int(np.any(list(self.series.exposure.values()), axis=0).sum())
        return (
            f"{count(len(timeline), timeline.unit)} from {timeline.name(0)} to {timeline.name(-1)}, {on:,} of them "
            f"with a campaign{f' and {missing:,} with no sales figure' if missing else ''}."
        )

    def _answer(self) -> str:
        lift, name = self.samples["lift"], self.series.sales_name
        lower, upper = interval(lift)
        mean, low, high = (amount(value, max(-lower, upper)) for value in (lift.mean(), lower, upper))
        percent = f", or {self.samples['lift_percent'].mean():+.1f}%" if "lift_percent" in self.samples else ""
        so_far = " to date" if self.still_running else ""
        if lower > 0:
            claim = f"{self._subject.capitalize()} added about {mean} to {name}{so_far}"
        elif upper < 0:
            claim = f"With {self._subject}, {name} changed by about {mean}{so_far}"
        else:
            claim = f"There is no clear effect of {self._subject} on {name}{so_far}: the estimate is {mean}"
        answer = (
            f"{claim}{percent} (95% interval {low} to {high}); the chance that the lift is positive is "
            f"{chance(self.probability_positive)}."
        )
        if not self.series.controls and "yearly" not in self.spec.cycles:
            answer += (
                " With no control series and no yearly cycle, this includes whatever else happened on those dates."
            )
        if any(exposure[~np.isnan(self.series.sales)].all() for exposure in self.series.exposure.values()):
            answer += " Spend was never zero, so the sales without it are an extrapolation."
        return answer

    @property
    def decision(self) -> str:
        lower, upper = interval(self.samples["lift"])
        low, high = (amount(value, max(-lower, upper)) for value in (lower, upper))
        if lower > 0:
            return (
                f"Compare the cost with your margin on these sales. Below the margin on {low}, {self._subject} very "
                f"likely paid off; above the margin on {high}, very likely not."
            )
        if upper < 0:
            return "Find out what else changed on those dates before you spend on this again."
        return (
            f"This is not proof of no effect: the lift may be as large as {high}. If that would be worth the cost, "
            "test again, with a control region that sees no ads."
        )
