"""The one reader: a path or a DataFrame becomes a `Table` that remembers where each row came from."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from kikime.core import inputs
from kikime.core.errors import InputError, NoSuchColumn, Option, quoted, require_choice, suggestion
from kikime.core.reading import Data, Read, files, layout
from kikime.core.reading.layout import name_key
from kikime.core.text import count

_LARGE = 50_000_000  # Past this many bytes, a column is read only when it is expected or asked for.
_ROW_CAPS = (100, 300, 1_000, 5_000, 10_000, 16_000, 50_000, 65_535, 100_000, 250_000, 1_048_575)
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs"}


class TwinTables(InputError):
    """The file has two tables that fit."""


class NoRows(InputError):
    """The table has a header and nothing under it."""


@dataclass(frozen=True)
class ReadOptions:
    """The keys of `read=`, which settle what a file leaves ambiguous."""

    encoding: str | None = None
    sheet: str | int | None = None
    decimal: str | None = None
    date_format: str | None = None
    table: int | None = None


@dataclass(frozen=True)
class Table:
    """Rows as they were given, indexed by their row number in the file or their label in the DataFrame."""

    cells: pd.DataFrame
    source: str
    options: ReadOptions
    notes: tuple[str, ...] = ()
    separator: str | None = None
    total: tuple[str, ...] = ()
    above_header: tuple[str, ...] = ()
    has_types: bool = False
    titles: str = ""
    unread: Mapping[str, Callable[[], pd.Series]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def names(self) -> list[str]:
        """Every column's name, read or not."""
        return [*self.cells.columns, *(name for name in self.unread if name not in self.cells)]

    @property
    def may_be_cut_off(self) -> bool:
        """Whether a file has just as many rows as some tool exports at most."""
        return len(self) in _ROW_CAPS and not self.has_types

    def find(self, *names: object) -> str | None:
        """The first of these columns that the table has, whatever its case, width and spacing."""
        columns = self.names
        keys = [name_key(column) for column in columns]
        for name, key in zip(names, map(name_key, names), strict=True):
            matches = [column for column in columns if column == str(name)]
            matches = matches or [column for column, own in zip(columns, keys, strict=True) if own == key]
            if len(matches) > 1:
                raise InputError(f"{self.source} has {len(matches)} columns named {matches[0]!r}. Rename or drop one.")
            if matches:
                if matches[0] not in self.cells:
                    self.cells[matches[0]] = self.unread[matches[0]]()
                return matches[0]
        return None

    def column(self, name: object) -> str:
        """Like `find`, for a column that must be there."""
        if (found := self.find(name)) is None:
            raise NoSuchColumn(f"There is no column {name!r} in {self.source}. {suggestion(name, self.names)}", name)
        return found

    def take(self, rows: Any) -> "Table":
        """Some of the rows, by position or mask, under their original numbers."""
        return replace(self, cells=self.cells.iloc[rows])

    def row(self, position: int) -> str:
        """How to point a user to the row at this position."""
        label = self.cells.index[position]
        return f"row {label[-1]} of {label[0]}" if isinstance(label, tuple) else f"row {label}"

    def refuse(self, column: str, wrong: Any, *problem: str | Option) -> None:
        """Raise for the first row where `wrong` is true, naming the column, the row and the value."""
        if wrong.any():
            position, others = int(wrong.argmax()), int(wrong.sum()) - 1
            value = self.cells[column].iloc[position]
            held = "is empty" if pd.isna(value) or value == "" else f"holds {str(value)[:80]!r}"
            also = f" (and {count(others, 'more row')})" if others else ""
            raise InputError(f"Column {column!r}, {self.row(position)}{also}, {held}: ", *problem)


def read_table(data: Data, read: Read = None, expected: Iterable[object] = (), likely: Iterable[object] = ()) -> Table:
    """Read a DataFrame or a file. `expected` column names pick out the header among title rows and other tables.

    Of a large file, columns that are neither expected nor `likely` are read only if they are asked for.
    """
    options, keys = _options(read), set(map(name_key, expected))
    if isinstance(data, pd.DataFrame):
        table = _typed_table(data, "the DataFrame", options)
    elif (paths := inputs.several(data)) is not None and len(paths) > 1:
        table = _stacked([_read_file(path, options, keys, keys | set(map(name_key, likely))) for path in paths])
    elif isinstance(data := paths[0] if paths else data, str | PathLike):
        table = _read_file(Path(data).expanduser(), options, keys, keys | set(map(name_key, likely)))
    else:
        raise InputError(f"data must be a path, a list of paths or a DataFrame, not {type(data).__name__}.")
    if not len(table):
        raise NoRows(f"There are no rows of data in {table.source}.")
    files.limit_size(table.source, rows=len(table))
    cut = f"There are exactly {len(table):,} rows, where some tools stop, so the file may be cut off."
    return replace(table, notes=(*table.notes, *[cut] * table.may_be_cut_off))


def for_side_table(read: Read) -> Read:
    """The options that a second table shares. Its sheet and encoding are its own."""
    return {key: value for key, value in (read or {}).items() if key in ("decimal", "date_format")}


def _options(read: Read) -> ReadOptions:
    if read is not None and not isinstance(read, Mapping):
        raise InputError(f"read must be a mapping such as {{'decimal': ','}}, not {read!r}.")
    for key in read or {}:
        require_choice("A key of read", key, [option.name for option in fields(ReadOptions)])
    options = ReadOptions(**(read or {}))
    if options.decimal is not None:
        require_choice("decimal", options.decimal, ".,")
    return options


def _read_file(path: Path, options: ReadOptions, expected: set[str], kept: set[str]) -> Table:
    if not path.is_file():
        nearby = [file.name for file in path.parent.glob("*") if file.is_file()]
        hint = suggestion(path.name, nearby) if nearby else ""
        raise InputError(f"There is no file {str(path)!r}. {hint if hint.startswith('Did') else ''}".strip())
    inputs.protect(path)
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return _read_parquet(path, options, kept)
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        return _best_table(files.sheet_grids(path, options.sheet), path.name, options, expected, None)
    found = files.survey(path, options.encoding)
    header = max(found.sample, key=lambda row: len(layout.matches(row, expected)), default=[])
    skipped = _unexpected(header, found.sample[-1], kept) if found.size > _LARGE else {}
    grid = {f"{found.encoding}, {_SEPARATORS[found.delimiter]}": files.delimited_grid(found, skipped.values())}

    def column(at: int) -> pd.Series:
        return files.delimited_grid(found, set(range(files.MOST_COLUMNS)) - {at})[at]

    table = _best_table(grid, path.name, options, expected, found.delimiter)
    return replace(table, unread={name: partial(column, at) for name, at in skipped.items()})


def _stacked(tables: list[Table]) -> Table:
    """Files of one kind, one under another. Each row is numbered with its file."""
    first = tables[0]
    for other in tables:
        if other.names != first.names:
            raise InputError(f"{other.source} has other columns than {first.source}: {quoted(other.names, 12)}.")
    cells = pd.concat([each.cells for each in tables], keys=[each.source for each in tables], join="inner")
    notes = tuple(note for each in tables for note in each.notes[1:])
    read = f"Read {count(len(cells), 'row')} from {len(tables)} files."
    return replace(first, cells=cells, source=f"{len(tables)} files", notes=(read, *notes), total=(), unread={})


def _unexpected(header: list[str], example: list[Any], expected: set[str]) -> dict[str, int]:
    """The columns that can wait, by name: not the first, nor one that may hold the dates."""
    dated = [re.search(r"^\D{0,12}(19|20)\d\d|\b\d\d?[-/.]\d\d?[-/.]\d\d", str(cell)) for cell in example]
    is_used = [name_key(name) in expected or is_dated for name, is_dated in zip(header, dated, strict=False)]
    return {header[at].strip(): at for at, used in enumerate(is_used) if at and expected and not used}


def _read_parquet(path: Path, options: ReadOptions, expected: set[str]) -> Table:
    # Nullable types keep a column of 19-digit ids exact when one is missing.
    read = partial(pd.read_parquet, path, dtype_backend="numpy_nullable")
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            rows, names, skipped = file.metadata.num_rows, file.schema_arrow.names, {}
            index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
            files.limit_size(path.name, rows=rows)
            if 8 * rows * len(names) > _LARGE and not any(isinstance(each, str) for each in index):
                skipped = _unexpected(names, list(next(file.iter_batches(1)).to_pylist()[0].values()), expected)
        table = _typed_table(read(columns=[name for name in names if name not in skipped]), path.name, options)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path.name} as Parquet: {error}") from error
    return replace(table, unread={name: partial(lambda name: read(columns=[name])[name], name) for name in skipped})


def _typed_table(frame: pd.DataFrame, source: str, options: ReadOptions) -> Table:
    """A named index, such as the dates, counts as a column."""
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    elif isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex) and "date" not in map(name_key, frame.columns):
        frame = frame.rename_axis("date").reset_index()
    cells, _, notes = layout.without_totals(frame.set_axis([str(name) for name in frame.columns], axis=1))
    cells = cells.infer_objects() if notes else cells
    first = frame.attrs.get("notes") or [f"Read {count(len(cells), 'row')} from {source}."]
    return Table(cells, source, options, (*first, *notes), has_types=True)


def _best_table(
    grids: dict[str, pd.DataFrame], source: str, options: ReadOptions, expected: set[str], separator: str | None
) -> Table:
    """The table that holds the most expected names, from all the tables of all the sheets."""
    found = [(where, block) for where, grid in grids.items() for block in layout.blocks(grid, expected)]
    if not found:
        raise InputError(f"{source} is empty.")
    where, best = max(found, key=lambda pair: (len(pair[1].matches), len(pair[1].rows)))
    sheets = {other: block for other, block in found if len(block.matches) == len(best.matches) > 0 and len(block.rows)}
    if len(sheets) > 1:
        raise InputError(f"Sheets {quoted(sheets)} all fit. Pick one with ", Option("read", {"sheet": where}), ".")
    twins = [block for other, block in found if other == where and _is_twin(block, best, expected)]
    if options.table is not None:
        require_choice("table", str(options.table), map(str, range(1, len(twins) + 1)))
        best = twins[int(options.table) - 1]
    elif len(twins) > 1:
        places = f"rows {twins[0].header.name} and {twins[1].header.name}"
        problem = f"{source} has tables with the same columns at {places}. They may overlap, as segments do. Join them "
        raise TwinTables(problem, "under one header, or pick one with ", Option("read", {"table": 1}), ".")
    rows, total, notes = layout.clean(best, is_delimited=separator is not None)
    notes.insert(0, f"Read {count(len(rows), 'row')} from {source} ({where if separator else f'sheet {where}'}).")
    for other, block in found:
        if block is not best:
            place = f"row {block.header.name}" + f" of sheet {other}" * (separator is None)
            notes.append(f"Left out another table or note at {place} ({count(1 + sum(block.filled > 0), 'line')}).")
    cells = rows.set_axis([best.header[at] or f"column {at + 1}" for at in rows], axis=1)
    above = tuple(best.above.iloc[-1][rows.columns]) if len(best.above) else ()
    totals = () if total is None else tuple(total[rows.columns])
    return Table(cells, source, options, tuple(notes), separator, totals, above, titles=" ".join(best.above.iloc[:, 0]))


def _is_twin(block: layout.Block, best: layout.Block, expected: set[str]) -> bool:
    """Whether a table has the columns in use, or is a section whose name stands in place of the first one's."""
    is_section = block.header.iloc[1:].equals(best.header.iloc[1:]) and name_key(block.header.iloc[0]) not in expected
    is_titled = block.above.iloc[:, 0].str.startswith("#").any()
    has_them = block.matches == best.matches and bool(best.matches or block.header.equals(best.header))
    return block is best or bool(block.filled.any() and (has_them or (is_section and not is_titled)))
