"""Sessions before and after a change: from two exports, from two date ranges, or from one dated file."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kikime.bounce_rate.data import names
from kikime.bounce_rate.data.derived import Clock, derive, read_times
from kikime.bounce_rate.data.exports import against_total, read_export, refuse_date_ranges, refuse_double_counting
from kikime.bounce_rate.data.groups import find_groups, group_labels
from kikime.bounce_rate.data.outcome import count_events
from kikime.bounce_rate.data.prepare import Prepared, prepare
from kikime.bounce_rate.data.units import over_time
from kikime.core.checks import Check
from kikime.core.errors import InputError, Option, as_list, quoted, require_choice, suggestion
from kikime.core.reading import Data, Read, values
from kikime.core.reading.addresses import plain_addresses
from kikime.core.reading.tables import Table, TwinTables, read_table
from kikime.core.reading.times import one_time
from kikime.core.text import count

AFTER, CHANGED, DRIFT = "after", "changed", "page:period"
_EARLIER, _LATER = r"(?i)before|previous|preceding|pre$|前", r"(?i)after|current|post$|後"
_A_DAY = r"\d{4}[-/年]?\d\d?[-/月]?\d\d?|\d{4}[-/]\d\d?|[A-Za-z]{3,9} \d\d?, \d{4}"


class _Part(NamedTuple):
    """A table, which of its rows are after the change and which are in neither period, and the checks on its file."""

    table: Table
    is_after: Any
    checks: tuple[Check, ...]


def prepare_change(
    data: Data, after: Any, on: Any, changed: Any, groups: Any, options: Mapping[str, Any], clock: Clock, read: Read
) -> tuple[Prepared, tuple[str, ...]]:
    """Cells with the covariates `AFTER` and `CHANGED` and the group `DRIFT`; and the periods' names."""
    groups = as_list(groups) or None
    parts, periods = _split(data, after, on, [options["outcome"], options["trials"], *(groups or [])], clock, read)
    frames, notes, checks = [], [], []
    for table, is_after, completeness in parts:
        counts, columns = count_events(table, **options), find_groups(table, groups)[0]
        if not columns or (groups is None and "page" not in columns):
            raise InputError(
                f"There is no landing page column among {quoted(table.names, 12)}. Name it with ", Option("groups"), "."
            )
        if counts.event.harmful:
            refuse_double_counting(table)
        whole = against_total(table, counts.trials_column, counts.trials.sum()) if np.ndim(is_after) == 0 or on else ()
        checks += [*completeness, *counts.checks, *whole]
        notes += [note for note in (*table.notes, counts.note) if note not in notes or note.startswith("Read")]
        labels = (pd.Categorical.from_codes(*group_labels(table, column)) for column in columns.values())
        rows = dict(zip(["page", "referrer"], labels, strict=False)) | derive(table, ["desktop", "returning"], clock)
        with suppress(InputError):
            rows["day"] = read_times(table, clock).days
        frames.append(pd.DataFrame(rows | {AFTER: is_after, "sessions": counts.trials, "events": counts.events}))
    rows = pd.concat(frames, join="inner", ignore_index=True)
    if (undated := rows[AFTER].isna()).any():
        notes.append(f"Left out {rows['sessions'][undated].sum():,.0f} {counts.event.trials_name} with no date.")
    rows = rows[~undated & (rows["sessions"] > 0)].astype({AFTER: bool, "page": "category"})
    if rows[AFTER].nunique() < 2:
        raise InputError(
            f"There are no {counts.event.trials_name} {'before' if rows[AFTER].all() else 'after'} the change."
        )
    if as_list(changed):
        rows[CHANGED] = _changed_rows(rows, changed, notes) & rows[AFTER]
    mix = [name for name in ("desktop", "returning") if name in rows and rows[name].nunique() > 1]
    prepared = prepare(
        rows.assign(**{name: rows[name].fillna(-1).astype(int).astype("category") for name in mix}).drop(
            columns="day", errors="ignore"
        ),
        **dict.fromkeys(["categorical", "pages", "read"]),
        outcome="events",
        trials="sessions",
        outcome_kind="successes",
        groups=[name for name in ("page", "referrer") if name in rows],
        covariates=[name for name in (AFTER, CHANGED, *mix) if name in rows],
        clock=Clock(None, None, None),
    )
    if "page" not in prepared.cells.codes:
        raise InputError("There is only one page, so nothing shows how far a page drifts by itself. Export all pages.")
    prepared = prepared.with_group(DRIFT, rows[AFTER].to_numpy(int), within="page")
    allowed = [*["referrer"] * ("referrer" in prepared.cells.codes), *mix]
    notes.append(
        f"Allowed for each page's own drift{f', and for the mix of visitors by {quoted(allowed)}' * bool(allowed)}."
    )
    days = rows["day"].to_numpy() if "day" in rows and rows["day"].notna().any() else None
    daily = over_time(days, rows["sessions"].to_numpy(), rows["events"].to_numpy())
    is_simulated = parts[0].table.find("true_page_deviation")
    truth = dict(parts[0].table.cells.attrs.get("truth", {})) if is_simulated else None
    counts = replace(prepared.counts, event=counts.event)
    return replace(prepared, counts=counts, notes=notes, checks=tuple(checks), over_time=daily, truth=truth), periods


def _split(
    data: Data, after: Any, on: Any, named: list[Any], clock: Clock, read: Read
) -> tuple[list[_Part], tuple[str, ...]]:
    def export(given: Any, is_after: Any, **pick: int) -> _Part:
        table, checks = read_export(given, {**(read or {}), **pick}, named, clock.timezone)
        return _Part(table, is_after, checks)

    if on is not None and after is not None:
        raise InputError("Give the export from after, or the date of the change, and not both.")
    try:
        first = export(data, False)
    except TwinTables:  # A GA4 report that compares two ranges has a table for each, under its start date.
        twins = [export(data, False, table=at) for at in (1, 2)]
        starts = [re.findall(r"\d{8}", each.table.titles)[:1] for each in twins]
        if not all(starts) or starts[0] == starts[1]:
            raise
        parts = [each._replace(is_after=start == max(starts)) for each, start in zip(twins, starts, strict=True)]
        return parts, tuple(f"from {pd.Timestamp(start):%F}" for (start,) in sorted(starts))
    table = first.table
    if on is not None:
        day, days = one_time(on, "on").clock[0].astype("datetime64[D]"), read_times(table, clock).days
        if days is None:
            raise InputError(f"{table.source} has no column of dates. Name it with ", Option("time"), ".")
        refuse_date_ranges(table)
        return [first._replace(is_after=np.where(np.isnat(days), np.nan, days >= day))], (
            f"before {day}",
            f"from {day}",
        )
    column = table.find(*names.DATE_RANGE, *names.PERIOD)
    ranges = values.labels(table, column) if column else None
    if ranges and (after is None or (isinstance(after, str | int) and not Path(str(after)).expanduser().exists())):
        is_change = ranges.levels.str.contains("%")  # GA4 adds a row of "% change" to each pair.
        ranges = values.labels(table := table.take(~ranges.where(is_change)), str(column))
        earlier, later = _in_order(ranges.levels.tolist(), after, str(column))
        return [_Part(table, ranges.where(ranges.levels == later), first.checks)], (earlier, later)
    if after is None:
        mend = "give the later export as ", Option("after"), ", or the date of the change as ", Option("on"), "."
        raise InputError("A change needs two periods: ", *mend)
    parts = [first, export(after, True)]
    for part in parts:
        refuse_date_ranges(part.table)
    return parts, (table.source, parts[1].table.source) if table.source != parts[1].table.source else (
        "before",
        "after",
    )


def _in_order(ranges: list[str], after: Any, column: str) -> tuple[str, str]:
    if len(ranges) != 2:
        raise InputError(f"Column {column!r} holds {quoted(ranges)}, and a change needs just two periods.")
    if after is not None:
        require_choice("after", str(after), ranges)
        return (ranges[0], ranges[1]) if ranges[1] == str(after) else (ranges[1], ranges[0])
    for earlier, later in (ranges, ranges[::-1]):
        with suppress(InputError, IndexError):
            starts = [one_time(re.findall(_A_DAY, each)[0], column).clock[0] for each in (earlier, later)]
            if starts[0] < starts[1]:
                return earlier, later
        if re.search(_EARLIER, earlier) or re.search(_LATER, later):
            return earlier, later
    problem = f"Column {column!r} holds {quoted(ranges)}, which do not say which is later. Name the later one, as in "
    raise InputError(problem, Option("after", ranges[0]), ".")


def _changed_rows(rows: pd.DataFrame, changed: Any, notes: list[str]) -> np.ndarray:
    """Only * is a wildcard, as addresses hold question marks. A host is ignored on either side."""
    given = as_list(changed)
    if (
        len(given) == 1
        and isinstance(given[0], str | PathLike)
        and Path(given[0]).suffix in (".csv", ".txt", ".xlsx")
        and Path(given[0]).is_file()
    ):
        listed = read_table(given[0], expected=names.PAGE)
        column = listed.find(*names.PAGE)
        given = [*listed.names[:1] * (column is None), *listed.cells[column or listed.names[0]]]
    pages = rows["page"].cat.remove_unused_categories()
    paths, patterns = (
        plain_addresses(pd.Series(each).astype(str)).str.replace("^https?://[^/]+", "", regex=True)
        for each in (pages.cat.categories, given)
    )
    chosen = np.zeros(len(paths), bool)
    for pattern in patterns:
        matched = (
            paths.str.fullmatch(".*".join(map(re.escape, pattern.split("*")))) if "*" in pattern else paths == pattern
        )
        if not matched.any():
            raise InputError(f"No page matches {pattern!r}. {suggestion(pattern, paths[:5000])}")
        chosen |= matched.to_numpy(bool)
    is_changed = chosen[pages.cat.codes]
    in_both = rows.groupby(pages, observed=True)[AFTER].transform("nunique").to_numpy() == 2
    if not (in_both & is_changed).any():
        raise InputError(
            "No changed page has sessions both before and after. If its address changed, give it the old one."
        )
    if (others := pages[in_both & ~is_changed].nunique()) < 3:
        raise InputError(
            f"Only {count(others, 'unchanged page')} show how far pages drift by themselves, and 3 are needed. For a "
            "change to the whole site, leave changed out."
        )
    notes.append(f"{count(int(chosen.sum()), 'page')} of {len(chosen):,} are taken as changed.")
    return is_changed
