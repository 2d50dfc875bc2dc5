"""The fitted study: its answer in words, tables and plots."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kikime.ad_effect.data.future import QUARTER, Future
from kikime.ad_effect.data.series import Series
from kikime.ad_effect.inference import breakdown
from kikime.ad_effect.model.design import Spec
from kikime.ad_effect.results import mix
from kikime.ad_effect.results.allocation import USUAL_BOUNDS, Allocation, Bounds, allocate
from kikime.ad_effect.results.forecast import Holdout, forecast, history, hold_out
from kikime.ad_effect.results.payback import Cost, payback, require_amounts, require_margin
from kikime.ad_effect.results.placebo import Placebo, run_placebos
from kikime.ad_effect.results.wording import Wording, after_effect
from kikime.core.checks import Check
from kikime.core.errors import InputError, Option, chosen, require_choice, require_whole
from kikime.core.posterior import interval
from kikime.core.result import BayesianStudy, Result
from kikime.core.text import count, listed

if TYPE_CHECKING:  # Matplotlib is slow to import, and a fit does not need it.
    from matplotlib.figure import Figure

_TRIALS = 8
_NOT_SAVED = "This saved result has no {}. Fit its data again to get that."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AdEffect(BayesianStudy):
    """What the campaigns added to sales. `posterior` holds the draws of each summary row, chain after chain.

    `caveats` follow the answer in the headline. If it is `judged_by_placebo`, the placebos, and a forecast of held-out
    periods for a media mix, run when `trust` or `diagnostics()` first needs their verdict.
    """

    series: Series
    future: Future | None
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
            raise InputError(_NOT_SAVED.format("lift by flight or month"))
        if by not in set(table["by"]):
            raise InputError(f"Lift by {by} needs dates. Name the date column with ", Option("date"), ".")
        parts = table[table["by"] == by].drop(columns="by").rename(columns={"part": by}).reset_index(drop=True)
        return parts.astype({"flight": int}) if by == "flight" else parts

    @property
    def after_effects(self) -> tuple[str, ...]:
        """For each campaign, a sentence on whether its effect stops, lingers, or is borrowed from later sales."""
        is_fitted = any(name.startswith("borrowed[") for name in self.samples)
        return self._wording.after_effects() if is_fitted else ()

    def payback(self, cost: Cost | None = None, margin: float | None = None) -> pd.DataFrame:
        """Whether the margin on the added sales covers the cost: a total, {campaign: cost}, or else the spend columns.

        `return` is margin * lift / cost, so 1 is breaking even; `lower` and `upper` are its 95% interval.
        """
        return payback(self.series, self.samples, cost, margin)

    @cached_property
    def _curves(self) -> dict[str, mix.Curve]:
        if not self.series.channels:
            raise InputError("This fit has no channel. Give columns of spend that varies as ", Option("campaigns"), ".")
        return {name: mix.curve(self.series, self.samples, name, self.spec.log) for name in self.series.channels}

    def returns(self, margin: float | None = None) -> pd.DataFrame:
        """For each channel: spend, lift, share of sales, `return` on its spend, and `marginal` return on the next unit.

        Returns are in sales, or with a `margin` in profit, so that 1 is breaking even. Intervals are 95%.
        """
        require_amounts(self.series)
        require_margin(margin := 1 if margin is None else margin)
        return mix.returns(self.series, self.samples, self._curves, margin)

    def response(self, channel: str) -> pd.DataFrame:
        """A channel's spend in a mean period against the sales that it adds, with a 95% band."""
        return mix.response(chosen("channel", channel, self._curves))

    def allocate(
        self, budget: float | None = None, periods: int | None = None, bounds: Bounds = USUAL_BOUNDS
    ) -> Allocation:
        """The best split of a `budget` for some `periods`: by default, a quarter at the last year's pace.

        `bounds` is how far each channel may move from the present split. As a mapping, it may hold (least, most).
        """
        require_amounts(self.series)
        timeline = self.series.timeline
        require_whole("periods", periods := timeline.periods_in(QUARTER) if periods is None else periods, 1, 10_000)
        return allocate(self._curves, budget, periods, bounds, timeline.unit)

    def forecast(self, plan: Any = None) -> pd.DataFrame:
        """Sales in each period of a plan, with 95% intervals.

        A plan is a file or a table with a column for each channel, or {channel: spend in each period}. By default it
        is the rows at the end of the data that have spend and no sales; failing that, the last quarter's spend again.
        """
        if self.future is None:
            raise InputError(_NOT_SAVED.format("calendar for a forecast"))
        return forecast(self.series, self.spec, self.future, plan, self.seed)

    def holdout(self, periods: int | None = None) -> Holdout:
        """How a forecast of the last periods, by default a quarter, does when their sales are held out."""
        return self._usual_holdout if periods is None else self._hold_out(periods)

    @cached_property
    def _usual_holdout(self) -> Holdout:
        return self._hold_out(None)

    def _hold_out(self, periods: int | None) -> Holdout:
        lifts = {name: each.to_numpy() for name, each in self._lift_by_period().items()}
        return hold_out(self.series, self.spec, lifts, periods, self.seed)

    def _lift_by_period(self) -> pd.DataFrame:
        table = self.by_period
        return pd.DataFrame({name: table.get(f"lift[{name}]", table["lift"]) for name in self.series.exposure})

    def placebo(self, length: int | None = None, trials: int = _TRIALS) -> Placebo:
        """Refit pretend campaigns where none ran: like the real ones, or one flight of `length` periods."""
        return self._usual_placebo if length is None and trials == _TRIALS else self._run_placebos(length, trials)

    def _run_placebos(self, length: int | None, trials: int) -> Placebo:
        real = (float(self.samples["lift"].mean()), *map(float, interval(self.samples["lift"])))
        lift = self.by_period["lift"].to_numpy()
        return run_placebos(self.series, self.spec, lift, real, length=length, trials=trials, seed=self.seed)

    @cached_property
    def _usual_placebo(self) -> Placebo:
        return self._run_placebos(None, _TRIALS)

    @cached_property
    def _refit_checks(self) -> tuple[Check, ...]:
        refits: list[Callable[[], Result]] = [self.placebo, *[self.holdout] * self.series.is_mix]
        checks: list[Check] = []
        for refit in refits if self.judged_by_placebo and self.reliable else ():
            with suppress(InputError):  # The data has no room for it.
                checks += refit().checks
        return tuple(checks)

    def _every_check(self) -> tuple[Check, ...]:
        return self.checks + self._refit_checks

    def plot(self, kind: str = "overview", forecast: pd.DataFrame | None = None) -> "Figure":
        """One of "overview", "data", "level", "effect", "zoom", "fit", "cumulative", "regions" or "trace".

        Or "split", "returns", "response", or "forecast", which draws the table of a `forecast` or else the default one.
        """
        from kikime.ad_effect.results import mix_plots, plots  # Slow to import.

        require_choice("kind", kind, [*plots.OVER_TIME, "trace", "split", "returns", "response", "forecast"])
        series, table, unit = self.series, self.by_period, self.series.timeline.unit
        if kind == "overview":
            kind = (
                "returns"
                if len(series.channels) > 1 and not series.is_rate
                else "regions"
                if series.untreated
                else kind
            )
        match kind:
            case "trace":
                return plots.trace(pd.DataFrame(self.samples))
            case "returns":
                return mix_plots.returns(self.returns())
            case "response":
                return mix_plots.response({name: self.response(name) for name in self._curves}, unit)
            case "split":
                parts = pd.concat([table["baseline"], self._lift_by_period()], axis=1).set_axis(series.timeline.labels)
                sales = pd.Series(series.sales, parts.index, name=series.sales_name)
                return mix_plots.split(parts[series.counted > 0], sales[series.counted > 0])
            case "forecast":
                ahead = self.forecast() if forecast is None else forecast
                return mix_plots.forecast(history(series, len(ahead)), ahead, "The forecast")
        table = table.assign(**{f"true_{name}": values for name, values in series.truth.items()})
        periods = plots.Periods(table, series.sales_name, unit, series.is_rate, series.flighted, series.channels)
        return plots.OVER_TIME[kind](periods)

    def _tables(self) -> dict[str, pd.DataFrame]:
        tables = {"periods": self.by_period, "campaigns": self.campaigns().rename_axis("campaign")}
        if self.series.channels and not self.series.is_rate:
            tables["returns"] = self.returns().rename_axis("channel")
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
        kinds = [f"{series.on.sum():,} of them with a campaign"] * bool(series.flighted)
        kinds += [f"with spend on {count(len(series.channels), 'channel')}"] * series.is_mix
        kinds += [f"{n:,} {kind}" for kind, n in counts.items() if n]
        if series.untreated:
            kinds.append(f"{len(series.treated)} of {count(len(series.regions), 'region')} treated")
        return f"{timeline.extent}, {listed(kinds)}."

    def _answer(self) -> str:
        series = self.series
        sentences = [self._wording.answer(self.still_running), *self._wording.returns(), *self.caveats]
        if len(series.regions) > 1 and not series.untreated:
            sentences.append(f"All {len(series.regions)} regions are taken together, so none serves as a control.")
        if series.flighted and not (series.controls or series.untreated or "yearly" in self.spec.cycles):
            sentences.append(
                "With no control series and no yearly cycle, this includes whatever else happened on those dates."
            )
        tested = {each.channel for each in series.experiments}
        if names := [
            name for name, each in series.exposure.items() if each[series.observed].all() and name not in tested
        ]:
            which = "" if len(series.exposure) == 1 else f" on {listed(names)}" if len(names) <= 4 else " on several"
            sentences.append(f"Spend{which} was never zero, so the sales without it are an extrapolation.")
        return " ".join(sentences)

    def _advice(self) -> str:
        with suppress(InputError):  # There are no channels to move spend between.
            return self.allocate().with_warnings
        return self._wording.decision()
