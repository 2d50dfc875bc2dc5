"""The fitted study: drivers, rankings and predictions."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from kikime.bounce_rate.data import names
from kikime.bounce_rate.data.cells import Cells
from kikime.bounce_rate.data.covariates import Recipe
from kikime.bounce_rate.data.encoding import Covariate, parts_of
from kikime.bounce_rate.data.groups import plain_page
from kikime.bounce_rate.data.outcome import Event
from kikime.bounce_rate.data.prepare import new_rows
from kikime.bounce_rate.inference.draws import Draws
from kikime.bounce_rate.results import comparison, marginal
from kikime.core.compiled import one_blas_thread
from kikime.core.errors import InputError, Option, chosen, require_choice
from kikime.core.frozen import frozen
from kikime.core.posterior import interval
from kikime.core.reading import Data, Read
from kikime.core.result import BayesianStudy
from kikime.core.text import amount, count, listed, masked

if TYPE_CHECKING:  # Matplotlib is slow to import, and a fit does not need it.
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BounceRate(BayesianStudy):
    """What drives the event, and where to start. `groups` maps each group to the column that it came from."""

    event: Event
    cells: Cells
    recipe: Recipe
    groups: dict[str, str]
    posterior: Draws
    daily: pd.DataFrame

    @property
    def samples(self) -> dict[str, np.ndarray]:
        """The intercept, each covariate in log-odds per unit as given, and each group's sd."""
        rows = ["intercept", *self.cells.columns, *(f"sd[{group}]" for group in self.cells.codes)]
        return dict(zip(rows, [*self.posterior.coefficients.T, *self.posterior.scales.T], strict=True))

    @property
    def observed_rate(self) -> float:
        """Events over sessions."""
        return float(self.cells.events.sum() / self.cells.trials.sum())

    def effects(self) -> pd.DataFrame:
        """Each driver per unit, in log-odds and in percentage points over the real traffic, with 95% intervals.

        `usual_step` is 1 for a flag or a level, and the sd of a number, so that drivers can be compared.
        """
        return self._effects

    @cached_property
    def _effects(self) -> pd.DataFrame:
        with one_blas_thread():
            points = marginal.percentage_points(self.cells, self.posterior, self.recipe)
        numbers, rows = {each.name for each in self.recipe.covariates if each.kind == "number"}, {}
        for name, values in zip(self.cells.columns, self.cells.covariates.T, strict=True):
            step = np.sqrt(np.cov(values, aweights=self.cells.trials, ddof=0)) if name in numbers else 1
            log_odds = self.samples[name]
            rows[name] = [log_odds.mean(), *interval(log_odds), points[name].mean(), *interval(points[name]), step]
        columns = ["log_odds", "lower", "upper", "points", "points_lower", "points_upper", "usual_step"]
        return pd.DataFrame(list(rows.values()), index=list(rows), columns=columns, dtype=float)

    def rates(self, group: str | None = None) -> pd.DataFrame:
        """Each level's raw and shrunken rate and its deviation in log-odds, for the first group by default."""
        return self._levels(group).loc[:, :"deviation_upper"].copy()

    def ranking(self, group: str | None = None) -> pd.DataFrame:
        """Levels by `excess`: bounces beyond (or successes short of) a typical level's with the same traffic.

        For an interaction such as "page:referrer", it is each pair's beyond what its two levels add up to.
        """
        table = self._levels(group)[self._is_ranked(group or next(iter(self.groups)))]
        columns = ["sessions", "raw_rate", "rate", "excess", "excess_lower", "excess_upper", "probability_worst_ten"]
        ranked = table.sort_values("excess", ascending=False, kind="stable")[columns]
        return ranked.rename(columns={"excess_lower": "lower", "excess_upper": "upper"})

    @cached_property
    def _level_tables(self) -> dict[str, pd.DataFrame]:
        return {}

    def _levels(self, group: str | None) -> pd.DataFrame:
        if not self.groups:
            raise InputError("This fit has no group to rank.")
        group = group or next(iter(self.groups))
        require_choice("group", group, [*self.groups, *self._pairs])
        if group not in self._level_tables:
            ranked, harmful = self._is_ranked(group), self.event.harmful
            with one_blas_thread():
                table = marginal.level_table(self.cells, self.posterior, group, harmful=harmful, ranked=ranked)
            named = [" × ".join(each) for each in zip(*self._level_names(group), strict=True)]
            self._level_tables[group] = table.set_axis(pd.Index(named, name=group)) if group in self._pairs else table
        return self._level_tables[group]

    @property
    def _pairs(self) -> list[str]:
        return [name for name, parents in self.cells.parents.items() if len(parents) == 2]

    def _level_names(self, group: str) -> list[pd.Index]:
        """Each level's name; or for an interaction, its two."""
        levels = self.cells.levels
        if group not in self._pairs:
            return [levels[group]]
        first, second = self.cells.parents[group]
        codes = np.divmod(levels[group].to_numpy(), len(levels[second]))
        return [levels[first][codes[0]], levels[second][codes[1]]]

    def _is_ranked(self, group: str) -> np.ndarray:
        return ~np.any([each.isin(names.NOT_A_LEVEL) for each in self._level_names(group)], axis=0)

    def explain(self, page: str, group: str | None = None) -> pd.DataFrame:
        """Where a page's excess comes from: a row for each referrer, and for each device. Each kind adds up to it."""
        group, cells = self._levels(group).index.name, self.cells
        require_choice("page", name := plain_page(page), cells.levels[group])
        kinds = {
            other: pd.Categorical.from_codes(cells.codes[other], cells.levels[other])
            for other in self.groups
            if other != group
        }
        for each in self._of_visitors(group):
            if each.kind != "number":
                kinds["device" if each.name == "desktop" else each.name] = parts_of(
                    each, cells.columns, cells.covariates
                )
        if not kinds:
            raise InputError(f"This fit has no referrer or device to split a {group}'s excess by. Export them too.")
        with one_blas_thread():
            level = cells.levels[group].get_loc(name)
            return marginal.explanation(cells, self.posterior, group, level, kinds, harmful=self.event.harmful)

    def _of_visitors(self, group: str) -> list[Covariate]:
        """The covariates that vary within a level."""
        varying = set(np.array(self.cells.columns, object)[~self.cells.belongs_to(group)])
        return [each for each in self.recipe.covariates if varying & set(each.columns)]

    def over_time(self) -> pd.DataFrame:
        """Each date's sessions, events and rate."""
        if self.daily.empty:
            raise InputError("This fit has no dates. Name the column of them with ", Option("time"), ".")
        return self.daily

    def predict(self, rows: Data, *, read: Read = None) -> np.ndarray:
        """The event's probability in each row. A new page or referrer is averaged over the population of them."""
        covariates, codes, position = new_rows(rows, read, self.cells, self.recipe, self.groups)
        with one_blas_thread():
            return marginal.predicted(covariates, codes, self.posterior)[position]

    def compare(self) -> pd.DataFrame:
        """AUC, log loss and calibration on held-out sessions, with and without the groups, and the in-sample AUC."""
        return pd.DataFrame({name: scored.figures for name, scored in self.held_out.items()}).T

    @cached_property
    def held_out(self) -> dict[str, comparison.Scored]:
        """The curves behind `compare`."""
        return frozen(comparison.compare(self.cells, self.seed))

    def plot(self, kind: str | None = None, group: str | None = None) -> "Figure":
        """One of "ranking" or "rates" (of a group), "coefficients", "points", "roc", "calibration", "trace" or
        "time".
        """
        from kikime.bounce_rate.results import plots  # Slow to import.

        event, sds = self.event, [f"sd[{name}]" for name in self.cells.codes]
        figures = {
            "ranking": lambda: plots.ranking(self.ranking(group).head(marginal.WORST), event.name, event.harmful),
            "rates": lambda: plots.rates(self.rates(group), self.observed_rate),
            "coefficients": lambda: plots.coefficients(pd.DataFrame(self.samples), self._effects, sds, self.truth),
            "points": lambda: plots.points(self._effects, event.rate),
            "roc": lambda: plots.roc({name: each.roc for name, each in self.held_out.items()}, self.compare()["auc"]),
            "calibration": lambda: plots.calibration(
                {name: each.calibration for name, each in self.held_out.items()}, self.observed_rate
            ),
            "time": lambda: plots.over_time(self.over_time(), event.rate),
            "trace": lambda: plots.traces(pd.DataFrame(self.samples).iloc[:, :-11:-1]),
        }
        return chosen(
            "kind", kind or ("ranking" if self.groups else "coefficients" if self.daily.empty else "time"), figures
        )()

    def _tables(self) -> dict[str, pd.DataFrame]:
        tables = {"effects": self._effects} | ({} if self.daily.empty else {"over_time": self.daily})
        for position, group in enumerate([*self.groups, *self._pairs], start=1):
            name = group.replace(":", "_")
            name = name if name.isascii() and name.isidentifier() else f"group{position}"
            tables |= {f"ranking_{name}": self.ranking(group), f"rates_{name}": self.rates(group)}
        return tables

    @property
    def question(self) -> str:
        return f"What drives the {self.event.rate}, and where should we start?"

    @property
    def scope(self) -> str:
        levels = [f"{self.cells.sizes[group]:,} values of {group}" for group in self.groups]
        return listed([f"{self.cells.trials.sum():,.0f} {self.event.trials_name}", *levels]) + "."

    def _answer(self) -> str:
        answer = f"The {self.event.rate} is {amount(100 * self.observed_rate)}%."
        effects = self._effects
        clear = effects[
            (effects["lower"] * effects["upper"] > 0) & ~effects.index.astype(str).str.endswith("[unknown]")
        ]
        if clear.empty:
            return answer + " No covariate has a clear effect on it." * (not effects.empty)
        name = (clear["points"] * clear["usual_step"]).abs().idxmax()
        step = float(amount(clear.loc[name, "usual_step"]).replace(",", ""))
        points = clear.loc[name, ["points", "points_lower", "points_upper"]].to_numpy() * step
        mean, low, high = (
            amount(value, 10 * abs(points[0])) for value in [abs(points[0]), *np.sort(points[1:] * np.sign(points[0]))]
        )
        direction = "higher" if points[0] > 0 else "lower"
        covariate = next(each for each in self.recipe.covariates if name in each.columns)
        subject = f"each {amount(step)} more" if covariate.kind == "number" else "it"
        against = {"category": f" than at {covariate.levels[:1] and covariate.levels[0]!r}", "flag": " than without it"}
        return (
            f"{answer} Its strongest clear driver is '{name}': {subject} goes with a rate {mean} percentage points "
            f"{direction}{against.get(covariate.kind, '')} (95% interval {low} to {high})."
        )

    def _advice(self) -> str:
        if not self.groups or (ranking := self.ranking()).empty:
            return "Add a page or source column to find where to start."
        group, clear = next(iter(self.groups)), ranking[ranking["lower"] > 0]
        mix = [*(other for other in self.groups if other != group), *(each.name for each in self._of_visitors(group))]
        if clear.empty:
            usual = "its visitors explain" if mix else "a typical one"
            return f"No {group} is clearly worse than {usual}, so none stands out to fix first."
        first = clear.iloc[0]
        mean, low, high = (f"{first[column]:,.0f}" for column in ("excess", "lower", "upper"))
        alike = f"the same mix of {listed(mix)}" if mix else f"as many {self.event.trials_name}"
        caveat = " The file does not say who its visitors were, and they may be the cause." * (not mix)
        return (
            f"Start with {masked(str(first.name))[:100]}. It has about {mean} "
            f"{'more' if self.event.harmful else 'fewer'} {self.event.name} than a typical {group} would with {alike} "
            f"({low} to {high}).{caveat} "
            f"{count(len(clear) - 1, 'other')} {'is' if len(clear) == 2 else 'are'} clearly worse than typical too."
        )
