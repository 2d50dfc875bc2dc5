"""Write CSV in which users' text cannot become a spreadsheet formula."""

from pathlib import Path

import pandas as pd

from kikime.core.reading.values import labels_of

_PLAIN_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table for a spreadsheet, which needs the byte-order mark to read Japanese."""
    if not isinstance(table.index, pd.RangeIndex):
        table = table.rename_axis(table.index.name or "name").reset_index(allow_duplicates=True)
    columns = [
        column if column.dtype.kind in "biufM" else _defused(column)
        for column in (table.iloc[:, i].reset_index(drop=True) for i in range(table.shape[1]))
    ]
    header = _defused(pd.Series(table.columns)).tolist()
    pd.concat(columns, axis=1).to_csv(path, index=False, header=header, encoding="utf-8-sig", lineterminator="\n")


def _defused(column: pd.Series) -> pd.Series:
    """A spreadsheet runs text that starts with = + - or @. A leading ' stops it; a plain number needs none."""
    codes, text = labels_of(column)
    risky = text.str.match(r"[=+\-@\t\r]") & ~text.str.fullmatch(_PLAIN_NUMBER)
    return text.mask(risky, "'" + text).take(codes).reset_index(drop=True)
