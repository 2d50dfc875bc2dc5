"""The fitted study: its answer in words, tables and plots."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kikime.ad_effect.data.series import Series
from kikime.ad_effect.inference import breakdown
from kikime.ad_effect.model.design import Spec
from kikime.ad_effect.results.placebo import Placebo, run_placebos
from kikime.ad_effect.results.wording import Wording, after_effect
from kikime.core.checks import Check
from kikime.core.errors import InputError, Option, require_choice
from kikime.core.posterior import interval
from kikime.core.result import BayesianStudy
from kikime.core.text import count, listed

if TYPE_CHECKING:  # Matplotlib is slow to import, and a fit does not need it.
    from matplotlib.figure import Figure

type Cost = float | Mapping[str, float]

_TRIALS = 8


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AdEffect(BayesianStudy):
    """What the campaigns added to sales. `posterior` holds the draws of each summary row, chain after chain.

    `caveats` follow the answer in the headline. If it is `judged_by_placebo`, the placebos run when `trust` or
    `diagnostics()` first needs their verdict.
    """

    series: Series
    spec: Spec
    posterior: dict[str, np.ndarray]
    by_period: pd.DataFrame
    breakdown: pd.DataFrame
    caveats: tuple[str, ...]
    judged_by_placebo: bool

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

    def campaigns(self, by: str | None = None) -> pd.DataFrame:
        """For each campaign: lift with its 95% interval, in per cent, and its after-effect.

        With `by` as "flight", "month", "quarter" or "year", there is a row for each such part of each campaign.
        """
        if by is not None:
            return self._parts(by)
        rows = {}
        for name, exposure in self.series.exposure.items():
            lift = self.samples[f"lift[{name}]"]
            rows[name] = {
                "periods": int((exposure * self.series.trading > 0).sum()),
                **dict(zip(["lift", "lower", "upper"], [lift.mean(), *interval(lift)], strict=True)),
                "percent": np.mean(self.samples.get(f"lift_percent[{name}]", np.nan)),
                "probability_positive": np.mean(lift > 0),
                "half_life": np.median(self.samples.get(f"half_life[{name}]", np.nan)),
            }
            if f"borrowed[{name}]" in self.samples:
                rows[name]["after_effect"] = after_effect(self.samples, name)[0]
                rows[name]["gross_lift"] = self.samples.get(f"gross_lift[{name}]", lift).mean()
        return pd.DataFrame.from_dict(rows, orient="index")

    def _parts(self, by: str) -> pd.DataFrame:
        require_choice("by", by, breakdown.KINDS)
        table = self.breakdown
        if table.empty:
            raise InputError("This saved result has no lift by flight or month. Fit its data again to get that.")
        if by not in set(table["by"]):
            raise InputError(f"Lift by {by} needs dates. Name the date column with ", Option("date"), ".")
        parts = table[table["by"] == by].drop(columns="by").rename(columns={"part": by}).reset_index(drop=True)
        return parts.astype({"flight": int}) if by == "flight" else parts

    @property
    def after_effects(self) -> tuple[str, ...]:
        """For each campaign, a sentence on whether its effect stops, lingers, or is borrowed from later sales."""
        is_fitted = any(name.startswith("borrowed[") for name in self.samples)
        return self._wording.after_effects() if is_fitted else ()

    def payback(self, cost: Cost, margin: float) -> pd.DataFrame:
        """Whether the margin on the added sales covers the cost, given in total or as {campaign: cost}.

        `return` is margin * lift / cost, so 1 is breaking even; `lower` and `upper` are its 95% interval.
        """
        if self.series.is_rate:
            raise InputError(
                f"{self.series.sales_name!r} is a rate, which has no margin. Fit the sales to get a payback."
            )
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

    def placebo(self, length: int | None = None, trials: int = _TRIALS) -> Placebo:
        """Refit pretend campaigns where none ran: like the real ones, or one flight of `length` periods."""
        if length is None and trials == _TRIALS and isinstance(self._usual_placebo, Placebo):
            return self._usual_placebo
        return self._run_placebos(length, trials)

    def _run_placebos(self, length: int | None, trials: int) -> Placebo:
        real = (float(self.samples["lift"].mean()), *map(float, interval(self.samples["lift"])))
        lift = self.by_period["lift"].to_numpy()
        return run_placebos(self.series, self.spec, lift, real, length=length, trials=trials, seed=self.seed)

    @cached_property
    def _usual_placebo(self) -> Placebo | None:
        try:
            return self._run_placebos(None, _TRIALS)
        except InputError:
            return None

    def _every_check(self) -> tuple[Check, ...]:
        placebo = self._usual_placebo if self.judged_by_placebo and self.reliable else None
        return self.checks + (placebo.checks if placebo else ())

    def plot(self, kind: str = "overview") -> "Figure":
        """One of "overview", "data", "level", "effect", "zoom", "fit", "cumulative" or "trace"."""
        from kikime.ad_effect.results import plots  # Slow to import.

        require_choice("kind", kind, [*plots.OVER_TIME, "trace"])
        if kind == "trace":
            return plots.trace(pd.DataFrame(self.samples))
        series = self.series
        periods = self.by_period.assign(**{f"true_{name}": values for name, values in series.truth.items()})
        return plots.OVER_TIME[kind](plots.Periods(periods, series.sales_name, series.timeline.unit, series.is_rate))

    def _tables(self) -> dict[str, pd.DataFrame]:
        tables = {"periods": self.by_period, "campaigns": self.campaigns().rename_axis("campaign")}
        return tables | {f"lift_by_{by}": self._parts(by) for by in self.breakdown["by"].unique()}

    @property
    def _wording(self) -> Wording:
        return Wording(self.series, self.samples)

    @property
    def still_running(self) -> bool:
        """Whether a campaign is on in the last period with sales, so that the lift is the lift to date."""
        return bool(self.series.on[self.series.observed][-1])

    @property
    def question(self) -> str:
        return f"What did {self._wording.subject} {'do' if self.series.is_rate else 'add'} to {self.series.sales_name}?"

    @property
    def scope(self) -> str:
        series, timeline = self.series, self.series.timeline
        counts = {"with no sales figure": np.isnan(series.sales).sum(), "closed": np.sum(series.trading == 0)}
        kinds = [f"{series.on.sum():,} of them with a campaign", *(f"{n:,} {kind}" for kind, n in counts.items() if n)]
        return f"{count(len(timeline), timeline.unit)} from {timeline.name(0)} to {timeline.name(-1)}, {listed(kinds)}."

    def _answer(self) -> str:
        sentences = [self._wording.answer(self.still_running), *self.caveats]
        if not self.series.controls and "yearly" not in self.spec.cycles:
            sentences.append(
                "With no control series and no yearly cycle, this includes whatever else happened on those dates."
            )
        if any(exposure[self.series.observed].all() for exposure in self.series.exposure.values()):
            sentences.append("Spend was never zero, so the sales without it are an extrapolation.")
        return " ".join(sentences)

    @property
    def decision(self) -> str:
        return self._wording.decision()
