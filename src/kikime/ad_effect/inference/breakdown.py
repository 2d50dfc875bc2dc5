"""Each campaign's lift by flight, month, quarter and year. The parts of each kind add up to its whole lift."""

import numpy as np
import pandas as pd

from kikime.ad_effect.data.series import Series
from kikime.core.posterior import interval

KINDS = ("flight", "month", "quarter", "year")
_MONTHS = {"month": 1, "quarter": 3, "year": 12}


class Breakdown:
    """Sums draws of lift, batch by batch. A flight has its after-effect up to the next one's start."""

    def __init__(self, series: Series, window: slice) -> None:
        self._series, self._window = series, window
        self._on = [((exposure > 0) & (series.counted > 0))[window] for exposure in series.exposure.values()]
        self._starts: dict[tuple[int, str], np.ndarray] = {}
        months = series.timeline.labels[window].astype("datetime64[M]").astype(int) if series.timeline.dated else None
        for at, exposure in enumerate(series.exposure.values()):
            self._starts[at, "flight"] = series.flights(exposure > 0)[:, 0] - window.start
            for kind, length in _MONTHS.items() if months is not None else ():
                self._starts[at, kind] = np.unique(np.asarray(months) // length, return_index=True)[1]
        self._sums: dict[tuple[int, str], list[np.ndarray]] = {key: [] for key in self._starts}

    def add(self, lift: np.ndarray) -> None:
        """Take more draws, shaped (draw, campaign, period of the window)."""
        for (at, kind), starts in self._starts.items():
            own = lift[:, at] * self._on[at] if self._series.is_rate else lift[:, at]
            self._sums[at, kind].append(np.add.reduceat(own, starts, axis=1))

    def table(self) -> pd.DataFrame:
        """A row for each campaign and part with any lift. `periods` counts those in which the campaign ran."""
        series, parts = self._series, []
        labels = series.timeline.labels[self._window]
        for (at, kind), starts in self._starts.items():
            sums, periods = np.concatenate(self._sums[at, kind]), np.add.reduceat(self._on[at], starts, dtype=int)
            sums = sums / periods.clip(1) if series.is_rate else sums
            if kind == "flight":
                names = np.arange(1, len(starts) + 1).astype(str)
                ends = series.flights(list(series.exposure.values())[at] > 0)[:, 1] - self._window.start
            else:
                names = pd.PeriodIndex(labels[starts], freq=kind[0].upper()).astype(str).to_numpy(dtype=str)
                ends = np.append(starts[1:], len(labels))
            lower, upper = interval(sums)
            part = {
                "campaign": np.full(len(starts), list(series.exposure)[at]),
                "by": np.full(len(starts), kind),
                "part": names,
                "start": labels[starts],
                "end": labels[ends - 1],
                "periods": periods,
                "lift": sums.mean(axis=0),
                "lower": lower,
                "upper": upper,
                "probability_positive": np.mean(sums > 0, axis=0),
            }
            parts.append({name: column[sums.any(axis=0)] for name, column in part.items()})
        return pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
