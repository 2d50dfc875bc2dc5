"""What a period with no sales means: an ordinary zero, a closed shop, a gap in the export, or the future."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from kikime.ad_effect.data.series import runs_of
from kikime.ad_effect.data.timeline import Timeline
from kikime.core.text import count, listed

_WEEKDAYS = ("Mondays", "Tuesdays", "Wednesdays", "Thursdays", "Fridays", "Saturdays", "Sundays")
_BY_CHANCE = 0.01  # How often chance alone may give a series something that is taken as a closure.
_BUSY = 12  # With this many orders a period, none is ever empty by chance.
_NEIGHBOURS = 41


class Settled(NamedTuple):
    """Sales that are 0 when closed and NaN when unknown. `caveats` belong in the headline."""

    sales: np.ndarray
    closed: np.ndarray
    notes: list[str]
    caveats: list[str]


def settle(
    timeline: Timeline,
    sales: np.ndarray,
    no_orders: np.ndarray,
    holiday: np.ndarray,
    exposure: dict[str, np.ndarray],
) -> Settled:
    """`sales` are NaN where there is no figure. `no_orders` marks the periods that a list of orders lacks."""
    unit, zero = timeline.unit, (sales == 0) | no_orders
    closed, notes = _regular_closures(timeline, zero | np.isnan(sales), holiday)
    caveats, sales = [], np.where(zero, 0, sales)
    usable = np.flatnonzero(~closed & ~np.isnan(sales))
    odd, future = np.zeros((2, len(sales)), bool)
    for start, end in _implausible_zeros(sales[usable]):
        run = usable[start:end]
        stopped = [name for name, on in exposure.items() if _spans(run, usable[on[usable] > 0])]
        if stopped and not no_orders[run].any():
            caveats.append(f"Sales are 0 from the start of {listed(stopped)}, and that is counted as a loss.")
        else:
            (future if end == len(usable) else odd)[run] = True
    # A holiday with no figure is a closure wherever a zero would be one.
    blank = holiday & np.isnan(sales)
    odd_holiday = holiday & odd | (blank & (blank.any() and not may_be_zero(sales[usable])))
    shut, gap = (odd & ~no_orders | odd_holiday) & ~closed, odd & no_orders & ~odd_holiday
    for periods, sentence in [
        (no_orders & ~closed & ~odd, "Taken as zero: {} with no order."),
        (gap, "Taken as unknown: {} with no order, which is too long a gap for this shop's pace."),
        (shut, "Taken as closed, with no lift: {} with no sales, too many to be chance at this shop's pace."),
        (future, "Taken as yet to come: {} of 0 after the last sales."),
    ]:
        if periods.any():
            notes.append(sentence.format(f"{count(int(periods.sum()), unit)} ({timeline.some(periods)})"))
    sales[gap] = np.nan
    closed = (closed | shut) & ~np.maximum.accumulate(future)
    sales[closed] = 0
    sales[np.maximum.accumulate(future)] = np.nan
    return Settled(sales, closed, notes, caveats)


def _spans(run: np.ndarray, on: np.ndarray) -> bool:
    """Whether zeros start exactly when a campaign does, and last as long."""
    return len(on) > 0 and run[0] == on[0] and run[-1] >= on[-1]


def _regular_closures(timeline: Timeline, empty: np.ndarray, holiday: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """A weekday, or the public holidays, on which there are hardly ever sales although other days have them."""
    closed = np.zeros(len(empty), bool)
    if timeline.unit != "day" or empty.all():
        return closed, []
    first, last = np.flatnonzero(~empty)[[0, -1]]
    inside = (np.arange(len(empty)) >= first) & (np.arange(len(empty)) <= last)
    kinds = {name: (timeline.starts + 3) % 7 == day for day, name in enumerate(_WEEKDAYS)}
    kinds = {name: days for name, days in (kinds | {"public holidays": holiday}).items() if (days & inside).sum() >= 3}
    shares = {name: empty[days & inside].mean() for name, days in kinds.items()}
    usual = max(np.mean([share for share in shares.values() if share < 1] or [0]) if shares else 0, 0.01)
    names = []
    for name, days in kinds.items():
        without, total = (empty & days & inside).sum(), (days & inside).sum()
        if shares[name] >= 0.8 and special.bdtrc(without - 1, total, usual) < _BY_CHANCE / len(kinds):
            names.append(name)
            closed |= days & empty
    note = f"There are no sales on {listed(names)}: these {closed.sum():,} days are taken as closed, with no lift."
    return closed, [note] * bool(names)


def _orders(sales: np.ndarray) -> np.ndarray:
    """Roughly how many orders lie behind each positive figure: at most its size in the smallest step between figures,
    and at most 1 / cv**2, as for a Poisson count.
    """
    positive = pd.Series(sales[sales > 0])
    logs = pd.DataFrame({lag: np.log(positive).diff(lag).abs() for lag in range(1, 8)}).assign(size=positive)
    local = logs.rolling(_NEIGHBOURS, center=True, min_periods=1).mean()
    step = np.diff(np.unique(np.append(positive, 0))).min()
    cv = local.drop(columns="size").min(axis=1).fillna(np.inf).clip(1e-9) / 1.13
    return np.minimum(local["size"] / step, cv**-2).to_numpy()


def may_be_zero(sales: np.ndarray) -> bool:
    """Whether a shop with these sales could have a period with none by chance."""
    return bool(not (sales > 0).any() or np.mean(sales < 0) > 0.02 or np.median(_orders(sales)) < _BUSY)


def _implausible_zeros(sales: np.ndarray) -> np.ndarray:
    """The runs of zeros that the sales around them would not give by chance, as `runs_of` has them."""
    runs, positive = runs_of(sales == 0), np.flatnonzero(sales > 0)
    if not len(runs) or len(positive) < 2 or np.mean(sales < 0) > 0.02:
        return runs[:0]
    following = np.searchsorted(positive, runs[:, 0])
    orders = _orders(sales)[following.clip(max=len(positive) - 1)]
    # The zeros before each positive figure, and after the last, are geometric. A run is judged by the others near it.
    waits = np.bincount(np.searchsorted(positive, np.flatnonzero(sales == 0)), minlength=len(positive) + 1)
    window = pd.Series(waits).rolling(_NEIGHBOURS, center=True, min_periods=1)
    wait = ((window.sum() - waits) / (window.count() - 1)).to_numpy()[following]
    chance = np.maximum(np.exp(-orders), wait / (1 + wait))
    return runs[(orders >= _BUSY) | (len(positive) * chance ** (runs[:, 1] - runs[:, 0]) < _BY_CHANCE)]
