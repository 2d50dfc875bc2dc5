"""Tables and sentences as HTML. Everything that passes through here is masked and escaped."""

import html

import pandas as pd

from kikime.core.text import amount, masked

# Jupyter typesets text between dollar signs as maths, except under these classes.
_PLAIN = "tex2jax_ignore mathjax_ignore"


def element(tag: str, text: str, kind: str = "") -> str:
    """One element that holds plain text."""
    return f'<{tag} class="{kind} {_PLAIN}">{html.escape(masked(text))}</{tag}>'


def table(frame: pd.DataFrame) -> str:
    """A table that scrolls sideways on a narrow screen."""
    shown = frame.map(_masked).rename(index=_masked, columns=_masked)
    body = shown.to_html(
        index=not isinstance(frame.index, pd.RangeIndex), border=0, na_rep="", float_format=_figure, escape=True
    )
    return f'<div class="scroll {_PLAIN}" style="overflow-x:auto">{body}</div>'


def _masked(cell: object) -> object:
    return masked(cell) if isinstance(cell, str) else cell


def _figure(value: float) -> str:
    if abs(value) >= 100 or float(value).is_integer():
        return f"{value:,.0f}"
    return amount(value) if abs(value) > 1e-9 else f"{value:.2g}"
