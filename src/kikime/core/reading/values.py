"""Read a table's column as labels, numbers or yes/no. Text is parsed once for each distinct value."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kikime.core.errors import Option
from kikime.core.reading.files import TEXT, as_text
from kikime.core.reading.tables import Table

MISSING = ["", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "\\n", "-", "--", "–", "—"]
_YES = ["1", "1.0", "true", "t", "yes", "y", "on", "wahr", "ja", "はい", "あり", "有", "○"]
_NO = ["0", "0.0", "false", "f", "no", "n", "off", "falsch", "nein", "いいえ", "なし", "無", "×"]
_ORNAMENT = r"us\$|usd|eur|jpy|gbp|[¥\\$€£円%'’\s]"
_WITH_POINT = r"[+-]?(?:(?:[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}|\d+)(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?"
_WITH_COMMA = r"[+-]?(?:(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+)(?:,\d*)?|,\d+)(?:e[+-]?\d+)?"


class Labels(NamedTuple):
    """A column as each row's code and the distinct labels, in order of first appearance. An empty cell is ""."""

    codes: np.ndarray
    levels: pd.Series

    def where(self, test: pd.Series) -> np.ndarray:
        """Spread a yes or no for each level over the rows."""
        return test.to_numpy(dtype=bool)[self.codes]

    def renamed(self, names: pd.Series) -> "Labels":
        """Give each level a new name; levels that now share a name are merged."""
        merged, levels = pd.factorize(names)
        codes = self.codes if len(levels) == len(names) else merged.astype(np.int32)[self.codes]
        return Labels(codes, pd.Series(levels, dtype=TEXT))

    def sorted(self) -> "Labels":
        """The same labels in alphabetical order, so that the order of the rows changes nothing."""
        order = self.levels.argsort().to_numpy()
        return Labels(np.argsort(order).astype(np.int32)[self.codes], self.levels.iloc[order].reset_index(drop=True))


def labels_of(values: pd.Series) -> Labels:
    """Any values as exact text, so that 98, 98.0 and "98" are one label and "007" is another."""
    try:
        codes, distinct = pd.factorize(values)
    except (TypeError, pa.ArrowNotImplementedError):  # The cells hold lists.
        codes, distinct = pd.factorize(values.astype(object).map(as_text, na_action="ignore"))
    if isinstance(distinct.dtype, pd.CategoricalDtype):
        distinct = distinct.categories.take(distinct.codes)
    if isinstance(distinct.dtype, pd.StringDtype):
        names = (written := pd.Series(distinct, dtype=TEXT)).str.strip()
        if codes.min(initial=0) >= 0 and names.equals(written):
            return Labels(codes.astype(np.int32), names)
    elif pd.api.types.is_integer_dtype(distinct.dtype):
        names = pd.Series(pc.cast(pa.array(distinct), pa.large_string()), dtype=TEXT)
    else:
        names = pd.Series([as_text(value).strip() for value in distinct], dtype=TEXT)
    if (codes < 0).any():
        codes, names = np.where(codes < 0, len(names), codes), pd.concat([names, pd.Series([""], dtype=TEXT)])
    return Labels(codes.astype(np.int32), names).renamed(names)


def labels(table: Table, column: str) -> Labels:
    """A column's values as exact text."""
    return labels_of(table.cells[column])


def folded(table: Table, column: str) -> Labels:
    """A column's values in lower case and half width, for parsing. Levels may repeat."""
    codes, levels = labels(table, column)
    if not pc.all(pc.string_is_ascii(pa.array(levels))).as_py():
        levels = levels.str.normalize("NFKC").astype(TEXT).str.strip()
    return Labels(codes, levels.str.lower())


def is_typed_number(table: Table, column: str) -> bool:
    """Whether a DataFrame or a Parquet file already holds this column as numbers."""
    return pd.api.types.is_numeric_dtype(table.cells[column].dtype)


def looks_numeric(table: Table, column: str) -> bool:
    """Whether most filled cells are numbers, so that a stray word is an error and not a category."""
    if is_typed_number(table, column):
        return True
    if table.has_types and isinstance(table.cells[column].dtype, pd.CategoricalDtype):
        return False
    text = folded(table, column)
    bare = _bare(text.levels)
    numeric = text.where(bare.str.fullmatch(_WITH_POINT) | bare.str.fullmatch(_WITH_COMMA))
    return bool(numeric.sum() > 0.8 * text.where(~text.levels.isin(MISSING)).sum())


def looks_boolean(table: Table, column: str) -> bool:
    """Whether every filled cell says yes or no."""
    if is_typed_number(table, column):
        values = numbers(table, column)
        return bool(((values == 0) | (values == 1) | np.isnan(values)).all())
    return bool(folded(table, column).levels.isin(_YES + _NO + MISSING).all())


def has_percent_signs(table: Table, column: str) -> bool:
    """Whether any cell is written like "53%"."""
    return not is_typed_number(table, column) and bool(labels(table, column).levels.str.contains("[%％]").any())


def numbers(table: Table, column: str, *, whole: bool = False) -> np.ndarray:
    """A column as floats, with NaN for an empty cell. Yes and no are 1 and 0, and "53%" is 0.53.

    `whole` says that the column holds counts, which settles "1,200" and "1.200" as twelve hundred.
    """
    if is_typed_number(table, column):
        values = table.cells[column].to_numpy(dtype=float, na_value=np.nan)
    else:
        text = folded(table, column)
        values = _parse(table, column, text, whole)[text.codes]
    table.refuse(column, np.isinf(values), "that is not a finite number.")
    return values


def filled_numbers(table: Table, column: str, mend: str, *, whole: bool = False) -> np.ndarray:
    """Like `numbers`, for a column in which every row needs a value."""
    values = numbers(table, column, whole=whole)
    table.refuse(column, np.isnan(values), mend)
    return values


def _bare(text: pd.Series) -> pd.Series:
    """Digits, signs and separators alone. Accountants write a negative as (12) or ▲12, and zero as "$ -"."""
    text = text.str.replace(_ORNAMENT, "", regex=True).str.replace("^[−–▲△]", "-", regex=True)
    text = text.str.replace(r"^-(?:\?\?)?$", "0", regex=True)
    return text.str.replace(r"^(?:\((.+)\)|([\d.,]+)-)$", r"-\1\2", regex=True)


def _parse(table: Table, column: str, text: Labels, whole: bool) -> np.ndarray:
    missing = text.levels.isin(MISSING)
    says_yes_or_no = text.levels.isin(_YES + _NO)
    if (says_yes_or_no & ~text.levels.str.match(r"\d")).sum() >= 2:
        table.refuse(column, text.where(~(missing | says_yes_or_no)), "that is neither yes nor no, as other rows are.")
    if (missing | says_yes_or_no).all():
        return np.where(missing, np.nan, text.levels.isin(_YES))
    bare = _bare(text.levels).mask(missing, "0")
    fits = {".": bare.str.fullmatch(_WITH_POINT), ",": bare.str.fullmatch(_WITH_COMMA)}
    decimal = table.options.decimal or max(fits, key=lambda mark: fits[mark].sum())
    table.refuse(column, text.where(~fits[decimal]), f"that is not a number with {decimal!r} as its decimal mark.")
    if table.options.decimal is None and fits["."].all() and fits[","].all():
        decimal = _settle_decimal(table, column, text, bare, whole)
    plain = bare.str.replace("," if decimal == "." else ".", "", regex=False).str.replace(",", ".", regex=False)
    values = pc.cast(pa.array(plain), pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(missing, np.nan, np.where(text.levels.str.endswith("%"), values / 100, values))


def _settle_decimal(table: Table, column: str, text: Labels, bare: pd.Series, whole: bool) -> str:
    """Every value reads both ways, as 1,234 and 1.234 do. Decide from the context, or refuse."""
    marked = bare.str.contains("[.,]")
    if not marked.any():
        return "."
    mark = "," if bare.str.contains(",", regex=False).any() else "."
    if whole or text.levels.str.contains("[¥\\\\円]").any():
        return "," if mark == "." else "."
    # With no semicolons or tabs, a point is decimal, unless 987 or 0 stands beside 1.234 and 1.200, as thousands would.
    like_thousands = (
        mark == "." and (~marked & ~text.levels.isin(MISSING)).any() and not text.levels.str.endswith("%").any()
    )
    if table.separator in (None, ",") and not like_thousands:
        return "."
    example = re.sub(r"[^\d.,]", "", bare[marked].iloc[0])
    table.refuse(
        column,
        text.where(marked),
        f"that could be {example.replace(mark, '')} or {example.replace(mark, '.')}. "
        "Say which mark is the decimal one with ",
        Option("read", {"decimal": "."}),
        " or ",
        Option("read", {"decimal": ","}),
        ".",
    )
    raise AssertionError("unreachable: a marked value exists")
