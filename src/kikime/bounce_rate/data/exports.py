"""Read an analytics export, and refuse one whose rows do not each count a session once."""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd

from kikime.bounce_rate.data import names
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


def read_export(data: Data, read: Read, named: list[object]) -> tuple[Table, tuple[Check, ...]]:
    """The table, reduced to one segment, with a check on whether an API response is complete."""
    if not isinstance(data, pd.DataFrame) and str(data).lower().endswith(".json"):
        return _api_response(Path(data).expanduser(), read)
    try:
        return _one_segment(read_table(data, read, expected=[*named, *names.EXPECTED])), ()
    except NoRows as error:
        raise InputError(*error.parts, f" {RIGHT_EXPORT}") from error


def _api_response(path: Path, read: Read) -> tuple[Table, tuple[Check, ...]]:
    text, _ = files.decode(path, None)
    try:
        response = json.loads(text)
        header = [column["name"] for column in response["dimensionHeaders"] + response["metricHeaders"]]
        rows = [[cell["value"] for cell in row["dimensionValues"] + row["metricValues"]] for row in response["rows"]]
        frame = pd.DataFrame(rows, columns=header, index=range(1, len(rows) + 1))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path.name} is not a GA4 Data API response with rows ({error!r}).") from error
    table = replace(read_table(frame, read), source=path.name, notes=(f"Read {len(rows):,} rows from {path.name}.",))
    expected = response.get("rowCount", len(rows))
    advice = f"The response has {len(rows):,} of {expected:,} rows. Ask again with a higher limit."
    return table, (check("whole file", len(rows) / max(expected, 1), ok=len(rows) >= expected, advice=advice),)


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
    cells = table.cells.iloc[:, kept].copy()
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
    if column := table.find(*names.SESSION_ID):
        ids = values.labels(table, column)
        repeated = pd.Series(ids.codes).duplicated().to_numpy() & ids.where(ids.levels != "")
        table.refuse(column, repeated, "this session is counted more than once. Export one row for each session.")


def against_total(table: Table, column: str | None, sessions: float) -> tuple[Check, ...]:
    """Rows that add up to more than the file's own total count sessions twice; fewer mean that it is cut off."""
    if not table.total or column is None:
        return ()
    totals = replace(table, cells=pd.DataFrame([table.total], columns=table.cells.columns, index=["of totals"]))
    total = values.numbers(totals, column, whole=True)[0]
    if not total > 0:
        return ()
    figures = f"The rows add up to {sessions:,.0f} in {column!r}, but the file's total is {total:,.0f}"
    if sessions > total * (1 + _TOTAL_SLACK) + 1:
        raise InputError(f"{figures}, so sessions are counted more than once. {RIGHT_EXPORT}")
    advice = f"{figures}, so the file is cut off. Export all rows."
    return (check("whole file", sessions / total, ok=sessions >= total * (1 - _TOTAL_SLACK) - 1, advice=advice),)
