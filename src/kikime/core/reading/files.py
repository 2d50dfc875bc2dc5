"""Turn a CSV, TSV or xlsx file into grids of text cells, indexed by the row numbers that the user sees."""

import csv
import gzip
import io
import zlib
from collections import Counter
from itertools import islice
from pathlib import Path

import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from bs4.dammit import UnicodeDammit
from python_calamine import CalamineError, CalamineWorkbook

from kikime.core.errors import InputError, Option, require_at_most, require_choice

TEXT = pd.StringDtype("pyarrow")
MOST_BYTES = 2_000_000_000
MOST_COLUMNS = 2_000
_SAMPLE_LINES = 100
_PIECE = 1 << 20


def decode(path: Path, encoding: str | None) -> tuple[str, str]:
    """A file's text and the name of its encoding."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            raw = b"".join(islice(iter(lambda: file.read(_PIECE), b""), MOST_BYTES // _PIECE + 1))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path.name}: {error}.") from error
    require_at_most(len(raw), MOST_BYTES, f"or more bytes in {path.name}", "Export fewer rows or columns.")
    if not raw.strip():
        raise InputError(f"{path.name} is empty.")
    text: str | None
    if encoding is None:
        # Named in the order to try them; a byte-order mark comes before all three.
        guess = UnicodeDammit(raw, user_encodings=["utf-8", "cp932", "cp1252"])
        text, encoding = guess.unicode_markup, str(guess.original_encoding)
    else:
        try:
            text = raw.decode(encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise InputError(f"Cannot read {path.name} as {encoding}: {error}.") from error
    if not text or "\0" in text[:10_000]:
        raise InputError(
            f"{path.name} is not text in a known encoding. Save it as CSV, xlsx or Parquet, "
            "or name its encoding, as in ",
            Option("read", {"encoding": "utf-16-le"}),
            ".",
        )
    return text, encoding


def delimited_grid(text: str, name: str) -> tuple[pd.DataFrame, str]:
    """Split text into a grid, and say what separated the cells. Short rows are padded with empty cells."""
    sample = [line for line in text[:200_000].splitlines() if not line.startswith("#")][:_SAMPLE_LINES]
    dialect = clevercsv.Detector().detect("\n".join(sample), delimiters=[",", ";", "\t"]) if sample else None
    delimiter = (dialect and dialect.delimiter) or ","
    try:
        return _split(text, delimiter, sample), delimiter
    except (pa.ArrowInvalid, csv.Error) as error:
        raise InputError(f"Cannot split {name} into rows: {error}. Look for a quote that is never closed.") from error


def _split(text: str, delimiter: str, sample: list[str]) -> pd.DataFrame:
    """Arrow reads the rows of the usual width at speed; the `csv` module takes the odd ones."""
    widths = Counter(len(row) for row in islice(csv.reader(sample, delimiter=delimiter), _SAMPLE_LINES) if row)
    names = [str(i) for i in range(max(widths, key=lambda width: (widths[width], width), default=1))]
    require_at_most(len(names), MOST_COLUMNS, "columns", "Keep the ones that the study uses.")
    odd: dict[int, list[str]] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd[row.number] = next(csv.reader(io.StringIO(row.text, newline=""), delimiter=delimiter), [])
        return "skip"

    grid = pyarrow.csv.read_csv(
        pa.py_buffer((text if text.endswith(("\n", "\r")) else text + "\n").encode()),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    ).to_pandas(types_mapper=lambda _: TEXT)
    grid.columns = pd.RangeIndex(len(names))
    grid.index = pd.RangeIndex(1, len(grid) + len(odd) + 1).difference(list(odd))
    if odd:
        widest = max(map(len, odd.values()))
        require_at_most(widest, MOST_COLUMNS, "cells in one row", "Check the file's quotes.")
        padded = [row + [""] * (widest - len(row)) for row in odd.values()]
        grid = pd.concat([grid, pd.DataFrame(padded, index=list(odd), dtype=TEXT)]).sort_index()
    if any(
        "\n" in cell and cell.rstrip("\r\n") == text.rstrip("\r\n").rpartition('"')[2]
        for cell in grid.iloc[-1].dropna()
    ):
        raise csv.Error(f"row {grid.index[-1]} runs to the end of the file")
    return _tidy(grid)


def sheet_grids(path: Path, sheet: str | int | None) -> dict[str, pd.DataFrame]:
    """Every sheet of a workbook, or the one asked for by name or by position from 0."""
    try:
        book = CalamineWorkbook.from_path(path)
        names = book.sheet_names
        if sheet is not None:
            chosen = names[sheet] if isinstance(sheet, int) and 0 <= sheet < len(names) else str(sheet)
            require_choice("sheet", chosen, names)
            names = [chosen]
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in names
        }
    except (CalamineError, OSError) as error:
        raise InputError(f"Cannot read {path.name} as a workbook: {error}.") from error
    return {
        name: _tidy(pd.DataFrame([map(as_text, row) for row in rows], index=range(1, len(rows) + 1), dtype=TEXT))
        for name, rows in sheets.items()
    }


def as_text(cell: object) -> str:
    """A typed cell as text: 98.0 is "98", a list is "a|b", and a float too large to be exact keeps its exponent."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell)) if abs(cell) < 1e15 else f"{cell:.16e}"
    return "|".join(sorted(map(str, cell))) if isinstance(cell, list | tuple | set | np.ndarray) else str(cell)


def _tidy(grid: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({i: grid[i].astype(TEXT).fillna("").str.strip() for i in grid.columns}, index=grid.index)
