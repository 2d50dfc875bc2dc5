"""Weekly, yearly and other cycles, as Fourier terms."""

import numbers
from typing import Any

import numpy as np
from scipy import special

from kikime.ad_effect.data.timeline import Timeline
from kikime.ad_effect.model.components.base import Regression, Yardstick
from kikime.core.errors import InputError, Option, as_list, require_choice

YEAR = 365.25
_HARMONICS, _SHARP_HARMONICS = 6, 16
_SHORT = 7
_PER_YEAR = {"month": 12, "quarter": 4}


def choose_cycles(timeline: Timeline, seasonality: Any) -> tuple[str, ...]:
    """Each is "weekly", "yearly", or a length in periods. "auto" takes those that the dates can support."""
    days = timeline.ends[-1] - timeline.starts[0]
    possible = {
        "weekly": timeline.unit == "day" and days >= 21,
        "yearly": timeline.dated and timeline.unit != "year" and days >= 728,
    }
    cycles = []
    for given in as_list(seasonality or None):
        if isinstance(given, numbers.Real) or str(given).replace(".", "", 1).isdecimal():
            if not 2 <= float(given) <= len(timeline) / 2:
                raise InputError(
                    Option("seasonality", given), " needs a length of at least 2 periods, and two full cycles."
                )
            cycles.append(f"{float(given):g}")
            continue
        require_choice("seasonality", given, ["auto", "none", *possible])
        if not possible.get(given, True):
            needs = "three weeks of daily data" if given == "weekly" else "two years of dated data"
            raise InputError(
                Option("seasonality", given), f" needs {needs}. Without dates, give the cycle's length, such as 12."
            )
        cycles += [name for name, can in possible.items() if can and given in ("auto", name)]
    return tuple(dict.fromkeys(cycles))


def cycle_length(timeline: Timeline, cycle: str) -> float:
    """A cycle's length in periods."""
    if cycle == "yearly":
        return _PER_YEAR.get(timeline.unit) or YEAR / (timeline.ends[0] - timeline.starts[0])
    return 7.0 if cycle == "weekly" else float(cycle)


def waves(timeline: Timeline, cycle: str, yardstick: Yardstick, errors: np.ndarray | None = None) -> Regression:
    """Sines and cosines. A short cycle gets them all with vague priors, which is one effect for each of its periods.

    In a longer one the prior sd falls with the square of the harmonic, from a learned scale. It gets the higher
    harmonics too, as a narrow peak needs, if they stand out in the forecast `errors` of a fit without them.
    """
    length = cycle_length(timeline, cycle)
    clock = timeline.starts if timeline.unit == "day" and cycle.isalpha() else np.arange(len(timeline))
    count = min(int(length / 2), _HARMONICS if errors is None else _SHARP_HARMONICS)
    turns = np.cumprod(np.tile(np.exp(2j * np.pi * (clock % length / length)), (count, 1)), axis=0).T
    if errors is not None and count > _HARMONICS:
        power = 2 * np.abs(errors @ turns[:, _HARMONICS:]) ** 2 / max(errors @ errors, 1e-300)
        count = count if special.chdtrc(2 * len(power), power.sum()) < 0.02 else _HARMONICS
    turns, harmonics = turns[:, :count], np.arange(1, count + 1)
    has_sine = 2 * harmonics < length
    columns, harmonics = (
        np.hstack([turns.real, turns.imag[:, has_sine]]),
        np.append(harmonics, harmonics[has_sine]),
    )
    is_long = length > _SHORT
    sd = yardstick.moderate / harmonics**2.0 if is_long else np.full(len(harmonics), yardstick.vague)
    return Regression(f"the {cycle} cycle", columns - columns[yardstick.observed].mean(axis=0), sd, shrunk=is_long)
