"""A row for each region and date: each region's sales, and which regions were treated."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kikime.ad_effect.data.adjusters import MOST_CONTROLS
from kikime.ad_effect.data.closures import may_be_zero
from kikime.ad_effect.data.rows import Rows
from kikime.core.errors import InputError, Option, as_list, quoted, require_at_most, require_choice
from kikime.core.reading import values
from kikime.core.reading.layout import name_key
from kikime.core.text import count


class Regions(NamedTuple):
    """Each region's sales in each period, NaN where unknown. `is_treated` marks the rows of the `treated` regions."""

    sales: dict[str, np.ndarray]
    treated: tuple[str, ...]
    is_treated: np.ndarray


def read_regions(rows: Rows, column: str, treated: Any, per_row: np.ndarray, *, are_orders: bool) -> Regions:
    """With no `treated`, all are. Many exports have no row for a day on which a small region sold nothing."""
    table, periods = rows.table, len(rows.timeline)
    found = values.labels(table, column)
    table.refuse(column, found.where(found.levels == ""), "every row needs a region.")
    first_spelling = found.levels.groupby(found.levels.map(name_key)).transform("first")
    codes, levels = found.renamed(first_spelling).sorted()
    require_at_most(len(levels), MOST_CONTROLS, "regions", "Add the small ones together.")
    cell = codes.astype(np.int64) * periods + rows.position
    if not are_orders:
        twice = f"this region has two rows for one {rows.timeline.unit}. Remove one, or add them up with "
        table.refuse(column, pd.Series(cell).duplicated().to_numpy(), twice, Option("aggregate", "sum"), ".")
    sales, has_row = (np.bincount(cell, each, len(levels) * periods).reshape(-1, periods) for each in (per_row, None))
    for name, own, present in zip(levels, sales, has_row > 0, strict=True):
        if np.isnan(own[present]).all():
            raise InputError(f"The region {name!r} has no sales figure at all. Remove its rows.")
        is_small = not present.all() and (are_orders or may_be_zero(own[present & ~np.isnan(own)]))
        own[~present & ~(rows.has_row & is_small)] = np.nan
    if (zeros := (has_row == 0) & ~np.isnan(sales)).any():
        rows.notes.append(f"Taken as zero: {count(int(zeros.sum()), 'absent row')} of regions with few orders.")
    chosen = _treated(levels.tolist(), treated)
    rows.notes.append(_on_regions(len(levels), chosen))
    gaps = np.isnan(sales[~levels.isin(chosen)]) & ~np.isnan(sales).all(axis=0)
    if gaps.any():
        rows.notes.append(f"Bridged {count(int(gaps.sum()), 'unknown figure')} of untreated regions by straight lines.")
    return Regions(dict(zip(levels, sales, strict=True)), chosen, levels.isin(chosen).to_numpy()[codes])


def _treated(names: list[str], given: Any) -> tuple[str, ...]:
    by_key = {name_key(name): name for name in names}
    chosen = [by_key.get(name_key(name), name) for name in values.labels_of(pd.Series(as_list(given))).levels]
    for name in chosen:
        require_choice("A treated region", name, names)
    return tuple(dict.fromkeys(chosen or names))


def _on_regions(regions: int, treated: tuple[str, ...]) -> str:
    if len(treated) == regions:
        return f"Found {count(regions, 'region')}, and none was named as treated."
    return f"Treated: {quoted(treated, 10)}. The other {count(regions - len(treated), 'region')} serve as controls."


def likely_region(rows: Rows) -> str | None:
    """A column of labels that has one row for each label and period, or that says by its name what it is."""
    table = rows.table
    for column in table.cells.columns.drop_duplicates(keep=False)[:30]:
        codes, levels = values.labels(table, column)
        if (
            1 < len(levels) <= len(table) / 4
            and not pd.Series(codes * len(rows.timeline) + rows.position).duplicated().any()
        ):
            return column
    return table.find("region", "geo", "city", "state", "prefecture", "地域", "都道府県")
