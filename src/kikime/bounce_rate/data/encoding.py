"""One covariate as numeric columns: a number, a flag, or a category's levels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kikime.bounce_rate.data import names
from kikime.core.errors import InputError
from kikime.core.frozen import Frozen
from kikime.core.reading import values
from kikime.core.reading.layout import name_key
from kikime.core.reading.tables import Table


@dataclass(frozen=True)
class Covariate(Frozen):
    """`kind` is "number", "flag" or "category". A category's first level is the reference.

    A flag that some rows leave unknown gets a second column for those rows, and has the `levels` ("unknown",).
    """

    name: str
    kind: str
    levels: tuple[str, ...] = ()

    @property
    def columns(self) -> list[str]:
        """The names of its numeric columns."""
        named = [f"{self.name}[{level}]" for level in self.levels]
        return named[1:] if self.kind == "category" else [self.name, *named]


def describe(table: Table, name: str, as_category: set[str]) -> Covariate:
    """Decide what kind of covariate a column is. `as_category` holds the names that the user called categories."""
    column = table.column(name)
    cells = table.cells[column]
    if cells.isna().all() or (
        not values.is_typed_number(table, column) and values.labels(table, column).levels.eq("").all()
    ):
        raise InputError(f"Column {column!r} is empty in every row. Leave it out.")
    if name_key(name) not in as_category:
        if values.looks_boolean(table, column):
            return Covariate(name, "flag")
        # Whoever stored a few whole numbers as text in a DataFrame meant them as labels.
        is_coded = table.has_types and not values.is_typed_number(table, column) and cells.nunique() <= 12
        if values.looks_numeric(table, column) and not is_coded:
            return Covariate(name, "number")
    levels = _category(table, column).levels.tolist()
    is_ordered = table.has_types and hasattr(cells, "cat")
    stated = list(values.labels_of(pd.Series(cells.cat.categories)).levels) if is_ordered else []
    # Numbers go in numeric order, and placeholders last, so that the reference is a real level.
    order = sorted(
        levels,
        key=lambda level: (
            level in names.NOT_A_LEVEL,
            stated.index(level) if level in stated else 0,
            level.zfill(20) if level.isdecimal() else level,
        ),
    )
    return Covariate(name, "category", tuple(order))


def _category(table: Table, column: str) -> values.Labels:
    found = values.labels(table, column)
    return found.renamed(found.levels.mask(found.levels == "", names.NOT_SET))


def encode(table: Table, covariate: Covariate) -> dict[str, np.ndarray]:
    """Its numeric columns in these rows."""
    column = table.column(covariate.name)
    if covariate.kind == "category":
        found = _category(table, column)
        unknown = found.where(~found.levels.isin(covariate.levels))
        table.refuse(column, unknown, f"the fit saw no such level. It knows {', '.join(covariate.levels[:12])}.")
        return {
            name: found.where(found.levels == level)
            for name, level in zip(covariate.columns, covariate.levels[1:], strict=True)
        }
    figures = values.numbers(table, column)
    if covariate.kind == "flag" and not (figures == 0).any():
        figures = np.nan_to_num(figures)  # A flag may be written as 1 or nothing.
    table.refuse(column, np.isnan(figures), "a covariate needs a value in every row. Fill it in or delete the row.")
    return encode_flag(covariate, figures) if covariate.kind == "flag" else {covariate.name: figures}


def encode_flag(covariate: Covariate, flags: np.ndarray) -> dict[str, np.ndarray]:
    """The columns of a flag that is 1, 0, or NaN for unknown."""
    if not covariate.levels and np.isnan(flags).any():
        raise InputError(f"Some rows do not say whether {covariate.name} holds, and the fit saw no such row.")
    if ((flags != 0) & (flags != 1) & ~np.isnan(flags)).any():
        raise InputError(f"Column {covariate.name!r} was yes or no in the fit, and now holds other numbers.")
    return dict(zip(covariate.columns, [flags == 1, np.isnan(flags)], strict=False))


def parts_of(covariate: Covariate, columns: tuple[str, ...], matrix: np.ndarray) -> pd.Categorical:
    """The level of a flag or a category in each row of a matrix that has its columns."""
    own = [name for name in covariate.columns if name in columns]
    reference = covariate.levels[0] if covariate.kind == "category" else f"not {covariate.name}"
    codes = matrix[:, [columns.index(name) for name in own]] @ np.arange(1, len(own) + 1)
    labels = [reference, *(name.removeprefix(f"{covariate.name}[").removesuffix("]") for name in own)]
    return pd.Categorical.from_codes(codes.astype(int), labels)
