"""Before a campaign: the smallest lift that a test could show, and which regions to treat."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import ndimage

from kikime.ad_effect.data.series import LEAST_PERIODS, Series, filled
from kikime.ad_effect.model.design import Spec
from kikime.ad_effect.results.placebo import pretend_lifts
from kikime.core.checks import Check, check
from kikime.core.errors import InputError, require_choice
from kikime.core.posterior import POWER_SDS, interval
from kikime.core.result import Study
from kikime.core.text import amount, count, listed
from kikime.core.writing.progress import Progress

if TYPE_CHECKING:  # Matplotlib is slow to import, and a plan does not need it.
    from matplotlib.figure import Figure

_REHEARSALS, _PLANTED = 8, 3
_LUCK = 1.1  # Regions that were chosen for their past look about this much better than they will be.
_GROUP_SIZES, _MOST_SHARE = (1, 3, 6), 0.35


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PlannedTest(Study):
    """What tests of some lengths could show. `treated` are the regions that it advises, or that it was given."""

    options: pd.DataFrame
    treated: tuple[str, ...]
    sales_name: str
    unit: str
    extent: str

    @property
    def question(self) -> str:
        return f"How small a lift in {self.sales_name} could a test show?"

    @property
    def scope(self) -> str:
        return self.extent

    @property
    def _advised(self) -> pd.DataFrame:
        return self.options[self.options["treated"] == ", ".join(self.treated)]

    def _answer(self) -> str:
        lifts = [
            f"{row.percent:.1f}% ({amount(row.detectable)}) in {count(row.length, self.unit)}"
            for row in self._advised.itertuples()
        ]
        where = f"With {listed(self.treated)} treated, a" if self.treated else "A"
        return f"{where} test would show a lift of {', or '.join(lifts)}, four times in five."

    def _advice(self) -> str:
        best = self._advised.sort_values("percent").iloc[0]
        where = f" in {listed(self.treated)} alone" if self.treated else ""
        other = "treat more regions" if self.treated else "compare regions, which usually shows far smaller lifts"
        return (
            f"Run it{where} for {count(best['length'], self.unit)}, if you expect it to add {best['percent']:.1f}% or "
            f"more. If you expect less, spend more on it, or {other}."
        )

    def summary(self) -> pd.DataFrame:
        """For each group of regions and each length: its `share` of sales, and the `detectable` lift and `percent`."""
        return self.options

    def plot(self, kind: str = "detectable") -> "Figure":
        """The smallest lift that each test could show."""
        from kikime.ad_effect.results import mix_plots  # Slow to import.

        require_choice("kind", kind, ["detectable"])
        return mix_plots.planned_test(self.options, self.unit)


def rehearse(
    series: Series, spec: Spec, lengths: Sequence[int], seed: int
) -> tuple[pd.DataFrame, tuple[str, ...], Check]:
    """The options with the best group first, that group, and a check on its false alarms."""
    choose = len(series.regions) > 1 and not series.untreated
    groups = [series.treating(group, series.regions) for group in _candidates(series)] if choose else [series]
    rows, everywhere = [], sum(map(np.nanmean, series.regions.values()))
    with Progress("Rehearsals", "fits") as progress:
        for group in groups:
            treated = group.treated if group.untreated else ()
            share = sum(np.nanmean(group.regions[name]) for name in treated) / everywhere if treated else 1.0
            for length in lengths:
                found = _detectable(group, spec, length, seed, progress)
                found = {
                    name: each * (_LUCK if choose and name != "false_alarms" else 1) for name, each in found.items()
                }
                place = {"group": treated, "treated": ", ".join(treated), "share": share}
                rows.append({**place, "length": length, **found})
    table = pd.DataFrame(rows)
    table = table.iloc[table.groupby("treated")["percent"].transform("mean").argsort(kind="stable")]
    alarms = table["false_alarms"].iloc[: len(lengths)].mean()
    advice = f"{alarms:.0%} of the rehearsals found a lift where there was none. Add controls, events or history."
    checked = check("false alarms", alarms, ok=alarms <= 0.25, advice=advice)
    return table.drop(columns="group").reset_index(drop=True), table["group"].iloc[0], checked


def _detectable(series: Series, spec: Spec, length: int, seed: int, progress: Progress) -> dict[str, float]:
    """Rehearse the test on past dates, each time analysing it on its last day: with no lift, and then with one.

    A lift shows if the interval's lower end clears zero. That end moves in step with the lift, and strays by chance.
    """
    known, unit = series.known, series.timeline.unit
    earliest = max(length + max(LEAST_PERIODS, length), known - _REHEARSALS * length, known // 2)
    if earliest > known:
        raise InputError(
            f"Rehearsing a test of {count(length, unit)} needs {count(earliest, unit)} of sales, and there are "
            f"{known}. Add earlier sales, or give shorter lengths."
        )

    def with_lift(end: int, lift: float) -> tuple[Series, np.ndarray]:
        on = np.arange(end) >= end - length
        share = np.pad(on, (0, len(series.sales) - end)) * series.trading
        share = share if series.is_rate else share / max(share.sum(), 1)
        return replace(series, sales=series.sales + lift * share), on

    def fitted(ends: list[int], lift: float) -> dict[int, list[float]]:
        found = zip(ends, pretend_lifts([with_lift(end, lift) for end in ends], spec, seed, progress), strict=True)
        return {end: [draws.mean(), draws.std(), *interval(draws)] for end, draws in found if draws is not None}

    idle = fitted(np.unique(np.linspace(earliest, known, _REHEARSALS).astype(int)).tolist(), 0)
    if not idle:
        raise InputError(f"No test of {count(length, unit)} could be rehearsed, as sales are unknown on its dates.")
    mean, sd, lower, upper = np.array(list(idle.values())).T
    # Rehearsals overlap, and so say little of the estimates' spread. Pool that with what the model expects.
    spread = np.sqrt((np.mean(mean**2) + np.median(sd) ** 2) / 2)
    trial, later = 1.96 * np.median(sd) + 0.84 * spread, list(idle)[-_PLANTED:]
    planted = np.array([*fitted(later, trial).values()])
    recovered = np.mean(planted[:, 0] - mean[-len(later) :]) / trial
    reach = np.mean(planted[:, 0] - planted[:, 2])  # On the latest dates, which have most history, as the test will.
    detectable = (reach + (POWER_SDS - 1.96) * spread) / max(recovered, 0.25)
    usual = np.nanmean(series.sales[:known][-max(4 * length, LEAST_PERIODS) :]) * (1 if series.is_rate else length)
    return {"detectable": detectable, "percent": 100 * detectable / usual, "false_alarms": np.mean(lower * upper > 0)}


def _candidates(series: Series) -> Iterator[tuple[str, ...]]:
    """Groups of a few sizes, grown by the region that leaves their sum best predicted by the others.

    With precision P, a group's sum has the variance w' inv(P[group, group]) w given the rest. Slow swings count most,
    as a test sums over them, and the covariance is shrunk towards one common factor.
    """
    names = list(series.regions)
    sales = np.column_stack([filled(series.regions[name])[series.observed] for name in names])[-400:]
    sizes, sds = np.abs(sales.mean(axis=0)) + 1e-300, sales.std(axis=0) + 1e-300
    standard = (sales - sales.mean(axis=0)) / sds
    common = standard.mean(axis=1, keepdims=True)
    own = standard - common * (common.T @ standard) / (common.T @ common + 1e-12)
    own_covariance = np.cov(own.T) / 2 + 2.5 * np.cov(ndimage.uniform_filter1d(own, 5, axis=0).T)
    shrinkage = len(names) / (len(names) + len(sales) / 5)
    covariance = np.cov((standard - own).T) + (1 - shrinkage) * own_covariance
    precision = np.linalg.inv(covariance + np.diag(shrinkage * np.diag(own_covariance) + 1e-9))

    def noise(group: list[int]) -> float:
        variance = sds[group] @ np.linalg.solve(precision[np.ix_(group, group)], sds[group])
        return float(np.sqrt(variance) / sizes[group].sum())

    group: list[int] = []
    most = min(max(_GROUP_SIZES), max(len(names) // 3, 1))
    while len(group) < most:
        others = [at for at in np.flatnonzero(np.ptp(sales, axis=0) > 0).tolist() if at not in group]
        small = [at for at in others if sizes[[*group, at]].sum() <= _MOST_SHARE * sizes.sum()]
        if group and not small:
            break
        group.append(min(small or others, key=lambda at: noise([*group, at])))
    for size in sorted({min(size, len(group)) for size in _GROUP_SIZES}):
        yield tuple(names[at] for at in group[:size])
