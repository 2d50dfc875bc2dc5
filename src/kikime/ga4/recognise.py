"""Tell raw events from any other table, without starting an engine."""

import gzip
import re
import zlib
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from kikime.core import inputs
from kikime.core.reading.layout import name_key


def is_ibis(data: Any) -> bool:
    """Whether this is an Ibis table."""
    return type(data).__module__.startswith("ibis.")


def peek(file: Path) -> tuple[str, set[str]]:
    """A file's kind ("parquet", "json" or "table"), and the names that it starts with."""
    try:
        with gzip.open(file) if file.suffix == ".gz" else file.open("rb") as opened:
            start = opened.read(50_000)
        if start.startswith(b"PAR1"):
            return "parquet", set(map(name_key, pyarrow.parquet.read_schema(file).names))
    except (OSError, EOFError, zlib.error, pa.ArrowException):
        return "table", set()  # The reader will say what is wrong with it.
    text = start.decode(errors="ignore").replace("\0", "").lstrip("\ufeff \r\n[")
    if text.startswith("{"):
        return "json", set(map(name_key, re.findall(r'"(\w+)"\s*:', text)))
    header = next((line for line in text.splitlines()[:20] if "eventname" in name_key(line)), "")
    return "table", set(map(name_key, re.split(r'[,;\t"]', header)))


def is_export(data: Any, columns: Iterable[object] = ()) -> bool:
    """Whether `data` holds GA4 events, nested or flattened. One with any of these `columns` is a table of its own."""
    if is_ibis(data):
        return True
    if isinstance(data, pd.DataFrame):
        found = [set(map(name_key, data.columns))]
    else:
        files = inputs.several(data) or ([Path(data).expanduser()] if isinstance(data, str | PathLike) else [])
        found = [peek(file)[1] for file in files[:3] + files[3:][-2:]]
    own = {name_key(column) for column in columns if column}
    return any(
        "eventname" in names and names & {"eventparams", "userpseudoid", "gasessionid"} and not names & own
        for names in found
    )
