"""The fitted study: drivers, rankings and predictions."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kikime.bounce_rate import comparison, names, traffic
from kikime.bounce_rate.cells import Cells, alike
from kikime.bounce_rate.covariates import Recipe, follow
from kikime.bounce_rate.draws import Draws
from kikime.bounce_rate.exports import read_export
from kikime.bounce_rate.groups import group_column, group_labels, pair_codes
from kikime.bounce_rate.outcome import Event
from kikime.core.compiled import one_blas_thread
from kikime.core.errors import InputError, require_choice
from kikime.core.posterior import for_arviz, interval, summarise
from kikime.core.result import Study
from kikime.core.saving import saved
from kikime.core.tables import Data, Read
from kikime.core.text import amount, count, listed

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@saved
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BounceRate(Study):
    """What drives the event, and where to start. `groups` maps each group to the column that it came from."""

    event: Event
    cells: Cells
    recipe: Recipe
    groups: dict[str, str]
    posterior: Draws
    method: str
    seed: int

    @property
    def samples(self) -> dict[str, np.ndarray]:
        """The draws of each summary row, chain after chain."""
        rows = ["intercept", *self.cells.columns, *(f"sd[{group}]" for group in self.cells.codes)]
        return dict(zip(rows, [*self.posterior.coefficients.T, *self.posterior.scales.T], strict=True))

    @property
    def draws(self) -> Any:
        """The posterior, as ArviZ reads it."""
        return for_arviz(self.samples)

    @property
    def observed_rate(self) -> float:
        """Events over sessions."""
        return float(self.cells.events.sum() / self.cells.trials.sum())

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The coefficients in log-odds per unit as given, and each group's sd, with central intervals."""
        return summarise(self.samples, level)

    def effects(self) -> pd.DataFrame:
        """Each driver per unit, in log-odds and in percentage points over the real traffic, with 95% intervals.

        `usual_step` is 1 for a flag or a level, and the sd of a number, so that drivers can be compared.
        """
        return self._effects.copy()

    @cached_property
    def _effects(self) -> pd.DataFrame:
        with one_blas_thread():
            points = traffic.percentage_points(self.cells, self.posterior, self.recipe)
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
        """Levels by `excess`: bounces beyond (or successes short of) a typical level's with the same traffic."""
        table = self._levels(group).drop(index=list(names.NOT_A_LEVEL), errors="ignore")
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
        require_choice("group", group, self.groups)
        if group not in self._level_tables:
            ranked = ~self.cells.levels[group]["level"].isin(names.NOT_A_LEVEL).to_numpy()
            with one_blas_thread():
                table = traffic.level_table(
                    self.cells, self.posterior, group, harmful=self.event.harmful, ranked=ranked
                )
            self._level_tables[group] = table
        return self._level_tables[group]

    def predict(self, rows: Data, *, read: Read = None) -> np.ndarray:
        """The event's probability in each row. A new page or referrer is averaged over the population of them."""
        table, _ = read_export(rows, read, [*self.groups.values(), *self.cells.columns])
        labels = {
            group: group_labels(table, group_column(table, column, group)) for group, column in self.groups.items()
        }
        columns = follow(table, self.recipe, labels)
        known = {group: pd.Index(levels["level"]) for group, levels in self.cells.levels.items()}
        codes = {group: known[group].get_indexer(found.levels)[found.codes] for group, found in labels.items()}
        position, example = alike([*codes.values(), *columns.values()], len(table))
        codes = {group: values[example] for group, values in codes.items()}
        for name, parents in self.cells.parents.items():
            codes[name] = known[name].get_indexer(pair_codes(parents, codes, self.cells.sizes))
        covariates = np.array([columns[name][example] for name in self.cells.columns], dtype=float)
        with one_blas_thread():
            return traffic.predicted(covariates.reshape(-1, len(example)).T, codes, self.posterior)[position]

    def compare(self) -> pd.DataFrame:
        """AUC, log loss and calibration on held-out sessions, with and without the groups, and the in-sample AUC."""
        return pd.DataFrame({name: scored.figures for name, scored in self.held_out.items()}).T

    @cached_property
    def held_out(self) -> dict[str, comparison.Scored]:
        """The curves behind `compare`."""
        return comparison.compare(self.cells, self.seed)

    def plot(self, kind: str | None = None, group: str | None = None) -> "Figure":
        """One of "ranking" or "rates" (of a group), "coefficients", "points", "roc", "calibration" or "trace"."""
        from kikime.bounce_rate.plots import KINDS
        from kikime.core.plotting import draw

        return draw(KINDS, kind or ("ranking" if self.groups else "coefficients"), self, group)

    def _tables(self) -> dict[str, pd.DataFrame]:
        tables = {"effects": self._effects}
        for position, group in enumerate(self.groups, start=1):
            name = group if group.isascii() and group.isidentifier() else f"group{position}"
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
            return f"{answer} No covariate has a clear effect on it."
        name = (clear["points"] * clear["usual_step"]).abs().idxmax()
        step = float(amount(clear.loc[name, "usual_step"]).replace(",", ""))
        points = clear.loc[name, ["points", "points_lower", "points_upper"]].to_numpy() * step
        mean, low, high = (
            amount(value, 10 * abs(points[0])) for value in [abs(points[0]), *np.sort(points[1:] * np.sign(points[0]))]
        )
        direction = "higher" if points[0] > 0 else "lower"
        is_number = any(each.name == name and each.kind == "number" for each in self.recipe.covariates)
        return (
            f"{answer} Its strongest clear driver is '{name}': {f'each {amount(step)} more' if is_number else 'it'} "
            f"goes with a rate {mean} percentage points {direction} (95% interval {low} to {high})."
        )

    @property
    def decision(self) -> str:
        if not self.groups or (ranking := self.ranking()).empty:
            return "Add a page or source column to find where to start."
        group, clear = next(iter(self.groups)), ranking[ranking["lower"] > 0]
        if clear.empty:
            return f"No {group} is clearly worse than its traffic explains, so none stands out to fix first."
        first = clear.iloc[0]
        mean, low, high = (f"{first[column]:,.0f}" for column in ("excess", "lower", "upper"))
        return (
            f"Start with {str(first.name)[:100]}. It has about {mean} {'more' if self.event.harmful else 'fewer'} "
            f"{self.event.name} than a typical {group} would with the same visitors ({low} to {high}). "
            f"{count(len(clear) - 1, 'other')} {'is' if len(clear) == 2 else 'are'} clearly worse than typical too."
        )
