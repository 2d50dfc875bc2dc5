"""Readers' and articles' ids, kept exactly as text."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kikime.core.errors import InputError, as_list
from kikime.core.reading import values
from kikime.core.reading.addresses import plain_addresses
from kikime.core.reading.tables import Table

_NO_ID = r"|\(not set\)|\(other\)|#[A-Z/0]+[!?A]"


def reader_ids(table: Table, column: str) -> values.Labels:
    """Readers, with the code -1 for a view that has none."""
    codes, levels = ids(table, column, may_lack=True)
    has_id = ~levels.str.fullmatch(_NO_ID).to_numpy(bool)
    if not has_id.any():
        raise InputError(f"Column {column!r} names no reader in any row.")
    places = np.where(has_id, has_id.cumsum() - 1, -1).astype(np.int32)
    return values.Labels(codes if has_id.all() else places[codes], levels[has_id].reset_index(drop=True))


def article_ids(table: Table, column: str) -> values.Labels:
    """Articles. Addresses that differ only by tracking parameters or a trailing slash are one."""
    found = ids(table, column)
    plain = plain_addresses(found.levels)
    return found if plain.equals(found.levels) else found.renamed(plain).sorted()


def ids(table: Table, column: str, *, may_lack: bool = False) -> values.Labels:
    """A column of ids, in alphabetical order. Refuses ids that have already lost digits."""
    found = values.labels(table, column)
    if not may_lack:
        table.refuse(
            column,
            found.where(found.levels.str.fullmatch("|#[A-Z/0]+[!?A]")),
            "every row needs an id. Fill it in or delete the row.",
        )
    rounded = found.levels.str.fullmatch(r"-?\d([.,]\d+)?[eE]\+\d\d")
    if table.cells[column].dtype.kind == "f":
        rounded |= found.levels.str.contains(".", regex=False)
    mend = "this id was stored as a decimal number and may have lost digits. Keep the column as text (dtype=str)."
    table.refuse(column, found.where(rounded), mend)
    # A program that held whole ids as decimals writes 98.0, and a Japanese keyboard types ９８.
    if found.levels.str.fullmatch(r"-?\d{1,15}\.0|").all():
        found = found.renamed(found.levels.str.removesuffix(".0"))
    if (wide := found.levels.str.fullmatch("[０-９]+")).any():
        found = found.renamed(found.levels.mask(wide, found.levels.str.normalize("NFKC")))
    return found.sorted()


def asked_for(given: Any) -> pd.Series:
    """One id or several, as text, so that 98 and "98" are the same reader."""
    if isinstance(given, pd.DataFrame):
        if given.shape[1] != 1:
            raise InputError(f"Give one column of ids, not a table of {given.shape[1]} columns.")
        given = given.iloc[:, 0]
    typed = isinstance(given, np.ndarray | pd.Series | pd.Index)
    codes, levels = values.labels_of(pd.Series(given) if typed else pd.Series(as_list(given), dtype=object))
    return levels.take(codes).reset_index(drop=True)


def as_articles(names: pd.Series) -> pd.Series:
    """Ids as `article_ids` writes them."""
    return plain_addresses(names)


def positions(known: pd.DataFrame, wanted: pd.Series) -> np.ndarray:
    """Where each wanted id stands in a table of ids, or -1."""
    every, asked = (pa.array(each, pa.large_string()) for each in (known["id"], wanted))
    if len(asked) == 1:  # One visitor's list should not wait for every id to be hashed.
        return np.array([pc.index(every, asked[0]).as_py()])
    if len(asked) > len(every) / 4:
        return pc.index_in(asked, every).fill_null(-1).to_numpy().astype(np.int64)
    # It is quicker to look all the ids up among a few than to index them all.
    places, among = np.full(len(asked), -1), pc.index_in(every, asked).fill_null(-1).to_numpy()
    places[among[among >= 0]] = np.flatnonzero(among >= 0)
    return places[pc.index_in(asked, asked).to_numpy()]


def holds_numbers(column: pd.Series) -> bool:
    """Whether ids came as numbers, even inside a categorical or an object column."""
    held = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    return pd.api.types.infer_dtype(held) in ("integer", "floating")


def as_given(text: pd.Series, is_integer: bool) -> pd.Series:
    """Ids in the type that they came in, so that they join back to the user's DataFrame."""
    if is_integer and text.str.fullmatch(r"(0|-?[1-9]\d{0,19})").all():
        return pd.Series(list(map(int, text.tolist())))
    return text.reset_index(drop=True)


def split_tags(found: values.Labels) -> tuple[np.ndarray, np.ndarray, pd.Series]:
    """Split labels such as "Action|Comedy". Returns each label's start in the codes, the codes, and the tags."""
    parts = [list(dict.fromkeys(filter(None, map(str.strip, label.split("|"))))) for label in found.levels]
    tags = values.labels_of(pd.Series([tag for part in parts for tag in part], dtype=object)).sorted()
    return np.cumsum([0, *map(len, parts)]), tags.codes, tags.levels
