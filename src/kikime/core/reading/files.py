"""Turn a CSV, TSV or xlsx file into grids of text cells, indexed by the row numbers that the user sees."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from bs4.dammit import UnicodeDammit
from python_calamine import CalamineError, CalamineWorkbook

from kikime.core.errors import InputError, Option, require_at_most, require_choice

TEXT = pd.StringDtype("pyarrow")
MOST_BYTES, MOST_ROWS, MOST_COLUMNS, MOST_SHEET_CELLS = 2_000_000_000, 30_000_000, 2_000, 20_000_000
_SAMPLE_LINES, _PIECE = 100, 1 << 22
_EMPTY = pa.array([""], pa.large_string())


class Survey(NamedTuple):
    """What one pass over a text file finds. `sample` holds its first rows."""

    path: Path
    size: int
    encoding: str
    delimiter: str
    sample: list[list[str]]


def limit_size(name: str, size: int = 0, rows: int = 0) -> None:
    """Refuse too many bytes of text, or too many rows."""
    require_at_most(size, MOST_BYTES, f"or more bytes in {name}", "Export fewer rows or columns.")
    require_at_most(rows, MOST_ROWS, f"or more rows in {name}", "Use a shorter span of dates, or sum the rows first.")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """A file's bytes, unpacked. Its size is checked first, as far as the file states it."""
    try:
        with path.open("rb") as file:
            if path.suffix.lower() == ".zip":
                archive = zipfile.ZipFile(file)
                members = [each for each in archive.filelist if not re.search(r"/$|(^|/)\.", each.filename)]
                if len(members) != 1:
                    raise InputError(f"{path.name} holds {len(members)} files. Unpack it, and give the one you want.")
                limit_size(path.name, members[0].file_size)
                yield archive.open(members[0])
                return
            limit_size(path.name, size := path.stat().st_size)
            if is_packed := path.suffix.lower() == ".gz":
                file.seek(max(size - 4, 0))
                limit_size(path.name, min(int.from_bytes(file.read(), "little"), 1000 * size))
                file.seek(0)
            yield gzip.GzipFile(fileobj=file) if is_packed else file
    except (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path.name}: {error}.") from error


def survey(path: Path, encoding: str | None) -> Survey:
    """Count the bytes and lines before anything is kept. The first piece that is not ASCII shows the encoding."""
    size, lines, first, telling = 0, -1, b"", b""
    with _opened(path) as file:
        while piece := file.read(_PIECE) + file.readline(_PIECE):
            size, lines = size + len(piece), lines + int(np.count_nonzero(np.frombuffer(piece, np.uint8) == 10))
            limit_size(path.name, size, lines)
            piece = piece[: len(piece) // 2 * 2] if piece.endswith(b"\n") and b"\0" in piece[:99] else piece  # UTF-16
            first, telling = first or piece, piece if telling.isascii() else telling
    if not first.strip():
        raise InputError(f"{path.name} is empty.")
    # Named in the order to try them; a byte-order mark comes before all three.
    encoding = encoding or str(UnicodeDammit(telling, user_encodings=["utf-8", "cp932", "cp1252"]).original_encoding)
    try:
        text = first.decode(encoding).removeprefix("\ufeff")[:200_000]
        if "\0" in text:
            raise UnicodeError("it holds zero bytes")
    except (LookupError, UnicodeError) as error:
        raise _not_text(path, encoding, error) from error
    head = [line for line in text.splitlines() if line.strip() and not line.startswith("# ")][:_SAMPLE_LINES]
    dialect = clevercsv.Detector().detect("\n".join(head), delimiters=[",", ";", "\t"]) if head else None
    delimiter = (dialect and dialect.delimiter) or ","
    sample = [next(csv.reader([line[:100_000]], delimiter=delimiter)) for line in head]
    return Survey(path, size, encoding, delimiter, sample)


def _not_text(path: Path, encoding: str, error: Exception) -> InputError:
    mend = "Save it as CSV, xlsx or Parquet, or name its encoding, as in ", Option("read", {"encoding": "cp1252"}), "."
    return InputError(f"{path.name} is not text in {encoding} ({error}). ", *mend)


def delimited_grid(found: Survey, skipped: Collection[int] = ()) -> pd.DataFrame:
    """All but the `skipped` columns, piece by piece. Short rows are padded. Repetitive columns are categories."""
    widths = Counter(map(len, found.sample))
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    require_at_most(width, MOST_COLUMNS, "columns", "Keep the ones that the study uses.")
    odd: dict[int, list[str]] = {}
    columns: dict[int, list[pa.Array]] = defaultdict(list)
    rows = 0
    for piece in _pieces(found, width, odd):
        for at, cells in enumerate(piece):
            _refuse_swallowed_rows(found, cells, width, partial(_row_number, rows, odd))
            if at not in skipped:
                cells, chunks = pc.utf8_trim(cells, " \t\r\n\xa0\u3000\ufeff"), columns[at]
                is_category = isinstance(chunks[0], pa.DictionaryArray) if chunks else _is_repetitive(cells)
                chunks.append(cells.dictionary_encode() if is_category else cells)
        rows += len(piece[0])
    widest = max([width, *map(len, odd.values())])
    require_at_most(widest, MOST_COLUMNS, "cells in one row", "Check the file's quotes.")
    index, grid = pd.RangeIndex(1, rows + len(odd) + 1), {}
    order = np.argsort(np.append(index.difference(list(odd)), list(odd)), kind="stable") if odd else None
    for at in (at for at in range(widest) if at not in skipped):
        extra = pa.array([row[at].strip() if at < len(row) else "" for row in odd.values()], pa.large_string())
        _refuse_swallowed_rows(found, extra, width, lambda at: list(odd)[at])
        chunks = columns.pop(at, []) or [pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), _EMPTY)]
        column = _joined([*chunks, extra.dictionary_encode() if pa.types.is_dictionary(chunks[0].type) else extra])
        grid[at] = column if order is None else column.take(order)
        del chunks, column
        pa.default_memory_pool().release_unused()
    return pd.DataFrame(grid, index=index, copy=False)


def _is_repetitive(cells: pa.Array) -> bool:
    return 4 * len(pc.unique(cells)) < len(cells)


def _row_number(before: int, odd: Collection[int], at: int) -> int:
    return pd.RangeIndex(1, before + at + len(odd) + 2).difference(list(odd))[before + at]


def _pieces(found: Survey, width: int, odd: dict[int, list[str]]) -> Iterator[list[pa.Array]]:
    """Arrow reads the rows of the usual width at speed. The `csv` module puts the others into `odd`, by number."""

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd[row.number] = next(csv.reader(io.StringIO(row.text, newline=""), delimiter=found.delimiter), [])
        return "skip"

    names, lines = [str(at) for at in range(width)], {"newlines_in_values": True, "ignore_empty_lines": False}
    read = pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_PIECE, encoding=found.encoding)
    parse = pyarrow.csv.ParseOptions(delimiter=found.delimiter, invalid_row_handler=set_aside, **lines)
    convert = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()))
    with _opened(found.path) as file:
        try:
            yield from (batch.columns for batch in pyarrow.csv.open_csv(file, read, parse, convert))
        except (pa.ArrowInvalid, UnicodeError) as error:
            if isinstance(error, UnicodeError) or "UTF8" in str(error):
                raise _not_text(found.path, found.encoding, error) from error
            problem = f"Cannot split {found.path.name} into rows: {str(error)[:200]}."
            raise InputError(f"{problem} Look for a quote that is never closed.") from error


def _refuse_swallowed_rows(found: Survey, cells: pa.Array, width: int, number: Callable[[int], int]) -> None:
    """A stray quote turns the lines up to the next into one cell. It then has separators with no space after them."""
    if b"\n" not in (text := (cells.buffers()[2] or pa.py_buffer(b"")).to_pybytes()) and b"\r" not in text:
        return
    breaks = pc.count_substring_regex(cells, "[\r\n]+").to_numpy()
    separators = pc.count_substring(cells, found.delimiter).to_numpy()
    if found.delimiter != "\t" and not any(cell.startswith(" ") for cell in found.sample[0]):
        separators = separators - pc.count_substring_regex(cells, f"{found.delimiter}\\s").to_numpy()
    if (swallowed := (breaks > 0) & (separators >= max(width - 1, 1) * np.maximum(breaks / 2, 1))).any():
        raise InputError(
            f"In {found.path.name}, a quote in row {number(int(swallowed.argmax()))} is not closed, and swallows the "
            f"{breaks[swallowed.argmax()]:,} line(s) after it. Remove that quote, or save the file again."
        )


def _joined(chunks: list[pa.Array]) -> Any:
    """In one piece, or Arrow would join the pieces again whenever a row is picked."""
    whole = pa.chunked_array(chunks).combine_chunks()
    if not isinstance(whole, pa.DictionaryArray):
        return pd.arrays.ArrowStringArray(whole)
    return pd.Categorical.from_codes(whole.indices.to_numpy(), pd.Index(pd.arrays.ArrowStringArray(whole.dictionary)))


def sheet_grids(path: Path, sheet: str | int | None) -> dict[str, pd.DataFrame]:
    """Every sheet of a workbook, or the one asked for by name or by position from 0. An error cell is its text."""
    try:
        book = CalamineWorkbook.from_path(path)
        names = book.sheet_names
        if sheet is not None:
            chosen = names[sheet] if isinstance(sheet, int) and 0 <= sheet < len(names) else str(sheet)
            require_choice("sheet", chosen, names)
            names = [chosen]
        return {name: _sheet_grid(book.get_sheet_by_name(name, load_merged_cells=False)) for name in names}
    except (CalamineError, OSError) as error:
        raise InputError(f"Cannot read {path.name} as a workbook: {error}.") from error


def _sheet_grid(sheet: Any) -> pd.DataFrame:
    """Only columns that hold something are kept, as one stray cell can make a sheet 16,384 wide."""
    used: Any = range(sheet.width)
    if sheet.width > _SAMPLE_LINES:
        filled = (np.flatnonzero(np.array(row, object) != "") for row in sheet.iter_rows(preserve_errors=True))
        used = sorted(set().union(*filled))
    require_at_most(len(used) * sheet.height, MOST_SHEET_CELLS, f"cells in sheet {sheet.name}", "Save it as CSV.")
    rows = sheet.iter_rows(preserve_errors=True) if sheet.height else ()
    cells = [[as_text(row[at]).strip() for at in used] for row in rows]
    return pd.DataFrame(cells, index=range(1, len(cells) + 1), dtype=TEXT)


def as_text(cell: object) -> str:
    """A typed cell as text: 98.0 is "98", a list is "a|b", and a float too large to be exact keeps its exponent."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell)) if abs(cell) < 1e15 else f"{cell:.16e}"
    return "|".join(sorted(map(str, cell))) if isinstance(cell, list | tuple | set | np.ndarray) else str(cell)
