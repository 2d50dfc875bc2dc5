"""Whether the margin on the added sales covers the cost."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from kikime.ad_effect.data.series import Series
from kikime.core.errors import InputError, Option, require_choice, require_positive
from kikime.core.posterior import interval
from kikime.core.text import amount, chance, listed

type Cost = float | Mapping[str, float]

_VERY_LIKELY = 0.9


def require_amounts(series: Series) -> None:
    """Refuse to set a rate against money."""
    if series.is_rate:
        raise InputError(f"{series.sales_name!r} is a rate, which has no margin. Fit the sales to get a payback.")


def require_margin(margin: Any) -> None:
    """Refuse a margin that is not a share."""
    if not isinstance(margin, numbers.Real) or not 0 < float(margin) <= 1:
        raise InputError(f"margin is the share of sales that you keep, between 0 and 1 (30% is 0.3), not {margin!r}.")


def spend(series: Series) -> dict[str, float]:
    """The total of each column of spend. Dates and flags have none."""
    return {name: each.sum() for name, each in series.exposure.items() if name in series.channels or each.max() > 1}


def payback(series: Series, samples: Mapping[str, np.ndarray], cost: Cost | None, margin: Any) -> pd.DataFrame:
    """A row for each cost, and one for the total if every campaign has a cost."""
    require_amounts(series)
    require_margin(margin)
    cost = spend(series) if cost is None else cost
    if isinstance(cost, Mapping):
        if not cost:
            raise InputError("No campaign is a column of spend, so give what it cost with ", Option("cost"), ".")
        for name, spent in cost.items():
            require_choice("A campaign in cost", name, series.exposure)
            require_positive("cost", spent)
        costs = {name: (spent, samples[f"lift[{name}]"]) for name, spent in cost.items()}
        if len(cost) == len(series.exposure):
            costs.setdefault("total", (sum(cost.values()), samples["lift"]))
    else:
        require_positive("cost", cost)
        costs = {"total": (cost, samples["lift"])}
    rows = {}
    for name, (spent, lift) in costs.items():
        returns = margin * lift / spent
        rows[name] = {
            "cost": spent,
            "profit": margin * lift.mean() - spent,
            **dict(zip(["return", "lower", "upper"], [returns.mean(), *interval(returns)], strict=True)),
            "probability_break_even": np.mean(returns >= 1),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def verdict(table: pd.DataFrame, margin: float, so_far: bool) -> str:
    """What a table of paybacks supports. A total never speaks for a campaign that goes against it."""
    each, when = table.drop(index="total", errors="ignore"), " so far" * so_far
    odds, sentences = table["probability_break_even"], []
    paid, lost = odds > _VERY_LIKELY, odds < 1 - _VERY_LIKELY
    if len(each) > 1:
        kinds = {
            "very likely lost money": lost,
            "very likely paid off": paid,
            "may or may not have paid off": ~paid & ~lost,
        }
        found = {words: each.index[chosen[each.index]].tolist() for words, chosen in kinds.items()}
        clauses = [f"{listed(names)} {words}{when}" for words, names in found.items() if names]
        sentences.append(f"At a margin of {100 * margin:g}%, {'; '.join(clauses)}.")
    if len(each) <= 1 or "total" in table.index:
        row, name = table.iloc[-1], table.index[-1]
        opening = "It very likely paid off" if paid[name] else "It very likely lost money" if lost[name] else ""
        opening = f"{opening + when if opening else 'Test further'}. At a margin of {100 * margin:g}%"
        sentences.append(
            f"{'In all' if sentences else opening}, each 1 of the {amount(row['cost'])} spent"
            f"{f' for {name}' * (name != 'total')} came back as {row['return']:.2f}{when} "
            f"({row['lower']:.2f} to {row['upper']:.2f}), and the chance of breaking even is {chance(odds[name])}."
        )
    return " ".join(sentences)
