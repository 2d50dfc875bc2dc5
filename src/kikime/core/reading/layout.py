"""Find the table in a grid of text: past title rows, among other tables, without its empty rows and its total."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from kikime.core.errors import InputError
from kikime.core.text import count

_TOTAL = re.compile(r"(grand)?totals?:?|summe|gesamt|合計|総計|総合計|計")
_FIGURE = re.compile(r"[-+(¥￥$€£]*\s?\d[\d.,\s/:-]*[%)円€]?")
_HEADER_DEPTH = 100


def name_key(name: object) -> str:
    """A column's name without its case, width, spaces and underscores."""
    return re.sub(r"[\s_\ufeff\u200b]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


@dataclass(frozen=True)
class Block:
    """One table of a file: its header, the rows below it, and how many of the expected names the header holds."""

    header: pd.Series
    above: pd.DataFrame
    rows: pd.DataFrame
    matches: int


def blocks(grid: pd.DataFrame, expected: Collection[str]) -> list[Block]:
    """Split a grid into its tables. One ends where an empty row is followed by `#` lines or by another header."""
    if grid.empty:
        return []
    filled = (grid != "").to_numpy(dtype=bool).sum(axis=1)
    starts = [0]
    first = _header_position(grid, filled, expected)
    for position in np.flatnonzero((filled[1:] > 0) & (filled[:-1] == 0)) + 1:
        if position > first + 1 and _opens_a_table(grid.iloc[position], grid.iloc[first], grid.iloc[first + 1 :]):
            starts.append(int(position))
    found = []
    for start, end in pairwise([*starts, len(grid)]):
        at = start + _header_position(grid.iloc[start:end], filled[start:end], expected)
        header = grid.iloc[at]
        found.append(Block(header, grid.iloc[start:at], grid.iloc[at + 1 : end], _matches(header, expected)))
    return found


def _matches(row: Collection[str], expected: Collection[str]) -> int:
    return len({name_key(cell) for cell in row if cell}.intersection(expected))


def _header_position(grid: pd.DataFrame, filled: np.ndarray, expected: Collection[str]) -> int:
    """The row with the most expected names; among equals, the first of the widest."""
    top = grid.head(_HEADER_DEPTH).to_numpy(dtype=object)
    usual = np.median(filled[:_HEADER_DEPTH][filled[:_HEADER_DEPTH] > 0]) if filled[:_HEADER_DEPTH].any() else 0

    def merit(position: int) -> tuple[bool, int, float]:
        row = top[position]
        wide_enough = 2 * filled[position] > min(usual, 3)
        return wide_enough and not row[0].startswith("# "), _matches(row, expected), min(filled[position], usual)

    return max(range(len(top)), key=merit)


def _opens_a_table(row: pd.Series, header: pd.Series, body: pd.DataFrame) -> bool:
    if row.iloc[0].startswith("# ") or row.iloc[0] == "#":
        return True
    # Words alone make a header or a footnote only where the table's own rows hold figures.
    has_figures = any(_FIGURE.fullmatch(cell) for cell in body.head(5).to_numpy(dtype=object).ravel())
    cells = [cell for cell in row if cell]
    is_words = not any(_FIGURE.fullmatch(cell) for cell in cells)
    return has_figures and is_words and not row.equals(header) and len(cells) != (header != "").sum()


def clean(block: Block) -> tuple[pd.DataFrame, tuple[str, ...], tuple[str, ...], list[str]]:
    """A block's rows under their names, its total row and the row above its header (or ()), and what was left out."""
    header, rows, notes = block.header, block.rows, []
    if titles := int((block.above != "").any(axis=1).sum()):
        notes.append(f"Skipped {count(titles, 'title row')} above the header.")
    empty = (rows == "").all(axis=1).to_numpy(dtype=bool)
    repeated = np.all([(rows[i] == header[i]).to_numpy(dtype=bool) for i in rows.columns], axis=0)
    for skipped, what in [(empty, "empty row"), (repeated, "repeated header row")]:
        if skipped.any():
            notes.append(f"Skipped {count(int(skipped.sum()), what)}.")
    if empty.any() or repeated.any():
        rows = rows[~(empty | repeated)]

    width = int(np.flatnonzero(header != "").max(initial=0)) + 1
    total = None
    if (at := _total_position(rows, width)) is not None:
        total, rows = rows.iloc[at], rows.iloc[1:] if at == 0 else rows.iloc[:-1]
        notes.append(f"Left out row {total.name}, which is a total.")
    _refuse_spill(rows, width)

    named = [i for i in range(width) if header[i] or (rows[i] != "").any()]
    names = [header[i] or f"column {i + 1}" for i in named]
    above = tuple(block.above.iloc[-1][named]) if len(block.above) else ()
    return rows[named].set_axis(names, axis=1), () if total is None else tuple(total[named]), above, notes


def says_total(cell: object) -> bool:
    """Whether a cell labels its row as a total."""
    return bool(_TOTAL.fullmatch(name_key(cell)))


def _total_position(rows: pd.DataFrame, width: int) -> int | None:
    """The first or last row, if it is labelled as a total, or has no label and figures the size of one."""
    if len(rows) < 2:
        return None
    for at in (0, -1):
        cells = rows.iloc[at].tolist()
        lead = next(cell for cell in cells if cell)
        if any(map(says_total, [lead, *cells[width:]])):
            return at
        is_unlabelled = name_key(cells[0]) in ("", "sum") and all(_FIGURE.fullmatch(cell) for cell in cells[1:] if cell)
        if is_unlabelled and _sums_up(rows, at):
            return at
    return None


def _sums_up(rows: pd.DataFrame, at: int) -> bool:
    for column in rows.columns[(rows.iloc[at] != "").to_numpy(dtype=bool)]:
        figures = pd.to_numeric(rows[column].str.replace(r"[,¥￥$€£\s]", "", regex=True), errors="coerce")
        figures = figures.to_numpy(dtype=float, na_value=0.0)
        last, rest = figures[at], np.delete(figures, at)
        if last > rest.max() and last >= 0.9 * rest.sum() > 0:
            return True
    return False


def _refuse_spill(rows: pd.DataFrame, width: int) -> None:
    """Cells past the header mean that a separator split a value, and the row's columns have shifted."""
    spills = (rows.iloc[:, width:] != "").any(axis=1)
    if spills.any():
        row = spills.idxmax()
        raise InputError(
            f"Row {row} has more cells than the header has names: {[cell for cell in rows.loc[row] if cell][:12]}. "
            "Put values that hold the separator in quotes, or give the last column a name."
        )
