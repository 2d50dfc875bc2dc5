"""Read an analytics export, and refuse one whose rows do not each count a session once."""

import json
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from kikime import ga4
from kikime.bounce_rate.data import names
from kikime.core import inputs
from kikime.core.checks import Check, check
from kikime.core.errors import InputError, quoted
from kikime.core.reading import Data, Read, files, values
from kikime.core.reading.layout import name_key
from kikime.core.reading.tables import NoRows, Table, read_table

RIGHT_EXPORT = (
    "In GA4, make a free-form Explore with Landing page and Session source / medium as rows, and Sessions and "
    "Engaged sessions as values."
)
_TOTAL_SLACK = 0.05  # GA4 estimates its session counts, so rows and total never quite agree.


def read_export(data: Data, read: Read, named: list[object], timezone: str | None) -> tuple[Table, tuple[Check, ...]]:
    """The table, reduced to one segment, with a check on whether an API response is complete. Events are counted."""
    if ga4.is_export(data, [*names.TRIALS, *names.OUTCOMES["bounces"]]):
        data = ga4.sessions(data, timezone)
    if isinstance(data, str | PathLike) and str(data).lower().endswith(".json"):
        return _api_response(Path(data).expanduser(), read)
    try:
        return _one_segment(read_table(data, read, [*named, *names.EXPECTED], names.ALSO_USED)), ()
    except NoRows as error:
        raise InputError(*error.parts, f" {RIGHT_EXPORT}") from error


def _api_response(path: Path, read: Read) -> tuple[Table, tuple[Check, ...]]:
    inputs.protect(path)
    try:
        files.limit_size(path.name, 10 * path.stat().st_size)  # Parsed, it takes ten times its size.
        response = json.loads(path.read_bytes())
        header = [column["name"] for column in response["dimensionHeaders"] + response["metricHeaders"]]
        rows = [[cell["value"] for cell in row["dimensionValues"] + row["metricValues"]] for row in response["rows"]]
        frame = pd.DataFrame(rows, columns=header, index=range(1, len(rows) + 1))
        totals = [
            [""] * len(each.get("dimensionValues", ())) + [cell["value"] for cell in each["metricValues"]]
            for each in response.get("totals", ())
        ]
        metadata = response.get("metadata", {})
        shares = [
            int(each["samplesReadCount"]) / int(each["samplingSpaceSize"])
            for each in metadata.get("samplingMetadatas", ())
        ]
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path.name}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, ZeroDivisionError) as error:
        raise InputError(f"{path.name} is not a GA4 Data API response with rows ({error!r}).") from error
    notes = [f"Read {len(rows):,} rows from {path.name}."]
    notes += ["GA4 may have withheld rows with few users."] * bool(metadata.get("subjectToThresholding"))
    total = tuple(([""] * len(header) + totals[0])[-len(header) :]) if totals else ()
    table = replace(read_table(frame, read), source=path.name, notes=tuple(notes), total=total)
    expected = response.get("rowCount", len(rows))
    advice = f"The response has {len(rows):,} of {expected:,} rows. Ask again with a higher limit."
    checks = [check("whole file", len(rows) / max(expected, 1), ok=len(rows) >= expected, advice=advice)]
    for share in shares[:1]:
        advice = (
            f"The response is sampled: GA4 read {share:.0%} of the events and scaled the counts up, so the intervals "
            "are too narrow. Ask for a shorter span of dates."
        )
        checks.append(check("unsampled", share, ok=share >= 0.99, advice=advice))
    return table, tuple(checks)


def _one_segment(table: Table) -> Table:
    """Explore repeats each metric for each segment. Segments overlap, so take one and never add them."""
    above = [name_key(cell) for cell in table.above_header]
    marker = next((at for at, cell in enumerate(above) if cell in names.SEGMENT), None)
    if marker is None:
        return table
    segments = [
        cell for cell in dict.fromkeys(table.above_header[marker + 1 :]) if name_key(cell) not in ("合計", "totals", "")
    ]
    everyone = [cell for cell in segments if name_key(cell) in map(name_key, names.ALL_USERS)]
    if len(chosen := everyone or segments) != 1:
        raise InputError(f"The file has the segments {quoted(segments)}, which may overlap. Export one, or All Users.")
    kept = [at for at, cell in enumerate(table.above_header) if at <= marker or cell == chosen[0]]
    cells = table.cells.iloc[:, kept].astype(files.TEXT)
    cells.iloc[:, marker + 1 :] = cells.iloc[:, marker + 1 :].replace("", "0")
    total = tuple(table.total[at] for at in kept) if table.total else ()
    return replace(table, cells=cells, total=total, notes=(*table.notes, f"Used the segment {chosen[0]!r} alone."))


def refuse_double_counting(table: Table) -> None:
    """Look for a column that gives one session several rows."""
    if (column := table.find(*names.SPLITS_SESSIONS)) and len(values.labels(table, column).levels) > 1:
        raise InputError(
            f"Column {column!r} gives a session one row for each page or event in it, so sessions are counted more "
            f"than once. Export without it. {RIGHT_EXPORT}"
        )
    if column and column == table.find("event name") and table.cells[column].iloc[0] == "session_start":
        table.refuse(
            column,
            np.array([bool(table.find("session engaged"))]),
            "these are session_start events alone, which GA4 seldom marks as engaged. Export every event.",
        )
    if column := table.find(*names.SESSION_ID):
        ids, user = values.labels(table, column), table.find(*names.USER_ID)
        key = ids.codes.astype(np.int64) << 32 | (values.labels(table, user).codes if user else 0)
        repeated = pd.Series(key).duplicated().to_numpy() & ids.where(ids.levels != "")
        # GA4's id is the second in which a session began, which a few other users' sessions share.
        if user or name_key(column) != "gasessionid" or repeated.mean() > 1 / 3:
            table.refuse(column, repeated, "this session is counted more than once. Export one row for each session.")


def refuse_date_ranges(table: Table) -> None:
    """A comparison of two ranges repeats each row, and the ranges may overlap."""
    if (column := table.find(*names.DATE_RANGE)) and len(ranges := values.labels(table, column).levels) > 1:
        raise InputError(f"Column {column!r} holds the date ranges {quoted(ranges)}, which may overlap. Export one.")


def against_total(table: Table, column: str | None, sessions: float) -> tuple[Check, ...]:
    """Rows that add up to more than the file's own total count sessions twice; fewer mean that it is cut off."""
    if column is None:
        return ()
    if not table.total:
        advice = (
            f"The file has exactly {len(table):,} rows, where exports often stop, so it may be cut off. Export all."
        )
        is_cut = table.may_be_cut_off and len(table) >= 1000
        return (check("whole file", len(table), ok=False, advice=advice),) * is_cut
    totals = replace(table, cells=pd.DataFrame([table.total], ["of totals"], table.cells.columns[: len(table.total)]))
    total = values.numbers(totals, column, whole=True)[0] if column in totals.cells else 0
    if not total > 0:
        return ()
    figures = f"The rows add up to {sessions:,.0f} in {column!r}, but the file's total is {total:,.0f}"
    if sessions > total * (1 + _TOTAL_SLACK) + 1:
        raise InputError(f"{figures}, so sessions are counted more than once. {RIGHT_EXPORT}")
    advice = f"{figures}, so the file is cut off. Export all rows."
    return (check("whole file", sessions / total, ok=sessions >= total * (1 - _TOTAL_SLACK) - 1, advice=advice),)
