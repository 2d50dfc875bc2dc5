"""Did a change work? The changed pages' move against the others', or the whole site's in its two parts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from kikime.bounce_rate.data import names
from kikime.bounce_rate.data.cells import Cells
from kikime.bounce_rate.data.outcome import Event
from kikime.bounce_rate.data.periods import AFTER, CHANGED, DRIFT
from kikime.bounce_rate.inference.draws import Draws
from kikime.bounce_rate.results import marginal
from kikime.core.errors import InputError, chosen
from kikime.core.posterior import CHAINS, interval
from kikime.core.result import BayesianStudy
from kikime.core.text import amount, count, masked

if TYPE_CHECKING:  # Matplotlib is slow to import, and a fit does not need it.
    from matplotlib.figure import Figure


def measure_change(cells: Cells, draws: Draws, *, harmful: bool) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    """Draws of the summary's rows, and a row for each page.

    Each cell's sessions are put through the other period's behaviour. The site's move less that is the traffic's mix.
    """
    draws = marginal.fewer(draws, marginal.affordable(cells))
    column = dict(zip(cells.columns, cells.covariates.T.astype(bool), strict=True))
    slope = dict(zip(cells.columns, draws.coefficients[:, 1:].T, strict=True))
    page, after, treated = cells.codes["page"], column[AFTER], column.get(CHANGED, np.zeros(len(cells.trials), bool))
    pages, effect = cells.sizes["page"], slope.get(CHANGED, 0 * slope[AFTER])
    is_changed, drift = np.bincount(page, treated, pages) > 0, np.full((2, pages), -1)
    drift[after.astype(int), page] = cells.codes[DRIFT]
    deviations = np.where(drift[..., None] >= 0, draws.deviations[DRIFT][drift], 0)
    shift = slope[AFTER] + np.outer(is_changed, effect) + deviations[1] - deviations[0]

    expected, moved = np.zeros((2, 2 * pages, len(effect)))
    due = np.zeros(len(effect))
    for part, logit in marginal.logits(cells.covariates, cells.codes, draws):
        places, position = np.unique(after[part] * pages + page[part], return_inverse=True)
        totals, sign = csr_array((cells.trials[part], (position, np.arange(len(logit))))), 2 * after[part, None] - 1
        rate = marginal.rate(logit)
        expected[places] += totals @ rate
        moved[places] += totals @ (sign * (rate - marginal.rate(logit - sign * shift[page[part]])))
        own = treated[part]
        due += cells.trials[part][own] @ (rate[own] - marginal.rate(logit[own] - effect))
    trials, events = (
        np.bincount(after * pages + page, each, 2 * pages).reshape(2, pages) for each in (cells.trials, cells.events)
    )
    expected, moved = (each.reshape(2, pages, -1) for each in (expected, moved))
    before, later = 100 * expected.sum(axis=1) / trials.sum(axis=1)[:, None]
    behaviour = (100 * moved.sum(axis=1) / trials.sum(axis=1)[:, None]).mean(axis=0)
    rows = {"change": later - before, "mix": later - before - behaviour, "behaviour": behaviour}
    if treated.any():
        own = {
            "change": 100 * due / trials[1, is_changed].sum(),
            "saved" if harmful else "gained": -due if harmful else due,
        }
        rows = own | {"log_odds": effect, "site": rows.pop("change")} | rows
    rows["sd[page:period]"] = draws.scales[:, list(cells.codes).index(DRIFT)]

    points = 100 * moved.sum(axis=0) / trials.sum(axis=0)[:, None]
    raw = np.divide(events, trials, out=np.full(trials.shape, np.nan), where=trials > 0)
    table = {"changed": is_changed, "sessions_before": trials[0].astype(int), "sessions_after": trials[1].astype(int)}
    table |= {"rate_before": raw[0], "rate_after": raw[1], "change": points.mean(axis=1)}
    table |= dict(zip(["lower", "upper"], interval(points.T), strict=True)) | {"extra": moved[1].mean(axis=1)}
    by_page = pd.DataFrame(table, cells.levels["page"].rename("page"))
    kept = len(effect) // CHAINS * CHAINS
    return {name: np.asarray(each[:kept], float) for name, each in rows.items()}, by_page


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Change(BayesianStudy):
    """What moved between two `periods`, in percentage points. `change` is the changed pages', if any were named."""

    event: Event
    posterior: dict[str, np.ndarray]
    by_page: pd.DataFrame
    daily: pd.DataFrame
    periods: tuple[str, ...]

    @property
    def samples(self) -> Mapping[str, np.ndarray]:
        """The change, and the site's move as `mix` and `behaviour`."""
        return self.posterior

    def pages(self) -> pd.DataFrame:
        """Pages in both periods, by how far they moved: `change` in points for like visitors, and `extra` events."""
        table = self.by_page.drop(index=list(names.NOT_A_LEVEL), errors="ignore").dropna()
        return table.sort_values("extra", key=np.abs, ascending=False)

    def plot(self, kind: str = "change") -> "Figure":
        """One of "change", "pages" (those that moved most) or "time"."""
        from kikime.bounce_rate.results import plots  # Slow to import.

        if kind == "time" and self.daily.empty:
            raise InputError("This plot needs a file with dates.")
        figures = {
            "change": lambda: plots.change(self.summary(), self.event.rate),
            "pages": lambda: plots.movers(self.pages().head(marginal.WORST), self.event.rate),
            "time": lambda: plots.over_time(self.daily, self.event.rate),
        }
        return chosen("kind", kind, figures)()

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"pages": self.pages()}

    @property
    def _changed(self) -> int:
        return int(self.by_page["changed"].sum())

    @property
    def question(self) -> str:
        return (
            f"Did the change {'lower' if self.event.harmful else 'raise'} the {self.event.rate}?"
            if self._changed
            else f"Why did the {self.event.rate} move?"
        )

    @property
    def scope(self) -> str:
        before, after = self.by_page[["sessions_before", "sessions_after"]].sum()
        return (
            f"{before:,} {self.event.trials_name} ({self.periods[0]}) and {after:,} ({self.periods[1]}), on "
            f"{count(len(self.by_page), 'page')}{f', of which {self._changed:,} changed' * bool(self._changed)}."
        )

    def _points(self, row: str) -> str:
        lower, upper = interval(self.samples[row])
        return f"{self.samples[row].mean():+.1f} points (95% interval {lower:+.1f} to {upper:+.1f})"

    @property
    def _direction(self) -> int:
        """1 if the change is clearly for the better, -1 if clearly for the worse, and otherwise 0."""
        lower, upper = interval(self.samples["change" if self._changed else "behaviour"])
        return int(lower * upper > 0) * (1 if (upper < 0) == self.event.harmful else -1)

    def _answer(self) -> str:
        rate = self.event.rate
        if not self._changed:
            return (
                f"The {rate} moved by {self._points('change')}. Of that, {self.samples['mix'].mean():+.1f} comes from "
                f"a different mix of traffic, and {self._points('behaviour')} from the same kind of traffic behaving "
                "differently."
            )
        verdict = ["There is no clear effect", "It worked", "It did harm"][self._direction]
        worth = self.samples["saved" if self.event.harmful else "gained"]
        mean, low, high = (
            amount(each, max(np.abs(interval(worth)).max(), 100)) for each in (worth.mean(), *interval(worth))
        )
        return (
            f"{verdict}. Against the other pages, the {rate} of the {count(self._changed, 'changed page')} moved by "
            f"{self._points('change')}. That is {mean} {self.event.name} {'saved' if self.event.harmful else 'gained'} "
            f"since the change ({low} to {high})."
        )

    def _advice(self) -> str:
        if self._changed:
            return [
                "This is no proof that it did nothing. Pages drift by themselves, so change more of them.",
                "Keep the change, and try it on pages like these.",
                "Undo the change, unless it brings something else that you want.",
            ][self._direction]
        clear = self.pages().query("lower * upper > 0")
        worse = clear[(clear["change"] > 0) == self.event.harmful]
        if abs(self.samples["mix"].mean()) > abs(self.samples["behaviour"].mean()):
            return "Most of the move is in who came and where they landed, so look at your traffic before your pages."
        if worse.empty:
            return "No single page clearly got worse."
        return (
            f"Look first at {masked(str(worse.index[0]))[:100]}, which moved by {worse['change'].iloc[0]:+.1f} points."
        )
