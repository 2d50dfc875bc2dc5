"""Lay the rows of a file on a regular timeline of days, weeks, months or plain periods."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kikime.core.errors import InputError, Option, as_list
from kikime.core.frozen import Frozen
from kikime.core.reading import values
from kikime.core.reading.tables import Table
from kikime.core.reading.times import one_time, times
from kikime.core.text import count, listed

MOST_PERIODS = 20_000
_ENDING = re.compile(r"\b(end|ending|ended|w e)\b|末|終了")


@dataclass(frozen=True)
class Timeline(Frozen):
    """Each period runs from `starts` up to, but not including, `ends`: days since 1970, or period numbers."""

    starts: np.ndarray
    ends: np.ndarray
    unit: str
    dated: bool

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def labels(self) -> np.ndarray:
        """Each period's first day, or its number."""
        return self.starts.astype("datetime64[D]") if self.dated else self.starts

    def name(self, position: int) -> str:
        """One period, for a sentence."""
        return str(self.labels[position]) if self.dated else f"period {self.starts[position]}"

    @property
    def extent(self) -> str:
        """How many periods there are, and when, for a sentence."""
        return f"{count(len(self), self.unit)} from {self.name(0)} to {self.name(-1)}"

    def some(self, chosen: np.ndarray) -> str:
        """The first few of the chosen periods, for a sentence."""
        names = [self.name(at) for at in np.flatnonzero(chosen)[:5].tolist()]
        return listed(names if len(names) <= 4 else [*names[:3], "others"])

    def head(self, periods: int) -> "Timeline":
        """The first periods alone."""
        return Timeline(self.starts[:periods], self.ends[:periods], self.unit, self.dated)

    def extended(self, periods: int) -> "Timeline":
        """This one, run on in the same steps to at least this many periods."""
        ahead, step = np.arange(max(periods - len(self), 0)) + 1, self.ends[-1] - self.starts[-1]
        ends = self.ends[-1] + step * ahead
        if self.dated and step >= 28 and (self.labels == self.labels.astype("datetime64[M]")).all():
            months = self.ends[-1].astype("datetime64[D]").astype("datetime64[M]") + round(step / 30.44) * ahead
            ends = months.astype("datetime64[D]").astype(np.int64)
        ends = np.append(self.ends, ends)
        return Timeline(np.append(self.starts[0], ends[:-1]), ends, self.unit, self.dated)

    @property
    def period_days(self) -> float:
        """The days in a period. Numbered periods are taken as days, unless the numbers are years."""
        if self.dated:
            return float(np.mean(self.ends - self.starts))
        return 365.0 if self.starts[0] > 1800 else 1.0

    def periods_in(self, weeks: int) -> int:
        """About how many periods last this long."""
        return max(round(7 * weeks / self.period_days), 1)

    def last_day(self, until: Any) -> int:
        """The day, or the period number, that the option `until` names."""
        day = self._bounds(str(until), "until")[1]
        if day < self.starts[0]:
            raise InputError(f"until is {until}, before the data starts at {self.name(0)}.")
        return day

    def up_to(self, last_day: int | None) -> "Timeline":
        """The same periods, with the one that holds `last_day` ending on it."""
        if last_day is None:
            return self
        cut = (self.starts <= last_day) & (last_day < self.ends)
        return Timeline(self.starts, np.where(cut, last_day + 1, self.ends), self.unit, self.dated)

    def share(self, chosen: np.ndarray) -> np.ndarray:
        """The part of each period that is covered, given a value for every entry of `days`."""
        running = np.concatenate([[0], np.cumsum(chosen)])
        return (running[self.ends - self.starts[0]] - running[self.starts - self.starts[0]]) / (self.ends - self.starts)

    @property
    def days(self) -> np.ndarray:
        """Every day (or number) from the first period's start to the last one's end."""
        return np.arange(self.starts[0], self.ends[-1])

    def cover(self, ranges: Any, option: str) -> np.ndarray:
        """The part of each period inside ranges such as "2026-03-01..2026-03-31", which include both ends."""
        ranges = [re.sub(r"([A-Za-z] \d\d?),", r"\1", str(given)) for given in as_list(ranges)]
        if len(ranges) == 2 and not any(".." in given for given in ranges):
            raise InputError(
                f"{option} has two bare dates. Write '{'..'.join(ranges)}' for the range between them, or "
                f"'{','.join(ranges)}' for those two alone."
            )
        days = self.days
        chosen = np.zeros(len(days), bool)
        for text in (part.strip() for given in ranges for part in re.split(r"[,;]", given)):
            first, dots, last = text.partition("..")
            start = self._bounds(first, option)[0]
            end = self._bounds(last if dots else first, option)[1] if last.strip() or not dots else max(days[-1], start)
            if end < start:
                raise InputError(f"{option} has the range {text!r}, which ends before it starts.")
            chosen |= (days >= start) & (days <= end)
        return self.share(chosen)

    def _bounds(self, text: str, option: str) -> tuple[int, int]:
        text = text.strip()
        if not self.dated:
            if not text.isdecimal():
                raise InputError(
                    f"{option} holds {text!r}, but the data has no dates. Name the date column with ",
                    Option("date"),
                    f", or give period numbers, such as '{self.starts[0]}..{self.starts[-1]}'.",
                )
            return int(text), int(text)
        day = one_time(text, option).clock[0].astype("datetime64[D]")
        whole_month = re.fullmatch(r"\d{4}[-/年]\d\d?月?", text)
        length = pd.Timestamp(day).days_in_month if whole_month else 1
        return int(day.astype(int)), int(day.astype(int)) + length - 1


def name_words(column: str) -> str:
    """A column's name as words in lower case: "WeekEnding" and "week_ending" are "week ending"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_/.-]+", " ", column).lower()


def lay_out(table: Table, column: str | None, timezone: str | None) -> tuple[Timeline, np.ndarray, list[str]]:
    """The timeline, each row's position on it, and notes on how it was made."""
    if column is None:
        _limit(table, None, np.arange(len(table)), len(table))
        rows = np.arange(len(table))
        note = "There are no dates, so rows are taken in order" + ", and the timezone was not used" * bool(timezone)
        return Timeline(rows, rows + 1, "period", False), rows, [f"{note}."]
    notes: list[str] = []
    if table.options.date_format is None and _is_numbered(table, column):
        ticks, dated = values.filled_numbers(table, column, "every row needs a period number."), False
        table.refuse(column, ticks % 1 != 0, "that is neither a date nor a whole period number.")
        ticks = ticks.astype(np.int64)
        notes += [f"The timezone was not used: {column!r} holds no times."] * bool(timezone)
    else:
        ticks, dated = local_days(table, column, timezone, notes), True
    gaps = np.diff(np.unique(ticks))
    usual = int(np.quantile(gaps, 0.25, method="lower")) if len(gaps) else 1
    monthly = dated and usual >= 28 and not (gaps % 7 == 0).all()
    marks_ends = dated and bool(_ENDING.search(name_words(column)))
    if monthly:
        marks_ends |= bool((pd.DatetimeIndex(ticks.astype("datetime64[D]")).day > 25).all())
        ticks = ticks.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
        step = int(np.gcd.reduce(ticks - ticks.min()))
    else:
        step = usual if not dated or usual % 7 == 0 else 1
        off_beat = ticks % step != np.bincount(ticks % step).argmax()
        table.refuse(column, off_beat, f"the other rows are {step} apart, and this one is out of step with them.")
    position = (ticks - ticks.min()) // step
    _limit(table, column, position, int(position.max()) + 1)
    edges = ticks.min() + step * np.arange(position.max() + 2) - (step - 1) * marks_ends
    if monthly:
        edges = edges.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
    units = {1: "month", 3: "quarter", 12: "year"} if monthly else {1: "day", 7: "week"} if dated else {}
    timeline = Timeline(edges[:-1], edges[1:], units.get(step, "period"), dated)
    if marks_ends and step > 1:
        notes.append(f"Each date in {column!r} is taken as the end of its {timeline.unit}.")
    return timeline, position, notes


def local_days(table: Table, column: str, timezone: str | None, notes: list[str]) -> np.ndarray:
    """Each row's day where the shop is."""
    stamps = times(table, column)
    hours = np.unique((stamps.clock - stamps.clock.astype("datetime64[D]")) / np.timedelta64(1, "h"))
    if stamps.is_utc and not hours.any():  # Plain dates, as databases and Unix times hold them.
        notes += [f"The timezone was not used: {column!r} holds plain dates."] * bool(timezone)
        timezone = timezone and "UTC"
    elif stamps.is_utc and timezone is None:
        # One time of day, or two with summer time, is a local midnight. East of Greenwich it falls on the day before.
        if (np.ptp(hours) <= 1 and hours[0] >= 10) or (len(hours) == 2 and hours.tolist() == [0, 23]):
            raise InputError(
                f"Column {column!r} holds UTC times that are all at about {hours[-1]:.0f}:00, which looks like "
                "midnight of the next day in the shop's zone. Give that zone, as in ",
                Option("timezone", "Asia/Tokyo"),
                ", or ",
                Option("timezone", "UTC"),
                " if the dates are right as written.",
            )
        notes.append(f"Column {column!r} holds UTC times, and no timezone was given, so days are those of UTC.")
    elif timezone and stamps.offset is None:
        notes.append(f"The timezone was not used: the dates in {column!r} have no zone, and so are local already.")
    return stamps.local(timezone).astype("datetime64[D]").astype(np.int64)


def _is_numbered(table: Table, column: str) -> bool:
    """Small numbers count periods or years; larger ones are dates such as 20260301."""
    return bool(values.labels_of(table.cells[column].head(50)).levels.str.fullmatch(r"(\d{1,4}(\.\d+)?)?").all())


def _limit(table: Table, column: str | None, position: np.ndarray, periods: int) -> None:
    """Refuse a timeline that is too long, or that one far-off date has stretched."""
    distinct = np.unique(position)
    if column and len(distinct) > 2:
        gaps = np.diff(distinct)
        widest = int(gaps.argmax())
        strays = distinct[: widest + 1] if widest < len(gaps) / 2 else distinct[widest + 1 :]
        if periods > MOST_PERIODS >= len(distinct) or (len(strays) <= 2 and gaps[widest] > max(180, periods / 4)):
            problem = f"that is {gaps[widest]:,} periods from the rest of the data. Is the year mistyped?"
            table.refuse(column, np.isin(position, strays), problem)
    if periods > MOST_PERIODS:
        raise InputError(f"There are {periods:,} periods, and the limit is {MOST_PERIODS:,}. Sum them into weeks.")
