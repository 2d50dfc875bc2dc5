"""What the ratings model is fitted to: a design matrix, and a rating, a click or a number of views for each row."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from kikime.core.errors import InputError, require_at_most
from kikime.core.frozen import Frozen
from kikime.core.reading import Data, Read, values
from kikime.core.reading.tables import Table, read_table
from kikime.core.reading.times import times
from kikime.core.text import count
from kikime.recommender.data.fields import Field, context_kind, describe, encode
from kikime.recommender.data.ids import ids
from kikime.recommender.data.log import MOST_VIEWS, first_views, in_days
from kikime.recommender.data.views import real_views


@dataclass(frozen=True)
class Target(Frozen):
    """What is predicted. The model sees (target - centre) / scale, and predictions stay within the seen range."""

    name: str
    binary: bool
    centre: float
    scale: float
    lowest: float
    highest: float


@dataclass(frozen=True)
class Observations:
    """`design` is (row, level), and `observed` is each row's target as given."""

    fields: tuple[Field, ...]
    design: csr_array
    target: Target
    observed: np.ndarray
    notes: tuple[str, ...]


def read_observations(
    data: Data, read: Read, *, user: str, item: str, rating: str | None, time: str | None, context: list[str]
) -> Observations:
    """Every row with its rating or, with no rating, each pair's first row with its views."""
    require_at_most(len(context), 50, "context columns", "Keep the main ones.")
    table = read_table(data, read, expected=[user, item, rating, time, *context])
    kinds = [(table.column(user), "id"), (table.column(item), "id"), *([(table.column(time), "day")] if time else [])]
    kinds += [(column, context_kind(table, column)) for column in map(table.column, context)]
    if (repeated := pd.Index([*(column for column, _ in kinds), rating and table.column(rating)])).has_duplicates:
        raise InputError(f"Column {repeated[repeated.duplicated()][0]!r} is given twice. Each column has one role.")
    notes = list(table.notes)
    if rating is None:
        table, counted = real_views(table, notes)
        day = in_days(times(table, table.column(time)).utc()) if time else None
        first, views = first_views(
            ids(table, table.column(user)).codes, ids(table, table.column(item)).codes, day, counted
        )
        table, observed, pairs = table.take(first), views.astype(float), count(len(first), "pair")
        notes.append(f"The target is the views of each of {pairs} of reader and article, capped at {MOST_VIEWS}.")
    else:
        observed = _ratings(table, rating)
    fields = tuple(describe(table, column, kind) for column, kind in kinds)
    target = _target(observed, table.column(rating) if rating else "views")
    return Observations(fields, encode(table, fields)[0], target, observed, tuple(notes))


def new_rows(data: Data, read: Read, fields: tuple[Field, ...]) -> tuple[csr_array, pd.DataFrame]:
    """Rows to predict, as `fields.encode` gives them."""
    return encode(read_table(data, read, expected=[field.column for field in fields]), fields)


def held_out_rows(data: Data, fields: tuple[Field, ...], target: Target) -> tuple[csr_array, np.ndarray]:
    """The design and the targets of rows that have both."""
    table = read_table(data, expected=[target.name])
    return encode(table, fields)[0], _ratings(table, target.name)


def rated_rows(data: Data, read: Read, *, user: str, item: str, rating: str, time: str) -> pd.DataFrame:
    """A file as a plain table of `user`, `item`, `rating` and, if it has that column, `time`."""
    table = read_table(data, read, expected=[user, item, rating])
    found = {"user": ids(table, table.column(user)), "item": ids(table, table.column(item))}
    rows = pd.DataFrame({role: levels.take(codes).array for role, (codes, levels) in found.items()})
    if column := table.find(time):
        rows["time"] = times(table, column).utc()
    return rows.assign(rating=_ratings(table, rating))


def _ratings(table: Table, name: str) -> np.ndarray:
    return values.filled_numbers(table, table.column(name), "every row needs a target. Fill it in or delete the row.")


def _target(observed: np.ndarray, name: str) -> Target:
    if set(pd.unique(observed)) == {0, 1}:
        return Target(name, True, 0.0, 1.0, 0.0, 1.0)
    return Target(name, False, observed.mean(), observed.std() or 1.0, observed.min(), observed.max())
