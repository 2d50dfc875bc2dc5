"""Find the tables in a grid of text. Every row is data, a header, or counted as something else."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from kikime.core.errors import InputError
from kikime.core.reading.files import TEXT
from kikime.core.reading.totals import says_total, total_rows
from kikime.core.text import count

_FIGURE = r"[-+(¥￥$€£]*\s?\d[\d.,\s/:-]*[%)円€]?|(?i:n/?a|null|-)"
_HEADER_DEPTH = 100


def name_key(name: object) -> str:
    """A column's name without its case, width, spaces and underscores."""
    return re.sub(r"[\s_\ufeff\u200b]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def matches(row: Collection[str], expected: Collection[str]) -> frozenset[str]:
    """The expected names that a row holds."""
    return frozenset(name_key(cell) for cell in row if cell).intersection(expected)


@dataclass(frozen=True)
class Block:
    """One table of a file. `filled` counts each row's cells, and `is_heading` marks the headings and comments."""

    header: pd.Series
    above: pd.DataFrame
    rows: pd.DataFrame
    filled: np.ndarray
    is_heading: np.ndarray
    matches: frozenset[str]


def _figures(rows: pd.DataFrame) -> np.ndarray:
    return np.column_stack([rows[at].astype(TEXT).str.fullmatch(_FIGURE).to_numpy(bool) for at in rows])


def blocks(grid: pd.DataFrame, expected: Collection[str]) -> list[Block]:
    """Split a grid into its tables. Only a header starts one: after a gap, a heading or a comment, data runs on."""
    filled = sum(((grid[at] != "").to_numpy(bool).astype(np.int16) for at in grid), np.zeros(len(grid), np.int16))
    if not filled.any():
        return []
    is_comment = grid.iloc[:, 0].str.match("#( |$)").to_numpy(bool)
    after_gap = np.append(True, ((filled <= 1) & (filled.max() > 1) | is_comment)[:-1])
    is_words = (after_gap | is_comment) & (filled > 0)
    is_words[is_words] = ~_figures(grid[is_words]).any(axis=1)
    # A lone cell is a heading only after a gap, a comment or another heading. Elsewhere it is a row that lacks values.
    is_gap = (filled == 0) | is_words & is_comment
    maybe = is_gap | is_words & (filled == 1) & (filled.max() > 1)
    latest = np.maximum.accumulate(np.where(is_gap | ~maybe, np.arange(len(grid), dtype=np.int32), 0))
    is_heading = maybe & (filled > 0) & is_gap[latest]
    content, starts = np.flatnonzero((filled > 0) & ~is_heading), [0]
    for at in np.flatnonzero(is_words[content[1:]] & (np.diff(content) > 1)) + 1:
        before, row = content[at - 1 : at + 1]
        follows_heading = is_heading[before:row].any()
        if not matches(grid.iloc[row], expected):
            is_unlike = (follows_heading or filled[row] != filled[before]) and _figures(grid.iloc[[before]]).any()
            if not is_unlike or filled[content[at + 1 : at + 2]].max(initial=0) > filled[row]:
                continue
        elif not follows_heading and any(grid.iloc[row].equals(grid.iloc[each]) for each in content[: min(at, 20)]):
            continue  # The header again, as on a new page.
        if np.sum(filled[starts[-1] : row] > 1) > 1:  # Less is a title, and no table.
            starts.append(int(before) + 1)
    found = []
    for start, end in pairwise([*starts, len(grid)]):
        top = start + _header_position(grid.iloc[start:end], filled[start:end], expected)
        header, above, below = grid.iloc[top], grid.iloc[start:top], slice(top + 1, end)
        found.append(
            Block(header, above, grid.iloc[below], filled[below], is_heading[below], matches(header, expected))
        )
    return found


def _header_position(grid: pd.DataFrame, filled: np.ndarray, expected: Collection[str]) -> int:
    """The row with the most expected names; among equals, the first of the widest."""
    top = grid.head(_HEADER_DEPTH).to_numpy(dtype=object)
    usual = np.median(filled[:_HEADER_DEPTH][filled[:_HEADER_DEPTH] > 0]) if filled[:_HEADER_DEPTH].any() else 0

    def merit(position: int) -> tuple[bool, int, float]:
        row = top[position]
        wide_enough = 2 * filled[position] > min(usual, 3)
        return wide_enough and not row[0].startswith("# "), len(matches(row, expected)), min(filled[position], usual)

    return max(range(len(top)), key=merit)


def clean(block: Block, is_delimited: bool) -> tuple[pd.DataFrame, pd.Series | None, list[str]]:
    """A block's rows of data, in the columns that have a name or a value; its total row; and what was left out."""
    header, rows = block.header, block.rows
    repeated = np.all([(rows[at] == header[at]).to_numpy(bool) for at in rows.columns], axis=0)
    is_heading = block.is_heading.copy()
    is_heading[:1] |= is_heading.any() & (block.filled[:1] == 1)  # The first section's has no gap before it.
    kinds = {"empty row": block.filled == 0, "heading or note line": is_heading, "repeated header row": repeated}
    kinds["title row"] = (block.above != "").any(axis=1).to_numpy(bool)
    notes = [f"Skipped {count(int(each.sum()), kind)}." for kind, each in kinds.items() if each.any()]
    if (skipped := (block.filled == 0) | is_heading | repeated).any():
        rows = rows[~skipped]
    _refuse_data_above(block.above, rows)
    rows, total, on_totals = without_totals(rows)
    width = header.index[header != ""].max()
    # Cells past the header mean that a separator split a value, and the row's columns have shifted.
    if is_delimited and (spills := (rows.loc[:, width + 1 :] != "").any(axis=1)).any():
        raise InputError(
            f"Row {spills.idxmax()} has more cells than the header has names: "
            f"{[cell for cell in rows.loc[spills.idxmax()] if cell][:12]}. Put values that hold the separator in "
            "quotes, or give the last column a name."
        )
    return rows[[at for at in rows if header[at] or (rows[at] != "").any()]], total, notes + on_totals


def without_totals(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series | None, list[str]]:
    """The rows that are no totals, the grand total, and a note that names what was left out."""
    is_total, grand = total_rows(rows)
    if not is_total.any():
        return rows, None, []
    numbers = [str(number) for number in rows.index[is_total]]
    which = f"rows {', '.join(numbers[:8])}{' and others' * (len(numbers) > 8)}, which are {len(numbers)} totals"
    note = f"Left out {which if len(numbers) > 1 else f'row {numbers[0]}, which is a total'}."
    return rows[~is_total], None if grand is None else rows.iloc[grand], [note]


def _refuse_data_above(above: pd.DataFrame, rows: pd.DataFrame) -> None:
    if above.empty or rows.empty or not (usual := _figures(rows.iloc[[len(rows) // 2]])[0]).any():
        return
    alike = (_figures(above) == usual).all(axis=1) & ~above.iloc[:, 0].astype(TEXT).map(says_total).to_numpy(bool)
    if alike.sum() * usual.sum() > 1:
        raise InputError(f"Row {above.index[alike][0]} looks like data, and is above the header. Put the header first.")
