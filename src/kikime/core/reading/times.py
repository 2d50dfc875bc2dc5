"""Read a table's column as dates and times, refusing a column that reads two ways."""

import re
from dataclasses import dataclass, replace
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kikime.core.errors import InputError, Option, require_choice
from kikime.core.reading import values
from kikime.core.reading.files import TEXT
from kikime.core.reading.tables import ReadOptions, Table

_STAMP, _PIECE = "datetime64[us]", 500_000
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "jst": 9, "kst": 9, "aest": 10, "aedt": 11}
_ZONES |= {"edt": -4, "est": -5, "cdt": -5, "cst": -6, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}
_OFFSET = rf"^(.*\d:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?) ?({'|'.join(_ZONES)}|(?:utc|gmt)?[+-]\d\d?(?::?\d\d)?)$"
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
_UNAMBIGUOUS = ["%Y-%m-%d", "%Y-%m", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%y"]
_UNAMBIGUOUS += ["%b-%Y", "%b %Y", "%B %Y", "%m-%Y", "%d.%m.%Y", "%Y %b", "%Y %B", "%Y-%b", "%G-w%V-%u", "%b-%y"]
_RIVALS = ["%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d", "%d.%m.%y"]
_COMPACT = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_MEND = (
    "that is not a date like the others. Mend it, or give the format, as in ",
    Option("read", {"date_format": "%d/%m/%Y"}),
    ".",
)


@dataclass(frozen=True)
class Times:
    """Clock times as they were written (NaT where empty), and each one's offset from UTC where that is known."""

    clock: np.ndarray
    offset: np.ndarray | None = None
    in_named_zone: bool = False

    @property
    def is_utc(self) -> bool:
        """Whether the times are UTC or Unix times, which say nothing of the local hour."""
        return self.offset is not None and not self.offset.any() and not self.in_named_zone

    def utc(self) -> np.ndarray:
        """The instants in UTC. Times with no zone are taken as they stand."""
        return self.clock if self.offset is None else self.clock - self.offset

    def local(self, timezone: str | None) -> np.ndarray:
        """Clock times in `timezone`. Times with no zone are local already."""
        if timezone is None:
            return self.clock
        require_choice("timezone", timezone, sorted(available_timezones()))
        if self.offset is None:
            return self.clock
        return pd.DatetimeIndex(self.utc(), tz="UTC").tz_convert(ZoneInfo(timezone)).tz_localize(None).to_numpy()


def times(table: Table, column: str) -> Times:
    """A column of dates, times or Unix times. Every row needs one."""
    cells = table.cells[column]
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if pd.api.types.is_datetime64_any_dtype(cells.dtype):
        found = _from_typed(pd.DatetimeIndex(cells))
    elif len(table) > 2 * _PIECE:
        return _in_pieces(table, column)
    elif (formatted := _in_given_format(table, column)) is not None:
        found = formatted
    elif (figures := _as_figures(table, column)) is not None:
        found = _from_figures(table, column, figures)
    else:
        found = _from_text(table, column)
    table.refuse(column, np.isnat(found.clock), "every row needs a date. Fill it in or delete the row.")
    return found


def _in_pieces(table: Table, column: str) -> Times:
    """This bounds the memory. Each piece comes with rows from all over, which settle its format."""
    alone, spread = replace(table, cells=table.cells[[column]]), np.arange(0, len(table), len(table) // 1000)
    pieces = (np.append(spread, np.arange(at, min(at + _PIECE, len(table)))) for at in range(0, len(table), _PIECE))
    found = [times(alone.take(rows), column) for rows in pieces]
    offsets = [each.offset[len(spread) :] for each in found if each.offset is not None and len(each.offset) > 1]
    clock = np.concatenate([each.clock[len(spread) :] for each in found])
    return Times(clock, np.concatenate(offsets) if offsets else found[0].offset)


def one_time(given: Any, option: str) -> Times:
    """A single date or time that was given as an option, read by the same rules as a column."""
    try:
        return times(Table(pd.DataFrame({option: [given]}), option, ReadOptions()), option)
    except InputError as error:
        raise InputError(f"{option} holds {given!r}, which is not a clear date. Write it like 2026-03-01.") from error


def _from_typed(index: pd.DatetimeIndex) -> Times:
    clock = index.tz_localize(None).to_numpy().astype(_STAMP)
    if index.tz is None:
        return Times(clock)
    # London in winter has no offset, and is local time all the same.
    return Times(clock, clock - index.tz_convert(None).to_numpy().astype(_STAMP), "UTC" not in str(index.tz).upper())


def _as_figures(table: Table, column: str) -> np.ndarray | None:
    if values.is_typed_number(table, column):
        return values.numbers(table, column)
    cells = table.cells[column]
    codes, text = (slice(None), cells) if isinstance(cells.dtype, pd.StringDtype) else values.labels(table, column)
    plain = text.str.fullmatch(r"\d{5,}(\.\d+)?").fillna(False).to_numpy(dtype=bool)[codes]
    if plain.mean() <= 0.5:
        return None
    table.refuse(column, ~plain, "that is not a date like the others.")
    return pc.cast(pa.array(text), pa.float64()).to_numpy(zero_copy_only=False)[codes]


def _from_figures(table: Table, column: str, figures: np.ndarray) -> Times:
    """20260301, a spreadsheet's day number, or Unix time in any unit: their sizes do not overlap."""
    table.refuse(column, np.isnan(figures), "every row needs a date. Fill it in or delete the row.")
    usual = float(np.median(figures[:: max(1, len(figures) // 1000)]))
    digits = str(int(usual))
    if len(digits) in _COMPACT and "1900" <= digits[:4] <= "2099" and "01" <= digits[4:6] <= "12":
        distinct, codes = np.unique(figures, return_inverse=True)
        text = pd.Series([f"{figure:.0f}" for figure in distinct])
        clock = _attempt(text.where(text.str.len() == len(digits)), _COMPACT[len(digits)])[codes]
        table.refuse(column, np.isnat(clock), *_MEND)
        return Times(clock)
    if 20_000 <= usual <= 80_000:
        table.refuse(column, (figures < 1) | (figures > 100_000), *_MEND)
        return Times(np.datetime64("1899-12-30", "us") + np.round(figures * 86_400).astype("timedelta64[s]"))
    per_second = 1000.0 ** np.clip(np.floor(np.log10(max(usual, 1) / 1e8) / 3), 0, 3)
    seconds = figures / per_second
    table.refuse(column, (seconds < 1e8) | (seconds > 1e10), "that is not a date, or a Unix time like the others.")
    return Times(np.round(seconds * 1e6).astype(np.int64).astype(_STAMP), np.zeros(1, "timedelta64[us]"))


def _in_given_format(table: Table, column: str) -> Times | None:
    """One `read=` serves all of a study's columns and tables, so a format that fits no row here is passed over."""
    if (given := table.options.date_format) is None:
        return None
    text = values.labels(table, column)
    utc = _attempt(text.levels, given)
    if np.isnat(utc).all():
        return None
    table.refuse(column, np.isnat(utc)[text.codes], f"that does not fit the date format {given!r}.")
    if "%z" not in given.lower():
        return Times(utc[text.codes])
    clock = (
        pd.to_datetime(text.levels, format=re.split("%[zZ]", given)[0].strip(), exact=False).to_numpy().astype(_STAMP)
    )
    return Times(clock[text.codes], (clock - utc)[text.codes])


def _from_text(table: Table, column: str) -> Times:
    text = values.folded(table, column)
    written, offset = _split_offset(table, column, text)
    return Times(_best_reading(table, column, text, written)[text.codes], offset)


def _split_offset(table: Table, column: str, text: values.Labels) -> tuple[pd.Series, np.ndarray | None]:
    zoned = text.levels.str.fullmatch(_OFFSET[1:-1])
    if not zoned.any():
        return text.levels, None
    table.refuse(column, text.where(~zoned), "other rows have a time zone, and this one has none.")
    codes, zones = pd.factorize(text.levels.str.replace(_OFFSET, r"\2", regex=True))
    minutes = np.array([_minutes_east(zone) for zone in zones], dtype="timedelta64[m]")
    return text.levels.str.replace(_OFFSET, r"\1", regex=True), minutes[codes][text.codes]


def _minutes_east(zone: str) -> int:
    figure = f"{_ZONES[zone]:+03}" if zone in _ZONES else zone.strip("utcgm").replace(":", "")
    hours, minutes = (figure[1:], "0") if len(figure) <= 3 else (figure[1:-2], figure[-2:])
    return (60 * int(hours) + int(minutes)) * (-1 if figure[0] == "-" else 1)


def _best_reading(table: Table, column: str, text: values.Labels, written: pd.Series) -> np.ndarray:
    """Try each format on the whole column, so that one 13/02 settles every 01/02."""
    empty = text.levels.isin(values.MISSING).to_numpy(dtype=bool)
    if written.str.match(r"\d{4}-\d\d-\d\d").all():
        iso = _attempt(written.str.upper(), "ISO8601")
        table.refuse(column, np.isnat(iso)[text.codes], *_MEND)
        return iso
    written = _plain(written)
    probe = written[~empty].iloc[:: max(1, len(written) // 50)]
    readings = {}
    for day in _UNAMBIGUOUS + _RIVALS + [_COMPACT[8]] * bool(probe.str.fullmatch(r"\d{8}( .*)?").any()):
        # Spreadsheets drop the time from a row at midnight, so one column may need several clocks.
        if clocks := [clock for clock in _CLOCKS if not np.isnat(_attempt(probe, day + clock)).all()]:
            reading = _attempt(written, day + clocks[0])
            for clock in _CLOCKS:
                reading[np.isnat(reading)] = _attempt(written[np.isnat(reading)], day + clock)
            readings[day] = reading
    unread = {day: np.isnat(reading) & ~empty for day, reading in readings.items()} or {"": ~empty}
    best = min(unread, key=lambda day: unread[day].sum())
    table.refuse(column, unread[best][text.codes], *_MEND)
    if best == "%b-%y" and 3 * written.str[-2:].nunique() > max(len(written), 6):
        table.refuse(column, text.where(written != ""), "that may be a day with no year. Write the year in full.")
    for day, reading in readings.items():
        if not unread[day].any():
            example = text.levels[~empty].iloc[0]
            first, second = (form.replace("-", "/") if "/" in example else form for form in (best, day))
            table.refuse(
                column,
                ((reading != readings[best]) & ~empty)[text.codes],
                "the order of day, month and year is unclear. Settle it with ",
                Option("read", {"date_format": first}),
                " or ",
                Option("read", {"date_format": second}),
                ", adding ' %H:%M' if there are times.",
            )
    return readings.get(best, np.full(len(written), "NaT", _STAMP))


def _plain(written: pd.Series) -> pd.Series:
    """Dashes between the parts of a date, and no weekday: 2026年3月1日(日) 9時30分 becomes 2026-3-1 9:30."""
    for pattern, replacement in [
        (r"\(.{1,3}\)|^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|,|^'", " "),
        (r"^(\d{4})\. ?(\d\d?)\. ?(\d\d?)\.?", r"\1-\2-\3"),
        (r"^(\d{4})[- ]?w(\d\d?)$", r"\1-w\2-1"),
        (r"^q([1-4])[-/ ]?(\d{4})$", r"\2q\1"),
        *((rf"^(\d{{4}})[-/ ]?q{quarter}$", rf"\1-{3 * quarter - 2}") for quarter in range(1, 5)),
        (r"^([a-z]{3})[ ']+(\d\d)$", r"\1-\2"),
        (r"[月월] ?(\d)", r"-\1"),
        (r"[年년] ?|/", "-"),
        (r"時(\d+)分(?:(\d+)秒)?", r":\1:0\2"),
        (r":0(\d\d)$", r":\1"),
        (r"(\d)t(\d)", r"\1 \2"),
        (r"[月日월일\s]+", " "),
    ]:
        written = written.str.replace(pattern, replacement, regex=True)
    return written.str.strip().astype(TEXT)


def _attempt(text: pd.Series, form: str) -> np.ndarray:
    try:
        parsed = pd.to_datetime(text, format=form, errors="coerce", utc=True)
    except ValueError as error:
        raise InputError(f"{form!r} is not a date format: {error}") from error
    return parsed.dt.tz_localize(None).to_numpy().astype(_STAMP)
