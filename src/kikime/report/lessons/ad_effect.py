"""Comparisons for the notebook, with sentences computed from them."""

from collections.abc import Mapping

import pandas as pd

from kikime.ad_effect.results.lift import AdEffect, Cost
from kikime.ad_effect.study import fit
from kikime.core.errors import InputError
from kikime.core.text import amount, chance, count, listed

_MOST_PARTS = 30


def payback(lift: AdEffect, cost: Cost | None, margin: float | None) -> tuple[str | None, pd.DataFrame | None]:
    """The decision that a cost and a margin support, and its table; nothing if there is no cost."""
    if cost is None:
        return None, None
    if margin is None:
        raise InputError("A cost needs a margin: the share of sales that you keep, such as 0.3.")
    table = lift.payback(cost, margin)
    row = table.iloc[-1]
    odds = row["probability_break_even"]
    verdict = "It very likely paid off" if odds > 0.9 else "It very likely lost money" if odds < 0.1 else "Test further"
    whose = "" if row.name == "total" else f" for {row.name}"
    return (
        f"{verdict}. At a margin of {margin:.0%}, each 1 of the {amount(row['cost'])} spent{whose} came back as "
        f"{row['return']:.2f} ({row['lower']:.2f} to {row['upper']:.2f}), and the chance of breaking even is "
        f"{chance(odds)}."
    ), table


def parts(lift: AdEffect) -> tuple[str | None, pd.DataFrame | None]:
    """The finest breakdown that fits on a page, if there is more than one flight."""
    if len(lift.campaigns("flight")) == len(lift.series.exposure):
        return None, None
    for by in ("flight", "month", "quarter", "year") if lift.series.timeline.dated else ("flight",):
        if len(table := lift.campaigns(by)) <= _MOST_PARTS:
            return f"By {by}:", table.astype({"start": str, "end": str}).set_index("campaign").rename_axis(None)
    return "The exported tables have the lift by flight, month, quarter and year.", None


def as_the_article(example: pd.DataFrame, days_late: int = 0) -> AdEffect:
    """The article's model (a random-walk effect and nothing else), with the campaign marked this many days late."""
    marked = example.assign(ad=example["ad"].shift(days_late, fill_value=0))
    return fit(marked, shape="random_walk", carryover=False, seasonality=None, method="fast")


def side_by_side(fits: Mapping[str, AdEffect]) -> tuple[str, pd.DataFrame]:
    """Each fit's lift against the truth."""
    table = pd.DataFrame({name: lift.beside_truth().loc["lift"] for name, lift in fits.items()}).T
    holds = (table["lower"] <= table["truth"]) & (table["truth"] <= table["upper"])
    shares = [f"{share:.0%} ({name})" for name, share in (table["mean"] / table["truth"]).items()]
    sentence = (
        f"Of the true lift of {amount(table['truth'].iloc[0])}, the estimates are {listed(shares)}. The truth lies "
        f"inside {holds.sum()} of the {count(len(table), 'interval')}."
    )
    return sentence, table.assign(holds_truth=holds.map({True: "yes", False: "no"}))
