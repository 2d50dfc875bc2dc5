"""A generator of campaigns as shops run them, with a known lift. It shares no code or prior with the model."""

import numpy as np
import pandas as pd
from scipy import signal

from kikime.ad_effect import simulate

# The frequency, the range of a series' length, the days in a period, and the range of a lingering effect's carry-over.
_UNITS = {
    "daily": ("D", (150, 1100), 1, (0.4, 0.92)),
    "weekly": ("7D", (80, 260), 7, (0.2, 0.7)),
    "monthly": ("MS", (36, 144), 30, (0.1, 0.4)),
}
_STRENGTHS = {"idle": (0, 0), "weak": (0.5, 1.5), "strong": (3, 12)}  # In sds of the noise.
_SHAPES = {
    "steady": lambda place: np.ones(len(place)),
    "fading": lambda place: 0.4 + 1.6 * np.exp(-4 * place),
    "building": lambda place: 0.3 + 1.4 * place,
    "hump": lambda place: 0.3 + 1.1 * np.sin(np.pi * place),
}


def design(seed: int) -> tuple[pd.DataFrame, dict[str, str]]:
    """A frame with `date`, `sales`, `ad` and `true_effect`, and the kinds that it belongs to."""
    rng = np.random.default_rng(seed)
    unit = str(rng.choice(list(_UNITS), p=[0.5, 0.3, 0.2]))
    frequency, (fewest, most), days, carry_range = _UNITS[unit]
    periods, running = int(np.exp(rng.uniform(np.log(fewest), np.log(most)))), rng.random() < 0.3
    starts, length = _flights(periods, running, rng)
    dates = pd.date_range("2014-01-01", periods=periods + 12, freq=frequency)[rng.integers(12) :][:periods]
    usual, noise_sd = _baseline(dates, unit, rng)

    strength, shape = str(rng.choice(list(_STRENGTHS), p=[0.2, 0.35, 0.45])), str(rng.choice(list(_SHAPES)))
    size, variation = noise_sd * rng.uniform(*_STRENGTHS[strength]), rng.choice([0, 0.3])
    ad, direct = np.zeros(periods, int), np.zeros(periods)
    for start in starts:
        profile = size * rng.lognormal(0, variation) * _SHAPES[shape]((np.arange(length) + 0.5) / length)
        ad[start : start + length], direct[start : start + length] = 1, profile[: periods - start]
    after = str(rng.choice(["none", "lingering", "borrowed"]))
    effect = direct
    if after == "lingering":
        carry = rng.uniform(*carry_range)
        effect = signal.lfilter([1], [1, -carry], direct)
        effect *= direct.max() / max(effect.max(), 1e-9)
    elif after == "borrowed":
        effect = direct - _repayment(direct, starts, length, days, rng)

    frame = pd.DataFrame({"date": dates, "sales": usual + effect, "ad": ad, "true_effect": effect})
    closed = str(rng.choice(["none", "zeros", "no rows"], p=[0.6, 0.2, 0.2])) if unit == "daily" else "none"
    shut = frame.date.dt.day_of_week == (dates[starts[0]].day_of_week + rng.integers(1, 7)) % 7
    if closed != "none":
        frame.loc[shut, ["sales", "true_effect"]] = 0
    kinds = {
        "data": unit,
        "flights": "1" if len(starts) == 1 else "2 to 5" if len(starts) <= 5 else "6 to 40",
        "length": "1" if length == 1 else "2 to 7" if length <= 7 else "8 to 60",
        "effect": strength,
        **({} if strength == "idle" else {"shape": shape, "after-effect": after}),
        "end": "still running" if running else "finished",
        "closed days": closed,
    }
    return frame[~shut] if closed == "no rows" else frame, kinds


def _flights(periods: int, running: bool, rng: np.random.Generator) -> tuple[np.ndarray, int]:
    """Each flight's start, and their length. They come at even steps, or roughly so."""
    count = 1 if rng.random() < 0.3 else int(np.exp(rng.uniform(np.log(2), np.log(41))))
    count = min(count, periods // 5)
    length = int(np.exp(rng.uniform(0, np.log(min(60, periods / 3.5 / count) + 1))))
    spacing = rng.integers(2 * length + 1, max(0.85 * periods / count, 2 * length + 1) + 1)
    spacing += spacing == 7  # On the same weekdays of every week, a campaign cannot be told from the weekly cycle.
    starts = spacing * np.arange(count) + rng.integers(max((spacing - length) // 2, 1), size=count) * rng.integers(2)
    starts -= starts[0]
    room = periods - starts[-1] - length
    first = room + length // 4 if running else rng.integers(min(room // 3, 30), max(room - 1, 1))
    return (first + starts)[first + starts >= 0], length


def _baseline(dates: pd.DatetimeIndex, unit: str, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Sales of about 1,000 that wander and may grow, with cycles and AR(1) noise in proportion; and that noise's sd."""
    periods, noise = len(dates), rng.uniform(0.02, 0.07)
    level = 1000 * np.exp(
        rng.normal(0, noise * rng.choice([0, 0.05, 0.15, 0.3]), periods).cumsum()
        + rng.choice([0, 0, -0.3, 0.7]) * np.linspace(-0.5, 0.5, periods)
    )
    if unit == "daily":
        level *= 1 + rng.normal(0, rng.uniform(0, 0.15), 7)[dates.day_of_week]
    if (dates[-1] - dates[0]).days > 730 or unit == "weekly":
        year = 2 * np.pi * dates.day_of_year.to_numpy() / 365.25 + rng.uniform(0, 2 * np.pi)
        level *= 1 + rng.uniform(0, 0.15) * (np.sin(year) + 0.3 * np.sin(2 * year + 1))
    if unit == "monthly":
        level *= dates.days_in_month.to_numpy() / 30.4
    ar = rng.choice([0, 0, 0.3, 0.6])
    return level * (1 + signal.lfilter([np.sqrt(1 - ar**2)], [1, -ar], rng.normal(0, noise, periods))), 1000 * noise


def _repayment(direct: np.ndarray, starts: np.ndarray, length: int, days: int, rng: np.random.Generator) -> np.ndarray:
    """A share of each flight's last fortnight is missing afterwards, evenly or fading, over one to three weeks."""
    share, over = rng.uniform(0.2, 0.9), max(1, round(rng.uniform(7, 21) / days))
    profile = np.exp(-2 * rng.integers(2) * np.arange(over) / over)
    owed = np.zeros(len(direct) + length + over)
    for end in starts + length:
        owed[end : end + over] += (
            share * direct[max(end - length, end - max(14 // days, 1)) : end].sum() * profile / profile.sum()
        )
    return owed[: len(direct)]


def long_series(seed: int, start: int) -> pd.DataFrame:
    """Ten years of days with a weekly cycle and the controls a to e, and the classic campaign from day `start`."""
    rng, frame, controls = np.random.default_rng(seed), simulate(seed=seed, periods=3650, start=start), list("abcde")
    frame[controls] = rng.normal(size=(3650, 5)) + rng.normal(0, 0.3, (3650, 5)).cumsum(axis=0)
    return frame.assign(
        sales=frame.sales + 100 + frame[controls] @ rng.normal(size=5) + np.resize(rng.normal(0, 3, 7), 3650)
    )


def many_campaigns(seed: int, count: int) -> pd.DataFrame:
    """Three years of days with campaigns `ad0`, `ad1`, ... of one to three flights of 7 to 42 days, which overlap."""
    rng, dates = np.random.default_rng(seed), pd.date_range("2023-01-01", periods=1095)
    usual, noise_sd = _baseline(dates, "daily", rng)
    columns, effects = {}, {}
    for number in range(count):
        on, length = np.zeros(1095), rng.integers(7, 43)
        for start in rng.integers(30, 1095 - length, rng.integers(1, 4)):
            on[start : start + length] = 1
        carry = rng.choice([0, 0.5, 0.8])
        columns[f"ad{number}"] = on
        effects[f"true_ad{number}"] = signal.lfilter([1 - carry], [1, -carry], on * rng.uniform(0, 5) * noise_sd)
    total = sum(effects.values())
    return pd.DataFrame({"date": dates, "sales": usual + total, **columns, **effects, "true_effect": total})
