"""The checked series that the model takes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kikime.ad_effect.data.timeline import Timeline
from kikime.core.errors import InputError, Option
from kikime.core.frozen import Frozen

LEAST_PERIODS = 12
_LONGEST_PAUSE = 3  # Days.


@dataclass(frozen=True)
class Experiment(Frozen):
    """A test found that `channel` added `lift`, give or take `sd`, in the part `cover` of each period."""

    channel: str
    cover: np.ndarray
    lift: float
    sd: float


@dataclass(frozen=True)
class Series(Frozen):
    """Arrays with one entry for each period. Sales are NaN where unknown; `truth` is filled only for simulated data.

    `trading` is the part of each period that its sales cover: 0 when the shop is closed, and a fraction for an
    unfinished last period. `is_rate` says that the figures are rates or averages, which do not add up over time.
    `channels` are those of `exposure` that are spend with diminishing returns. `regions` holds each region's own sales,
    if the `treated` ones are what `sales` adds up.
    """

    timeline: Timeline
    sales_name: str
    sales: np.ndarray
    trading: np.ndarray
    is_rate: bool
    exposure: dict[str, np.ndarray]
    controls: dict[str, np.ndarray]
    calendar: dict[str, np.ndarray]
    truth: dict[str, np.ndarray]
    channels: tuple[str, ...] = ()
    experiments: tuple[Experiment, ...] = ()
    regions: dict[str, np.ndarray] = field(default_factory=dict)
    treated: tuple[str, ...] = ()

    @property
    def observed(self) -> np.ndarray:
        """The periods that are evidence."""
        return ~np.isnan(self.sales) & (self.trading > 0)

    @property
    def counted(self) -> np.ndarray:
        """The weight of each period in a lift: `trading`, from the first known sales to the last."""
        seen = self.observed
        return self.trading * (np.maximum.accumulate(seen) & np.maximum.accumulate(seen[::-1])[::-1])

    @property
    def known(self) -> int:
        """The number of periods up to the last known sales."""
        return int(np.flatnonzero(self.observed)[-1]) + 1

    @property
    def campaigns(self) -> list[str]:
        """Those of `exposure` that are not channels."""
        return [name for name in self.exposure if name not in self.channels]

    @property
    def is_mix(self) -> bool:
        """Whether there is spend on some channel in most periods."""
        return bool(np.mean(self._any_of(self.channels)[self.observed]) >= 0.5)

    @property
    def flighted(self) -> list[str]:
        """What runs in flights: the campaigns, and the channels too unless they make a mix."""
        return self.campaigns if self.is_mix else list(self.exposure)

    @property
    def on(self) -> np.ndarray:
        """The periods in which anything `flighted` ran."""
        return self._any_of(self.flighted)

    def _any_of(self, names: Iterable[str]) -> np.ndarray:
        return np.any([np.zeros(len(self.sales)), *(self.exposure[name] for name in names)], axis=0)

    @property
    def untreated(self) -> list[str]:
        """The regions that serve as controls."""
        return [name for name in self.regions if name not in self.treated]

    def all_controls(self, log: bool) -> dict[str, np.ndarray]:
        """The user's controls as they are, and the untreated regions on the scale that sales are modelled on."""
        found = dict(self.controls)
        for name in self.untreated:
            sales = filled(self.regions[name])
            found[f"region[{name}]"] = np.log(sales.clip(sales[sales > 0].min(initial=2) / 2)) if log else sales
        return found

    def treating(self, treated: Sequence[str], among: Iterable[str]) -> "Series":
        """Other regions as the treated ones, with the rest of `among` as their controls."""
        total = np.sum([self.regions[name] for name in treated], axis=0) / (len(treated) if self.is_rate else 1)
        regions = {name: self.regions[name] for name in among}
        return replace(self, sales=np.where(self.observed, total, np.nan), regions=regions, treated=tuple(treated))

    def head(self, periods: int) -> "Series":
        """The first periods alone, without what an experiment or a simulation says of the whole."""
        arrays: dict[str, Any] = {
            kind: {name: values[:periods] for name, values in getattr(self, kind).items()}
            for kind in ("exposure", "controls", "calendar", "regions")
        }
        arrays |= {"sales": self.sales[:periods], "trading": self.trading[:periods]}
        return replace(self, timeline=self.timeline.head(periods), truth={}, experiments=(), **arrays)

    def flights(self, on: np.ndarray) -> np.ndarray:
        """Each run of `on` as its first period and the one after its last, shaped (flight, 2).

        In daily data a short pause between longer runs, such as a weekend off, does not end a flight.
        """
        runs = runs_of(on)
        lengths, pauses = runs[:, 1] - runs[:, 0], runs[1:, 0] - runs[:-1, 1]
        bridged = (pauses <= _LONGEST_PAUSE) & (pauses < np.maximum(lengths[1:], lengths[:-1]))
        ends = ~bridged | (self.timeline.unit != "day")
        return np.column_stack([runs[np.append(True, ends), 0], runs[np.append(ends, True), 1]])

    def within_sales(self) -> "Series":
        """Campaigns as far as there are sales to show their effect. Refuses one that the sales cannot show."""
        seen, timeline = np.flatnonzero(self.observed), self.timeline
        for name, exposure in self.exposure.items():
            if not exposure[seen].any():
                raise InputError(
                    f"Campaign {name!r} is never on in a {timeline.unit} with sales; these run from "
                    f"{timeline.name(seen[0])} to {timeline.name(seen[-1])}."
                )
            if np.ptp(exposure[seen]) == 0:
                raise InputError(
                    f"Campaign {name!r} is always on, so nothing shows sales without it. Add earlier sales."
                )
        inside = (np.arange(len(timeline)) >= seen[0]) & (np.arange(len(timeline)) <= seen[-1])
        return replace(self, exposure={name: exposure * inside for name, exposure in self.exposure.items()})

    def without_unfinished(self) -> tuple["Series", str]:
        """Leave out the last known sales, which look cut short. Returns the series and a sentence that says so."""
        last, unit = int(np.flatnonzero(self.observed)[-1]), self.timeline.unit
        what = f"The last {unit} ({self.timeline.name(last)}) is far below its forecast and may be unfinished"
        for name, exposure in self.exposure.items():
            if not exposure[:last][self.observed[:last]].any():
                mend = f"{what}, and campaign {name!r} has no other. Give the last day that the sales cover with "
                raise InputError(mend, Option("until"), ".")
        sales = np.where(np.arange(len(self.sales)) == last, np.nan, self.sales)
        sentence = f"{what}, so it is left out; set until to the last day that the sales cover to count it."
        return replace(self, sales=sales).within_sales(), sentence


def filled(values: np.ndarray) -> np.ndarray:
    """Gaps bridged by straight lines, and the ends held."""
    known = np.flatnonzero(~np.isnan(values))
    return np.interp(np.arange(len(values)), known, values[known])


def runs_of(flags: np.ndarray) -> np.ndarray:
    """Each run of true values as its first position and the one after its last, shaped (run, 2)."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
