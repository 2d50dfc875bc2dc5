"""Users' names, shortened for a figure."""

import unicodedata
from collections.abc import Iterable
from itertools import accumulate, zip_longest

from kikime.core.text import masked


def label(text: object, most: int = 34) -> str:
    """A user's text, cut in the middle to the width of `most` Latin letters. An address keeps more of its end."""
    text = " ".join(masked(str(text)).split())
    if _start(text, most) != text:
        head = most // 3 if "/" in text else 2 * most // 3
        text = f"{_start(text, head)}…{_start(text[::-1], most - head)[::-1]}"
    return " " * text.startswith("_") + text  # Matplotlib would hide a legend entry that starts with an underscore.


def _start(text: str, most: int) -> str:
    widths = accumulate(1.7 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text[: most + 1])
    return text[: sum(width <= most for width in widths)]


def labels(names: Iterable[object]) -> list[str]:
    """As `label`, but where that makes several alike, each is shown from just before where they differ."""
    whole = [masked(str(name)) for name in names]
    cut = [label(name) for name in whole]
    short = cut.copy()
    for at, name in enumerate(whole):
        alike = [other for other, its in zip(whole, cut, strict=True) if its == cut[at] and other != name]
        places = ([one == two for one, two in zip_longest(name, other)] for other in alike)
        if shared := max((same.index(False) for same in places), default=0):
            first = shared - len(_start(name[:shared][::-1], 16))
            short[at] = label(f"…{_start(name[first:], 31)}…")
    return short


def first_of(names: str) -> str:
    """A list like "a, b, c" as it is if that is short, and otherwise as "a and 2 more"."""
    first, *others = names.split(", ")
    return label(names) if len(names) <= 30 or not others else f"{label(first, 19)} and {len(others)} more"
