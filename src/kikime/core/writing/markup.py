"""Tables and sentences as HTML. Everything that passes through here is masked and escaped."""

import html
import re
from typing import Any

import numpy as np
import pandas as pd

from kikime.core.text import amount, in_words, masked

# Jupyter typesets text between dollar signs as maths, except under these classes.
_PLAIN = "tex2jax_ignore mathjax_ignore"
_PHONE, _PAGE, _LONGEST_WORD = 40, 92, 14  # In characters; a page is A4.
_SHARES = re.compile("share|false_alarms|(raw_)?rate|rate_(before|after)")
_BREAKABLE = ' style="min-width:6rem;overflow-wrap:anywhere"'  # Inline, so that Jupyter obeys it too.
_IDS = ("user", "item", "related")


def element(tag: str, text: str, kind: str = "") -> str:
    """One element that holds plain text."""
    return f'<{tag} class="{kind} {_PLAIN}">{html.escape(masked(text))}</{tag}>'


def table(frame: pd.DataFrame) -> str:
    """A table under readable headings. Its class says whether its rows must be stacked, on a phone or everywhere."""
    heads = [_label(name) for name in frame.columns]
    columns = [[_cell(value, str(name)) for value in values] for name, values in frame.items()]
    if not isinstance(frame.index, pd.RangeIndex):
        is_summary = any(head.startswith("sd") for head in heads)  # Other tables' rows are users' own names.
        names = [" × ".join(map(str, name)) if isinstance(name, tuple) else name for name in frame.index]
        names = [in_words(name) if isinstance(name, str) and is_summary else name for name in names]
        heads, columns = ["", *heads], [[_cell(name, "") for name in names], *columns]
    # A column needs room for its longest word, though a long name may break anywhere.
    words = [" ".join([head, *column]).split() for head, column in zip(heads, columns, strict=True)]
    width = sum(2 + min(max(map(len, each), default=0), _LONGEST_WORD) for each in words)
    kind = "stacked" if width > _PAGE else "stacked-on-phones" if width > _PHONE else ""
    rows = ["".join(f"<th>{html.escape(head)}</th>" for head in heads)]
    rows += ["".join(map(_tagged, heads, row)) for row in zip(*columns, strict=True)]
    body = "".join(f"<tr>{row}</tr>" for row in rows[1:])
    return f'<div class="{kind} {_PLAIN}"><table><thead><tr>{rows[0]}</tr></thead><tbody>{body}</tbody></table></div>'


def _tagged(head: str, text: str) -> str:
    is_long = max(map(len, text.split()), default=0) > _LONGEST_WORD and any(map(str.isalpha, text))
    return f'<td data-label="{html.escape(head)}"{_BREAKABLE * is_long}>{html.escape(text)}</td>'


def _label(name: object) -> str:
    text = in_words(masked(str(name)))
    return text.replace("_", " ") if re.fullmatch("[a-z_0-9]+", text) else text


def _cell(value: Any, column: str) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer) and column and column not in _IDS:
        return f"{value:,}"
    if isinstance(value, float | np.floating):
        if _SHARES.fullmatch(column):
            return f"{value:.1%}"
        return _probability(value) if column.startswith("probability") else _figure(float(value))
    return masked(str(value).removesuffix(" 00:00:00"))


def _probability(value: Any) -> str:
    """Draws cannot show that anything is certain."""
    return ">99%" if value > 0.99 else "<1%" if value < 0.01 else f"{value:.0%}"


def _figure(value: float) -> str:
    if abs(value) >= 100 or value.is_integer():
        return f"{value:,.0f}"
    return amount(value) if abs(value) > 1e-9 else f"{value:.2g}"
