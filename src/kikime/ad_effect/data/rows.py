"""A table's rows, gathered into the periods of a timeline."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kikime.ad_effect.data.timeline import Timeline
from kikime.core.reading.tables import Table


@dataclass(frozen=True)
class Rows:
    """A table, the period that each of its rows falls in, and the notes made so far."""

    table: Table
    timeline: Timeline
    position: np.ndarray
    notes: list[str]

    @property
    def has_row(self) -> np.ndarray:
        """Whether each period has a row."""
        return np.bincount(self.position, minlength=len(self.timeline)) > 0

    def take(self, chosen: np.ndarray) -> "Rows":
        """Some of the rows, on the same timeline."""
        return Rows(self.table.take(chosen), self.timeline, self.position[chosen], self.notes)

    def total(self, per_row: np.ndarray) -> np.ndarray:
        """The sum in each period: unknown where it has no row, or where any of its rows is empty."""
        return np.where(self.has_row, np.bincount(self.position, per_row, len(self.timeline)), np.nan)

    def once_or_total(self, column: str, per_row: np.ndarray) -> np.ndarray:
        """A flag, or a day's figure that is repeated on each of the day's orders, counts once. The rest add up."""
        if self.has_row.sum() == len(per_row):
            return self.total(per_row)
        grouped = pd.Series(per_row).groupby(self.position)
        once = np.isin(per_row, [0, 1]).all() or (grouped.nunique() <= 1).all()
        self.notes.append(f"{column!r} is {'counted once' if once else 'summed'} in each {self.timeline.unit}.")
        return grouped.max().reindex(range(len(self.timeline))).to_numpy(copy=True) if once else self.total(per_row)
