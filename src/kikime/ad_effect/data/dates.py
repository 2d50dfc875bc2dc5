"""Which column dates the rows, and which rows are further lines of one order."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from kikime.core.errors import InputError, Option
from kikime.core.reading import values
from kikime.core.reading.tables import Table
from kikime.core.text import count, listed

_DATE_NAMES = ("day", "week", "month", "ds", "time", "timestamp", "datetime", "日付", "年月日", "年月", "日時")
_LIKE_A_DATE = re.compile(
    r"\d{1,4}[-/.年년] ?\d\d?[-/.月월] ?\d|\d{4}([-/年년] ?|[- ]?[wq])\d|\d\d?/\d{4}|q\d.\d{4}"
    r"|(19|20)\d\d[01]\d[0-3]\d$"
    r"|.*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/ ,.']+\d|\d{4}[- ][a-z]{3}",
    re.IGNORECASE,
)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_ORDER_NAME = re.compile(r"(?i)^name$|(order|transaction|invoice|receipt|注文)[\W_]*(id|no\.?|number|name|番号)?$")


def dated(table: Table, date: str | None, used: Collection[object] = ()) -> tuple[Table, str | None]:
    """The table and its column of dates, which may be put together from a year and a month.

    The default, "date", finds one under any name among the columns that are not `used`. Rows are taken in their order
    only if nothing looks like time.
    """
    if date is None:
        return table, None
    taken = {table.find(name) for name in used}
    free = [name for name in table.cells.columns.drop_duplicates(keep=False) if name not in taken]
    named = table.find(date) if date == "date" else table.column(date)
    found = [named] if named else [name for name in free if _holds_dates(table, name)]
    if len(found) > 1:
        raise InputError(f"Both {found[0]!r} and {found[1]!r} hold dates. Choose one with ", Option("date"), ".")
    if (
        not (found and _holds_dates(table, found[0]))
        and (parts := _date_parts(table, free))
        and named in (None, *parts)
    ):
        return _put_together(table, parts)
    if found or (found := list(filter(None, [table.find(*_DATE_NAMES)]))):
        return table, found[0]
    for name in free:
        text = values.labels_of(table.cells[name].head(200)).levels
        if len(text) > 5 and (figures := _whole_numbers(table, name)) is not None and _counts_time(figures):
            return table, name
        if len(text) > 5 and not values.looks_numeric(table, name) and text.str.contains(r"\d").mean() > 0.8:
            mend = "if these are dates, write them like 2026-03-01. If the rows are in order, oldest first, set "
            table.refuse(name, np.ones(1, bool), mend, Option("date", None), ".")
    return table, None


def _holds_dates(table: Table, column: str) -> bool:
    return any(isinstance(cell, pd.Period) or _LIKE_A_DATE.match(str(cell)) for cell in table.cells[column].head(1))


def _whole_numbers(table: Table, column: str) -> np.ndarray | None:
    codes, text = values.labels(table, column)
    text = text.str.lower().str.replace("^(?:q|fy ?)|[年月日년월일]$", "", regex=True)
    months = text.str[:3].map({name: str(number) for number, name in enumerate(_MONTHS, start=1)})
    text = months if months.notna().all() else text
    return text.astype(int).to_numpy()[codes] if text.str.fullmatch(r"\d{1,10}").all() else None


def _counts_time(figures: np.ndarray) -> bool:
    """Years, YYYYMM, day numbers or Unix times in order; or anything that counts down, as rows newest first do."""
    steps = np.diff(figures)
    is_even = np.mean(steps == np.median(steps)) > 0.8 and np.median(steps) != 0
    return bool(is_even and ((steps < 0).all() or ((steps > 0).all() and figures[0] > 20_000)))


def _date_parts(table: Table, free: list[str]) -> dict[str, np.ndarray]:
    """A column of years that repeat, and beside it those of a month (or a quarter, or a week) and perhaps a day."""
    numbers = {name: _whole_numbers(table, name) for name in free[:8]}
    for year, years in numbers.items():
        if years is not None and 1900 <= years.min() <= years.max() <= 2100 and np.ptp(years) < len(years) / 2:
            after, before = free[free.index(year) + 1 :][:2], free[: free.index(year)][::-1][:2]
            for names in (after, before):
                parts = {year: years}
                for name in names:
                    if (part := numbers.get(name)) is None or not 1 <= part.min() < part.max() <= 53:
                        break
                    if len(parts) == 1 or pd.DataFrame(parts).duplicated().any():
                        parts[name] = part
                if len(parts) > 1:
                    return parts
    return {}


def _put_together(table: Table, parts: dict[str, np.ndarray]) -> tuple[Table, str]:
    (year, *rest), name = parts.values(), " and ".join(parts)
    month, *day = sorted(rest, key=np.max)
    is_quarter = month.max() == 4 and not day and np.ptp(year) > 0
    month = 3 * month - 2 if is_quarter else month
    dates = pd.to_datetime({"year": year, "month": month, "day": day[0] if day else 1}, errors="coerce")
    steps, within_a_year = np.diff(12 * year + month), np.diff(year) == 0
    # Months that start again inside a year belong to a fiscal one.
    is_fiscal = (np.abs(steps) <= 1).mean() > 0.7 and (np.abs(steps[within_a_year]) >= (9 if is_quarter else 11)).any()
    if dates.isna().any() or (is_fiscal and not dates.duplicated().any()):
        raise InputError(
            f"Columns {listed([*map(repr, parts)])} seem to date the rows, but not by calendar months. Add a column "
            "with each period's first day, or if the rows are in order, oldest first, set ",
            Option("date", None),
            ".",
        )
    notes = (*table.notes, f"The dates are put together from {listed([*map(repr, parts)])}.")
    return replace(table, cells=table.cells.assign(**{name: dates.to_numpy()}), notes=notes), name


def one_line_an_order(table: Table, sales: str, date: str | None) -> Table:
    """Keep one line of each order, if the order's total is on its first line alone or repeated on all of them.

    A column numbers the orders if it has many values, and the lines that share one share their date and their total.
    """
    if date is None:
        return table
    amounts, days = values.numbers(table, sales), values.labels(table, date)
    named = [table.column(name) for name in table.names if _ORDER_NAME.search(name)]
    for column in [*named, *table.cells.columns.drop_duplicates(keep=False)[:8]]:
        codes, levels = values.labels(table, column)
        is_later = pd.Series(codes).duplicated().to_numpy() & (levels != "").to_numpy(bool)[codes]
        if column in (sales, date) or not is_later.any() or len(levels) < len(table) / 20:
            continue
        first = np.unique(codes, return_index=True)[1][codes[is_later]]
        day = days.codes[is_later]
        if np.mean((day == days.codes[first]) | (days.levels == "").to_numpy(bool)[day]) < 0.98:
            continue
        totals = pd.Series(amounts).groupby(codes).first().to_numpy()
        again = np.isnan(amounts[is_later]) | (amounts[is_later] == totals[codes[is_later]])
        # With no name to go by, it must tell one day's orders apart, which a day's temperature would not.
        is_likely = column in named or (len(np.unique(first)) >= 5 and len(levels) > 1.2 * len(days.levels))
        if again.mean() < 0.8 or not is_likely:
            continue
        # With few prices, two lines of an order may well have the same amount.
        alike = np.sum(pd.Series(amounts).value_counts(normalize=True) ** 2)
        if not again.all() or (alike > 0.5 and not np.isnan(amounts[is_later]).all()):
            raise InputError(
                f"Lines with the same {column!r} mostly have the same {sales!r}, so it may be the order's total or the "
                "line's. Keep one line for each order, or drop that column if the lines should all be added up."
            )
        has_total = ~np.isnan(amounts) | np.isnan(totals[codes])
        repeats = (
            pd.Series(np.where(has_total, codes, -1)).duplicated().to_numpy() & (levels != "").to_numpy(bool)[codes]
        )
        note = f"Counted each order in {column!r} once, leaving out {count(int(is_later.sum()), 'further line')}."
        return replace(table.take(has_total & ~repeats), notes=(*table.notes, note))
    return table
