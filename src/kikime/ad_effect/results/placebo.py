"""Pretend campaigns where none ran: what the method finds where there is nothing to find."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from kikime.ad_effect.data.series import LEAST_PERIODS, Series, runs_of
from kikime.ad_effect.inference.effects import measure
from kikime.ad_effect.inference.posterior import sketch
from kikime.ad_effect.model.components.cycles import choose_cycles
from kikime.ad_effect.model.design import Spec, build
from kikime.core.checks import check
from kikime.core.compiled import mapped, one_blas_thread
from kikime.core.errors import InputError, require_choice, require_whole
from kikime.core.posterior import POWER_SDS, summarise
from kikime.core.result import Result
from kikime.core.text import amount, count
from kikime.core.writing.progress import Progress

if TYPE_CHECKING:  # Matplotlib is slow to import, and a fit does not need it.
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Placebo(Result):
    """The lift of each pretend campaign, beside the real one's."""

    trials: pd.DataFrame
    real: tuple[float, ...]
    length: int
    unit: str

    @property
    def detectable(self) -> float:
        """The smallest total lift that a campaign of this length would show clearly, four times in five."""
        spread = max(self.trials["sd"].median(), np.sqrt(np.mean(self.trials["mean"] ** 2)))
        return float(POWER_SDS * spread)

    def _answer(self) -> str:
        alarms = int(self.trials["false_alarm"].sum())
        where = " in untreated regions" * ("regions" in self.trials)
        return (
            f"Of {count(len(self.trials), 'pretend campaign')} of {count(self.length, self.unit)}{where}, "
            f"{alarms} showed a clear effect; about 1 in 20 would by chance. A campaign that long needs a lift of "
            f"about {amount(self.detectable)} to show clearly four times in five, so a smaller one can be real and "
            "go unseen."
        )

    def summary(self) -> pd.DataFrame:
        """Each pretend campaign's first and last period, its lift, and whether its 95% interval missed zero."""
        return self.trials

    def plot(self, kind: str = "placebo") -> "Figure":
        """The pretend lifts and the real one, with 95% intervals."""
        from kikime.ad_effect.results import plots  # Slow to import.

        require_choice("kind", kind, ["placebo"])
        return plots.placebo(self.trials, self.real)


def run_placebos(
    series: Series, spec: Spec, lift: np.ndarray, real: tuple[float, ...], *, length: int | None, trials: int, seed: int
) -> Placebo:
    """Refit by the fast method: in untreated regions if there are enough, or else at other times.

    For that the real campaigns' periods are hidden, and the rest of their `lift` is taken out.
    """
    require_whole("trials", trials, 1, 200)
    if length is not None:
        require_whole("length", length, 1, len(series.sales))
    elif not series.on.any():
        raise InputError("The channels are seldom off, so there is no flight for a placebo to copy. Give it a length.")
    rows, rng, unit = [], np.random.default_rng(seed), series.timeline.unit
    if in_regions := length is None and len(series.untreated) >= 4:
        cases = [(other, series.on) for other in _pretend_regions(series, trials)]
    else:
        free = replace(series, sales=np.where(series.on, np.nan, series.sales - lift))
        cases = [(free, on) for on in _pretend_campaigns(series, length, trials, rng)]
    with one_blas_thread(), Progress("Placebos", "fits") as progress:
        found = pretend_lifts(cases, spec, seed, progress)
    for (other, on), draws in zip(cases, found, strict=True):
        if draws is not None:
            first, last = np.flatnonzero(on)[[0, -1]].tolist()
            place = {"start": series.timeline.name(first), "end": series.timeline.name(last)}
            if in_regions:
                place["regions"] = ", ".join(other.treated)
            scale = _size(series.sales) / _size(other.sales) if in_regions else 1
            rows.append(place | summarise({"lift": scale * draws}, 0.95).iloc[0].to_dict())
            length = int(on.sum())
    if not rows or length is None:
        raise InputError("No pretend campaign could be fitted where there was no real one. Add earlier sales.")
    table = pd.DataFrame(rows).assign(false_alarm=lambda rows: (rows["lower"] > 0) | (rows["upper"] < 0))
    alarms, share = int(table["false_alarm"].sum()), table["false_alarm"].mean()
    advice = (
        f"The method finds lift where there was no campaign, in {alarms} of {len(table)} tries. Add controls or events "
        "for what else moves sales."
    )
    checks = (check("false alarms", share, ok=share <= 0.25 or alarms < 2, advice=advice),)
    how = "their lifts are scaled to the size of the treated regions" if in_regions else "they may overlap each other"
    notes = (f"Fitted {count(len(table), 'pretend campaign')} by the fast method; {how}.",)
    return Placebo(trials=table, real=real, length=length, unit=unit, checks=checks, notes=notes)


def _size(sales: np.ndarray) -> float:
    return float(np.nanmean(np.abs(sales))) or 1.0


def _pretend_regions(series: Series, trials: int) -> list[Series]:
    """Groups of untreated regions that are like the treated ones in size and, as far as can be, in number."""
    names, usual = series.untreated, np.mean([_size(series.regions[name]) for name in series.treated])
    alike = sorted(names, key=lambda name: abs(np.log(_size(series.regions[name]) / usual)))
    trials = min(trials, len(names))
    group = min(len(series.treated), len(names) // trials)
    return [series.treating(alike[at : group * trials : trials], names) for at in range(trials)]


def _pretend_campaigns(
    series: Series, length: int | None, trials: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """When each pretend campaign is on. The array ends where its data does.

    One flight slides through the longest stretch with no campaign, or the time before the first if that holds it.
    Several flights keep their lengths, and are scattered between the real ones.
    """
    on, last = series.on, int(np.flatnonzero(series.observed)[-1]) + 1
    flights, unit = series.flights(on) if on.any() else np.array([[last, last]]), series.timeline.unit
    if length is None and len(flights) > 1:
        yield from (_scattered(np.diff(flights)[:, 0], ~on & (series.counted > 0), rng) for _ in range(trials))
        return
    length = length or int(np.diff(flights)[0, 0])
    lead_in, stretches = max(LEAST_PERIODS, length // 2), runs_of(~on[:last])
    longest = stretches[np.diff(stretches).argmax()] if len(stretches) else (0, 0)
    start, end = (0, flights[0, 0]) if flights[0, 0] >= lead_in + 2 * length else longest
    if end - start < lead_in + length:
        raise InputError(
            f"A placebo of {count(length, unit)} needs {count(lead_in + length, unit)} in a row with no campaign, such "
            f"as before the first campaign, and there are {end - start}. Add earlier sales, or give a shorter length."
        )
    # A campaign that is still running has no later sales to anchor it, so neither may its placebos.
    running = on[last - 1]
    latest = end - length - (0 if running else min(length, (end - start - length - lead_in) // 3))
    # Each has as much to learn from as it can: a yearly cycle needs two years.
    for first in np.unique(np.linspace(latest, max(start + lead_in, latest - 2 * trials * length), trials).astype(int)):
        periods = np.arange(first + length if running else len(on))
        yield (periods >= first) & (periods < first + length)


def _scattered(lengths: np.ndarray, free: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Flights of these lengths, as far as they fit, at random free places. They take at most a third of the room."""
    on, room = np.zeros(len(free), bool), free.copy()
    for length in rng.permutation(lengths):
        stretches = runs_of(room)
        length = min(length, np.diff(stretches).max(initial=0), free.sum() // 3 - on.sum())
        if length > 0:
            first = rng.choice(np.concatenate([np.arange(start, end - length + 1) for start, end in stretches]))
            on[first : first + length], room[max(first - 1, 0) : first + length + 1] = True, False
    return on


def pretend_lifts(
    cases: list[tuple[Series, np.ndarray]], spec: Spec, seed: int, progress: Progress
) -> list[np.ndarray | None]:
    """For each series and its pretend campaign, draws of the lift; or None if its dates are a gap or an event."""

    def attempt(case: tuple[Series, np.ndarray]) -> np.ndarray | None:
        try:
            return _pretend_lift(case[0], spec, case[1], seed)
        except InputError:
            return None
        finally:
            progress.advance(1)

    return mapped(attempt, cases)


def _pretend_lift(free: Series, spec: Spec, on: np.ndarray, seed: int) -> np.ndarray:
    """Draws of the lift of one campaign that is `on`, from as many periods as that has."""
    series = replace(free.head(len(on)), exposure={"placebo": on.astype(float)}, channels=())
    seen = series.sales[series.observed]
    if len(seen) < LEAST_PERIODS or np.ptp(seen) == 0 or (spec.log and seen.min() <= 0):
        raise InputError("There are too few sales.")
    series, possible = series.within_sales(), choose_cycles(series.timeline, "auto")
    cycles = tuple(cycle for cycle in spec.cycles if cycle in possible or not cycle.isalpha())
    model = build(series, replace(spec, cycles=cycles))
    return measure(series, model, sketch(model, seed, draws=400), log=spec.log, seed=seed).draws["lift"]
