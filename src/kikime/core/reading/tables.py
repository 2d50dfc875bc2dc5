"""The one reader: a path or a DataFrame becomes a `Table` that remembers where each row came from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from kikime.core.errors import InputError, Option, quoted, require_at_most, require_choice, suggestion
from kikime.core.reading import Data, Read, files, layout
from kikime.core.reading.layout import name_key
from kikime.core.text import count

MOST_ROWS = 30_000_000
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs"}


class NoRows(InputError):
    """The table has a header and nothing under it."""


@dataclass(frozen=True)
class ReadOptions:
    """The keys of `read=`, which settle what a file leaves ambiguous."""

    encoding: str | None = None
    sheet: str | int | None = None
    decimal: str | None = None
    date_format: str | None = None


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

    def __len__(self) -> int:
        return len(self.cells)

    def find(self, *names: object) -> str | None:
        """The first of these columns that the table has, whatever its case, width and spacing."""
        for name in names:
            matches = [column for column in self.cells.columns if column == str(name)]
            matches = matches or [column for column in self.cells.columns if name_key(column) == name_key(name)]
            if len(matches) > 1:
                raise InputError(f"{self.source} has {len(matches)} columns named {matches[0]!r}. Rename or drop one.")
            if matches:
                return matches[0]
        return None

    def column(self, name: object) -> str:
        """Like `find`, for a column that must be there."""
        if (found := self.find(name)) is None:
            raise InputError(f"There is no column {name!r} in {self.source}. {suggestion(name, self.cells.columns)}")
        return found

    def take(self, rows: Any) -> "Table":
        """Some of the rows, by position or mask, under their original numbers."""
        return replace(self, cells=self.cells.iloc[rows])

    def row(self, position: int) -> str:
        """How to point a user to the row at this position."""
        return f"row {self.cells.index[position]}"

    def refuse(self, column: str, wrong: Any, *problem: str | Option) -> None:
        """Raise for the first row where `wrong` is true, naming the column, the row and the value."""
        if wrong.any():
            position, others = int(wrong.argmax()), int(wrong.sum()) - 1
            value = self.cells[column].iloc[position]
            held = "is empty" if pd.isna(value) or value == "" else f"holds {str(value)[:80]!r}"
            also = f" (and {count(others, 'more row')})" if others else ""
            raise InputError(f"Column {column!r}, {self.row(position)}{also}, {held}: ", *problem)


def read_table(data: Data, read: Read = None, expected: Iterable[object] = ()) -> Table:
    """Read a DataFrame or a file. `expected` column names pick out the header among title rows and other tables."""
    options = _options(read)
    if isinstance(data, pd.DataFrame):
        table = _typed_table(data, "the DataFrame", options)
    elif isinstance(data, str | PathLike):
        table = _read_file(Path(data).expanduser(), options, {name_key(name) for name in expected})
    else:
        raise InputError(f"data must be a path or a DataFrame, not {type(data).__name__}.")
    if not len(table):
        raise NoRows(f"There are no rows of data in {table.source}.")
    _limit_rows(len(table))
    return table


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


def _limit_rows(rows: int) -> None:
    require_at_most(rows, MOST_ROWS, "rows", "Use a shorter span of dates, or sum the rows first.")


def _read_file(path: Path, options: ReadOptions, expected: set[str]) -> Table:
    if not path.is_file():
        nearby = [file.name for file in path.parent.glob("*") if file.is_file()]
        hint = suggestion(path.name, nearby) if nearby else ""
        raise InputError(f"There is no file {str(path)!r}. {hint if hint.startswith('Did') else ''}".strip())
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return _read_parquet(path, options)
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        return _best_table(files.sheet_grids(path, options.sheet), path.name, options, expected, None)
    text, encoding = files.decode(path, options.encoding)
    _limit_rows(text.count("\n") - 1)
    grid, separator = files.delimited_grid(text, path.name)
    del text
    return _best_table({f"{encoding}, {_SEPARATORS[separator]}": grid}, path.name, options, expected, separator)


def _read_parquet(path: Path, options: ReadOptions) -> Table:
    try:
        _limit_rows(pyarrow.parquet.read_metadata(path).num_rows)
        # Nullable types keep a column of 19-digit ids exact when one is missing.
        frame = pd.read_parquet(path, dtype_backend="numpy_nullable")
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path.name} as Parquet: {error}") from error
    return _typed_table(frame, path.name, options)


def _typed_table(frame: pd.DataFrame, source: str, options: ReadOptions) -> Table:
    """A named index, such as the dates, counts as a column."""
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    elif isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex) and "date" not in map(name_key, frame.columns):
        frame = frame.rename_axis("date").reset_index()
    cells = frame.set_axis([str(name) for name in frame.columns], axis=1)
    notes = []
    if len(cells) > 2 and cells.shape[1] and any(map(layout.says_total, [cells.index[-1], cells.iloc[-1, 0]])):
        notes.append(f"Left out row {cells.index[-1]}, which is a total.")
        cells = cells.iloc[:-1].infer_objects()
    return Table(cells, source, options, (f"Read {count(len(cells), 'row')} from {source}.", *notes), has_types=True)


def _best_table(
    grids: dict[str, pd.DataFrame], source: str, options: ReadOptions, expected: set[str], separator: str | None
) -> Table:
    """The table that holds the most expected names, from all the tables of all the sheets."""
    found = [(where, block) for where, grid in grids.items() for block in layout.blocks(grid, expected)]
    if not found:
        raise InputError(f"{source} is empty.")
    where, best = max(found, key=lambda pair: (pair[1].matches, len(pair[1].rows)))
    rivals = [(other, block) for other, block in found if block.matches == best.matches > 0 and len(block.rows)]
    if len(sheets := dict(rivals)) > 1:
        raise InputError(f"Sheets {quoted(sheets)} all fit. Pick one with ", Option("read", {"sheet": where}), ".")
    if len(twins := [block.header.name for _, block in rivals if block.header.equals(best.header)]) > 1:
        raise InputError(
            f"{source} has tables with the same columns at rows {twins[0]} and {twins[1]}. They may overlap, as "
            "segments do. Keep one, or join them under one header."
        )
    cells, total, above, notes = layout.clean(best)
    notes.insert(0, f"Read {count(len(cells), 'row')} from {source} ({where if separator else f'sheet {where}'}).")
    for other, block in found:
        if block is not best:
            place = "" if separator else f" of sheet {other}"
            notes.append(f"Left out another table or note at row {block.header.name}{place}.")
    return Table(cells, source, options, tuple(notes), separator, total, above)
