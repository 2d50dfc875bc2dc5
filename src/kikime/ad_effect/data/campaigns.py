"""Each campaign's exposure in each period, from a column or from dates."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from kikime.ad_effect.data.rows import Rows
from kikime.core.errors import InputError, as_list, require_at_most
from kikime.core.reading import values
from kikime.core.reading.tables import Table
from kikime.core.text import count

MOST_CAMPAIGNS = 50


def exposures(rows: Rows, campaigns: Any, sales: str, last_day: int | None) -> dict[str, np.ndarray]:
    """Dates cover a period pro rata. Of one that `last_day` cuts short, only the days up to it count."""
    found = {}
    for name, given in _named(rows.table, campaigns).items():
        if isinstance(given, str) and (rows.table.find(given) or not any(map(str.isdigit, given))):
            found[name] = _from_column(rows, rows.table.column(given), sales)
        else:
            found[name] = rows.timeline.up_to(last_day).cover(given, f"Campaign {name!r}")
    return found


def _named(table: Table, campaigns: Any) -> dict[str, Any]:
    """Each campaign's name, and its column or its dates. "tv=2026-03-01..2026-03-31" gives both."""
    if isinstance(campaigns, Mapping):
        named = {str(name): given for name, given in campaigns.items()}
    else:
        named = {}
        for given in map(str, as_list(campaigns)):
            name, equals, dates = given.partition("=")
            if table.find(given) or not (equals or ".." in given):
                named[table.column(given)] = table.column(given)
            elif equals and table.find(dates):
                named[name] = dates
            else:
                named.setdefault(name if equals else "campaign", []).append(dates if equals else given)
    if not named:
        raise InputError(
            "Name a campaign: a column of 0/1 or spend, or dates such as {'tv': '2026-03-01..2026-03-31'}."
        )
    require_at_most(len(named), MOST_CAMPAIGNS, "campaigns", "Give related ones as flights of one campaign.")
    return named


def _from_column(rows: Rows, column: str, sales: str) -> np.ndarray:
    if column == sales:
        raise InputError(f"Column {column!r} cannot be both the sales and a campaign.")
    per_row = np.nan_to_num(values.numbers(rows.table, column))
    rows.table.refuse(column, per_row < 0, "a campaign's spend cannot be negative.")
    exposure = pd.Series(rows.once_or_total(column, per_row))
    inside_a_flight = exposure.isna() & (exposure.ffill() > 0) & (exposure.bfill() > 0)
    if inside_a_flight.any():
        missing = count(int(inside_a_flight.sum()), rows.timeline.unit)
        rows.notes.append(f"{column!r} is taken to have run on {missing} with no row, as it did on both sides.")
    return np.where(inside_a_flight, exposure.interpolate(), exposure.fillna(0))
