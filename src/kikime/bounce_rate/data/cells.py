"""Sum sessions that are alike into binomial cells. No session is ever left out."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from kikime.bounce_rate.data.groups import pair_codes
from kikime.core.frozen import Frozen


@dataclass(frozen=True)
class Cells(Frozen):
    """One entry for each cell. `codes` index a group's `levels`; an interaction's levels are its `pair_codes`.

    `parents` gives an interaction's two groups, or the one group that another is nested in.
    """

    trials: np.ndarray
    events: np.ndarray
    covariates: np.ndarray
    columns: tuple[str, ...]
    codes: dict[str, np.ndarray]
    levels: dict[str, pd.Index]
    parents: dict[str, tuple[str, ...]]

    @property
    def sizes(self) -> dict[str, int]:
        """How many levels each group has."""
        return {group: len(levels) for group, levels in self.levels.items()}

    def with_interaction(self, name: str, parents: tuple[str, ...]) -> "Cells":
        """Add a group with one level for each pair of levels that occurs."""
        codes, pairs = pd.factorize(pair_codes(parents, self.codes, self.sizes), sort=True)
        return replace(
            self,
            codes=self.codes | {name: codes.astype(np.int32)},
            levels=self.levels | {name: pd.Index(pairs)},
            parents=self.parents | {name: parents},
        )

    def belongs_to(self, group: str) -> np.ndarray:
        """Which covariates describe a group's levels, as a page's length does: those constant within every level."""
        return np.array([is_constant_within(column, self.codes[group]) for column in self.covariates.T], dtype=bool)

    def without(self, group: str) -> "Cells":
        """Less one group."""

        def others(held: dict[str, Any]) -> dict[str, Any]:
            return {name: each for name, each in held.items() if name != group}

        return replace(self, codes=others(self.codes), levels=others(self.levels), parents=others(self.parents))


def is_constant_within(values: np.ndarray, units: np.ndarray) -> bool:
    """Whether each unit, numbered from 0, has one value."""
    example = np.zeros(units.max() + 1, values.dtype)
    example[units] = values
    return bool((values == example[units]).all())


def distinct_rows(columns: Iterable[np.ndarray], rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct rows in sorted order. Returns each row's number, and one row for each number."""
    key, span = np.zeros(rows, np.int64), 1
    for column in columns:
        codes = pd.factorize(column, sort=True)[0] if column.dtype.kind == "f" else column - column.min().astype(int)
        size = int(codes.max()) + 1
        if span * size >= 2**62:
            key, example = _number(key)
            span = len(example)
        key *= size
        key += codes
        span *= size
    return _number(key)


def _number(key: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `np.unique` would, but with the vectorised sort that it passes over when asked for positions."""
    order = np.argsort(key)
    is_first = np.diff(key[order], prepend=-1) != 0
    number = np.empty(len(key), np.int64)
    number[order] = np.cumsum(is_first) - 1
    return number, order[is_first]
