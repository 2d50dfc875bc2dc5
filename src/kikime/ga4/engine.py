"""Run a step where the events are: on an Ibis table's own engine, or on files with an embedded DuckDB."""

import re
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import ibis
import numpy as np
import pandas as pd
import pyarrow as pa
from ibis.backends.sql.datatypes import DuckDBType

from kikime.core import inputs
from kikime.core.errors import InputError
from kikime.core.reading import values
from kikime.core.reading.tables import Table, read_table
from kikime.core.reading.times import times
from kikime.core.text import count
from kikime.core.writing.progress import Progress
from kikime.ga4 import steps
from kikime.ga4.recognise import is_ibis, peek

_MEMORY = "1500MB"  # Past this, DuckDB spills to disk.
_FLAT_TEXT = (
    "event_name",
    "user_pseudo_id",
    "page_location",
    "source",
    "manual_source",
    "gclid",
    "device_category",
    "transaction_id",
    "currency",
)
_FLAT_NUMBERS = (
    "ga_session_id",
    "ga_session_number",
    "entrances",
    "purchase_revenue",
    "purchase_revenue_in_usd",
    "value",
)


def run(step: Callable[[steps.Events], Any], data: Any, needs: tuple[str, ...]) -> tuple[pd.DataFrame, list[str]]:
    """The step's result, and notes on the files. Flattened events must have the columns that it `needs`."""
    if is_ibis(data):
        return step(steps.flatten(data, strict=True)).to_pyarrow().to_pandas(), []
    notes: list[str] = []
    with tempfile.TemporaryDirectory(prefix="kikime-") as spill:
        settings: dict[str, Any] = {
            "temp_directory": spill,
            "memory_limit": _MEMORY,
            "preserve_insertion_order": False,
            "autoinstall_known_extensions": False,
        }
        database = duckdb.connect(config=settings)
        # In a notebook, DuckDB's first connection refuses to track progress without ipywidgets. A further one does not.
        engine = ibis.duckdb.from_connection(database.cursor())
        try:
            first, *others = map(steps.flatten, _tables(engine, data, needs, notes))
            with _progress(engine.con):
                return step(first.union(*others) if others else first).to_pyarrow().to_pandas(), notes
        except (duckdb.Error, pa.ArrowException) as error:
            raise InputError(f"Cannot read these GA4 events: {str(error).splitlines()[0][:300]}") from error
        finally:
            database.close()


def _tables(engine: Any, data: Any, needs: tuple[str, ...], notes: list[str]) -> Iterator[Any]:
    if isinstance(data, pd.DataFrame):
        is_nested = "event_params" in data
        yield _registered(engine, "given", pa.Table.from_pandas(data) if is_nested else _flat(read_table(data), needs))
        return
    by_kind: dict[str, list[Path]] = {"parquet": [], "json": [], "table": []}
    for file in _files(data, notes):
        kind, names = peek(file)
        if "eventname" in names:
            inputs.protect(file)
            by_kind["table" if "eventparams" not in names and kind == "parquet" else kind].append(file)
        elif file.stat().st_size > 100:  # BigQuery writes some shards with no rows.
            raise InputError(f"{file.name} holds no GA4 events as Parquet, JSON lines or CSV. Move it, or use a glob.")
    if not any(by_kind.values()):
        raise InputError("There are no GA4 events in these files.")
    literal = {kind: [re.sub(r"[*?[]", r"[\g<0>]", str(file)) for file in files] for kind, files in by_kind.items()}
    if literal["parquet"]:
        yield engine.read_parquet(literal["parquet"], union_by_name=True, hive_partitioning=False)
    if literal["json"]:
        columns = {name: DuckDBType.to_string(ibis.dtype(kind)) for name, kind in steps.SCHEMA.items()}
        engine.con.read_json(literal["json"], columns=columns, hive_partitioning=False).create_view("lines")
        yield engine.table("lines")
    for at, file in enumerate(by_kind["table"]):
        yield _registered(engine, f"flat{at}", _flat(read_table(file, None, _FLAT_TEXT, _FLAT_NUMBERS), needs))


def _registered(engine: Any, name: str, table: pa.Table) -> Any:
    engine.con.register(name, table)
    return engine.table(name)


def _files(data: Any, notes: list[str]) -> list[Path]:
    """Without the intraday tables of days that have their daily one."""
    files = inputs.several(data) or [Path(data).expanduser()]
    if absent := [file for file in files if not file.is_file()]:
        raise InputError(f"There is no file {str(absent[0])!r}.")
    names = {file: (re.findall(r"events_(intraday_|fresh_)?(\d{8})", str(file)) or [("", "")])[-1] for file in files}
    final = {day for is_early, day in names.values() if not is_early}
    kept = [file for file, (is_early, day) in names.items() if not (is_early and day in final)]
    notes.append(f"Read GA4 events from {count(len(kept), 'file')}.")
    if replaced := len(files) - len(kept):
        notes.append(f"Left out {count(replaced, 'intraday file')} whose days have their daily table too.")
    return kept


def _flat(table: Table, needs: tuple[str, ...]) -> pa.Table:
    """Events that someone has flattened, a column for each parameter, with the types of the nested ones."""
    for name in ("event_name", "event_timestamp", "user_pseudo_id", *needs):
        if not table.find(*name.split("|")):
            raise InputError(
                f"{table.source} holds GA4 events, but no column {name.split('|')[0]!r}. Export them with it, or give "
                "BigQuery's own Parquet or JSON files."
            )
    found: dict[str, Any] = {"event_timestamp": times(table, table.column("event_timestamp")).utc().astype(np.int64)}
    for name in _FLAT_TEXT:
        if column := table.find(name, name.replace("_", ".", 1)):
            codes, levels = values.labels(table, column)
            found[name] = pa.array(levels.mask(levels.str.lower().isin(values.MISSING)), pa.string()).take(codes)
    for name in filter(table.find, _FLAT_NUMBERS):
        found[name] = pa.array(values.numbers(table, table.column(name)), from_pandas=True)
    if column := table.find("session_engaged"):
        found["session_engaged"] = np.where(values.numbers(table, column) == 1, "1", "0")
    if column := table.find("event_date"):
        found["event_date"] = pa.array(times(table, column).clock).cast(pa.date32(), safe=False).cast(pa.string())
    return pa.table(found)


@contextmanager
def _progress(connection: Any) -> Iterator[None]:
    connection.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
    is_done, shown = threading.Event(), 0

    def follow() -> None:
        nonlocal shown
        while not is_done.wait(0.5):
            progress.advance(more := max(int(connection.query_progress()) - shown, 0))
            shown += more

    with Progress("GA4 events", "per cent") as progress:
        (follower := threading.Thread(target=follow, daemon=True)).start()
        try:
            yield
        finally:
            is_done.set()
            follower.join()
