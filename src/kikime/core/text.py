"""Numbers as a reader wants them in a sentence."""

import math
from collections.abc import Sequence


def count(number: int, noun: str) -> str:
    """As in "1 row", "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def amount(value: float, beside: float | None = None) -> str:
    """A number to three significant figures of `beside`, so that the ends of an interval round alike."""
    size = abs(value if beside is None else beside)
    if size == 0 or not math.isfinite(size):
        return f"{value:g}"
    decimals = 2 - math.floor(math.log10(size))
    return f"{round(value, decimals) + 0.0:,.{max(decimals, 0)}f}"


def chance(probability: float) -> str:
    """A probability that never claims certainty, which a few thousand draws cannot show."""
    if probability > 0.99:
        return "over 99%"
    return "under 1%" if probability < 0.01 else f"{probability:.0%}"


def listed(items: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
