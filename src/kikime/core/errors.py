"""The one error for anything a user can mend, and the guards that raise it."""

import difflib
import functools
import numbers
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Option:
    """An option that advice names, with the value to give it, if any. `str` spells it as Python does."""

    name: str
    value: Any = ...

    def __str__(self) -> str:
        return f"{self.name}={'' if self.value is ... else repr(self.value)}"


class InputError(ValueError):
    """Something in the data or the options that the user can mend. The message says what and how.

    Its `parts` are text and `Option`s, so that the command can spell each option as a flag.
    """

    def __init__(self, *parts: str | Option) -> None:
        super().__init__(*parts)
        self.parts = parts

    def __str__(self) -> str:
        return "".join(map(str, self.parts))

    def _render_traceback_(self) -> list[str]:
        """What Jupyter shows in place of a traceback, which would hold nothing that the user can mend."""
        return [f"InputError: {self}"]


class NoSuchColumn(InputError):
    """A column that an option names is not in the table."""

    def __init__(self, message: str, column: object = None) -> None:
        super().__init__(message)
        self.column = column


def naming_options[**Given, Found](study: Callable[Given, Found]) -> Callable[Given, Found]:
    """Have a missing column's error say which of the study's options asked for it."""

    @functools.wraps(study)
    def named(*data: Given.args, **options: Given.kwargs) -> Found:
        try:
            return study(*data, **options)
        except NoSuchColumn as error:
            for name, value in ((study.__kwdefaults__ or {}) | options).items():
                if isinstance(value, str | list | tuple | dict) and error.column in as_list(value):
                    raise InputError(*error.parts, " Name it with ", Option(name), ".") from None
            raise

    return named


def suggestion(given: object, known: Iterable[object]) -> str:
    """A sentence with the nearest match to a misspelt name, or else the names on offer."""
    names = {str(name).casefold(): str(name) for name in known}
    if nearest := difflib.get_close_matches(str(given).casefold(), names, n=1):
        return f"Did you mean {names[nearest[0]]!r}?"
    return f"Choose from {quoted(list(names.values()), most=15)}."


def quoted(names: Collection[object], most: int = 5) -> str:
    """The first few names in quotes, and how many more there are."""
    shown = ", ".join(repr(str(name)[:80]) for name in list(names)[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def require_choice(option: str, given: object, choices: Iterable[object]) -> None:
    """Refuse a value that is not one of an option's choices."""
    choices = list(choices)
    if given not in choices:
        raise InputError(f"{option} cannot be {given!r}. {suggestion(given, choices)}")


def chosen[Item](option: str, given: str, choices: Mapping[str, Item]) -> Item:
    """The item that an option's value names."""
    require_choice(option, given, choices)
    return choices[given]


def require_whole(option: str, given: Any, least: int, most: int) -> None:
    """Refuse a value that is not a whole number in a range."""
    if isinstance(given, bool) or not isinstance(given, numbers.Integral) or not least <= int(given) <= most:
        raise InputError(f"{option} must be a whole number from {least:,} to {most:,}, not {given!r}.")


def require_positive(option: str, given: Any) -> None:
    """Refuse a value that is not a finite number above zero."""
    if isinstance(given, bool) or not isinstance(given, numbers.Real) or not 0 < float(given) < float("inf"):
        raise InputError(f"{option} must be a number above zero, not {given!r}.")


def require_seed(seed: Any) -> None:
    """Refuse a seed that NumPy or Stan would not take."""
    require_whole("seed", seed, 0, 2**31 - 1)


def require_level(level: Any) -> None:
    """Refuse an interval level that is not a fraction."""
    if not isinstance(level, numbers.Real) or not 0 < float(level) < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")


def require_at_most(count: int, limit: int, what: str, mend: str) -> None:
    """Refuse input past a stated limit."""
    if count > limit:
        raise InputError(f"There are {count:,} {what}, and the limit is {limit:,}. {mend}")


def as_list(given: Any) -> list[Any]:
    """An option that takes one value or several, as a list."""
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
