"""Numbers as a reader wants them in a sentence."""

import math
import re
from collections.abc import Sequence

_QUERY_VALUE = re.compile(r"((?:(?<=[?&#;])|(?<=%3F)|(?<=%26))[\w.\[\]%-]+=)[^&#;\s'\"]*[^&#;\s'\".,)]")
_HARMLESS = re.compile(r"(?i)(p|id|page|paged|page_id|post|cat|category|tag|lang|hl|tab|sort|type|view)=[\w-]{1,12}")
_E_MAIL = re.compile(r"[\w.+-]{1,64}(?:@|%40)[\w-]+(?:\.[\w-]+)+")
_TOKEN = re.compile(
    r"(?<=/)(\w{4})(?:[\da-f]{4}(?:-[\da-f]{4,12}){4}|(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16,}[\w.-]*)"
)
_WORDS = {
    "probability_positive": "chance above zero",
    "probability_worst_ten": "chance in worst ten",
    "probability_break_even": "chance it paid",
    "usual_step": "a usual difference",
    "log_odds": "log-odds",
    "auc": "AUC",
    "auc_in_sample": "AUC on fitted sessions",
    "lift_percent": "lift in per cent",
    "gross_lift": "gross lift",
    "carryover": "carry-over",
    "half_life": "half-life",
    "half_saturation": "half-saturation",
    "burst_time": "burst time",
    "sd_effect": "sd of the effect's steps",
    "sd_level": "sd of the level's steps",
    "sd_observation": "sd of the noise",
    "ar1": "autocorrelation of the noise",
}
_OF_SOMETHING = re.compile(
    rf"(lift|effect|borrowed|ceiling|slope|delay|region|event|sd|{'|'.join(_WORDS)})\[(.+)\]", re.DOTALL
)


def in_words(name: str) -> str:
    """One of our own rows or columns as a reader would say it, such as "half-life: tv". Other text stays as it is."""
    if found := _OF_SOMETHING.fullmatch(name):
        return f"{_WORDS.get(found[1], found[1])}: {found[2]}"
    return _WORDS.get(name, name)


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


def masked(text: str) -> str:
    """Without what could name or let in a person: e-mail addresses, tokens, and the values in an address's query."""
    text = _QUERY_VALUE.sub(lambda found: found[0] if _HARMLESS.fullmatch(found[0]) else f"{found[1]}…", text)
    return _TOKEN.sub(r"\1…", _E_MAIL.sub("…@…", text))
