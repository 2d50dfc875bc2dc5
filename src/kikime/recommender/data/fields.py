"""A table's columns as the fields of a factorization machine, by a recipe that `predict` follows again."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack

from kikime.core.errors import require_at_most
from kikime.core.frozen import Frozen
from kikime.core.reading import values
from kikime.core.reading.tables import Table
from kikime.core.reading.times import times
from kikime.recommender.data.ids import ids, positions, split_tags

MOST_LEVELS = 5_000_000
SPARE = 2  # After each field's levels: one that stays at the prior mean, and one drawn from the prior.


@dataclass(frozen=True)
class Field(Frozen):
    """`kind` is "id", "day", "category", "tags" or "number". A number has one level, and is standardised."""

    column: str
    kind: str
    levels: pd.DataFrame
    centre: float = 0.0
    scale: float = 1.0


def context_kind(table: Table, column: str) -> str:
    """Tags are lists, or text split by "|"."""
    if (
        not values.is_typed_number(table, column)
        and values.labels(table, column).levels.str.contains("|", regex=False).any()
    ):
        return "tags"
    is_list = isinstance(table.cells[column].iloc[0], list | tuple | set | np.ndarray)
    return "tags" if is_list else "number" if values.looks_numeric(table, column) else "category"


def describe(table: Table, column: str, kind: str) -> Field:
    """Learn a column's levels, or its mean and sd."""
    if kind == "number":
        figures = _numbers(table, column)
        return Field(column, kind, pd.DataFrame({"id": [column]}), float(figures.mean()), float(figures.std()) or 1.0)
    found = _labels(table, column, kind)
    levels = split_tags(found)[2] if kind == "tags" else found.sorted().levels
    require_at_most(len(levels), MOST_LEVELS, f"values of {column!r}", "Merge the rare ones.")
    return Field(column, kind, levels.to_frame("id"))


def _numbers(table: Table, column: str) -> np.ndarray:
    return values.filled_numbers(table, column, "a number is needed in every row. Fill it in or delete the row.")


def _labels(table: Table, column: str, kind: str) -> values.Labels:
    if kind == "day":
        return values.labels_of(pd.Series(times(table, column).utc().astype("datetime64[D]").astype(np.int64)))
    return ids(table, column) if kind == "id" else values.labels(table, column)


def encode(table: Table, fields: tuple[Field, ...]) -> tuple[csr_array, pd.DataFrame]:
    """The design matrix, and which rows have a value that a field does not know, which takes its first spare level."""
    blocks, unknown = [], {}
    for field in fields:
        column, size = table.column(field.column), len(field.levels)
        if field.kind == "number":
            scaled = (_numbers(table, column) - field.centre) / field.scale
            entries = scaled, np.zeros(len(table), np.int32), np.arange(len(table) + 1)
            block = csr_array(entries, shape=(len(table), size + SPARE))
        else:
            found = _labels(table, column, field.kind)
            each = np.arange(len(found.levels) + 1)
            starts, codes, names = split_tags(found) if field.kind == "tags" else (each, each[:-1], found.levels)
            level = positions(field.levels, names)[codes]
            shares = np.repeat(1 / np.diff(starts).clip(1), np.diff(starts))
            by_label = csr_array(
                (shares, np.where(level < 0, size, level), starts), shape=(len(each) - 1, size + SPARE)
            )
            by_label.sum_duplicates()
            block = by_label.astype(np.float32)[found.codes]
        blocks.append(block)
        unknown[field.column] = block @ (np.arange(size + SPARE) == size) > 0
    return csr_array(hstack(blocks, format="csr", dtype=np.float32)), pd.DataFrame(unknown)


def edges(fields: tuple[Field, ...]) -> np.ndarray:
    """Where each field's levels start in the design, and where the last one's end."""
    return np.cumsum([0, *(len(field.levels) + SPARE for field in fields)])
