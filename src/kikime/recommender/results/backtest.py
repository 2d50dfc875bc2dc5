"""How the lists did on reads that they had not seen, beside the baselines."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from kikime.core.checks import check
from kikime.core.errors import InputError, require_choice
from kikime.core.result import Result
from kikime.core.text import count

if TYPE_CHECKING:  # Matplotlib is slow to import, and a fit does not need it.
    from matplotlib.figure import Figure

OURS = "kikime"
_FEWEST_LISTS = 20


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Backtest(Result):
    """`scores` has a row for each method. `visitors` has their NDCG by kind of visitor, if reads were replayed."""

    scores: pd.DataFrame
    visitors: pd.DataFrame
    lists: int
    design: str

    def summary(self) -> pd.DataFrame:
        """NDCG@10 and recall@10 with 95% intervals, the share of the catalogue listed, and kikime's lead in NDCG."""
        return self.scores

    @property
    def rival(self) -> str:
        """The best baseline."""
        return str(self.scores["ndcg"].drop(OURS).idxmax())

    def plot(self, kind: str = "backtest") -> "Figure":
        """Each method's recall and NDCG."""
        from kikime.recommender.results import plots  # Slow to import.

        require_choice("kind", kind, ["backtest"])
        return plots.backtest(self.scores)

    def _answer(self) -> str:
        ours, rival = self.scores.loc[OURS], self.scores.loc[self.rival]
        verdict = "win" if rival["lead_lower"] > 0 else "lose" if rival["lead_upper"] < 0 else "have no clear lead"
        lead, lower, upper = (
            100 * rival[name] / max(rival["ndcg"], 1e-9) for name in ("lead", "lead_lower", "lead_upper")
        )
        digits, way = int(min(abs(lead), abs(lower), abs(upper)) < 1), "better" if lead > 0 else "worse"
        by = f"{abs(lead):.{digits}f}% {way} (95% interval {lower:+.{digits}f}% to {upper:+.{digits}f}%)"
        return (
            f"The lists {verdict}. In a replay of the log they ranked what was read next "
            f"{by if rival['ndcg'] else 'better'} than the best simple method ({self.rival}). Lists of ten held "
            f"{ours['recall']:.0%} of those reads, against {rival['recall']:.0%}."
        )

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {} if self.visitors.empty else {"by_visitor": self.visitors}


def judged(rows: list[dict[str, np.ndarray]], coverage: dict[str, float], design: str) -> Backtest:
    """From columns with an entry for each method and list: its reader, its `accuracy`, and perhaps its `visitor`."""
    every = pd.DataFrame(
        {name: np.concatenate([each[name] for each in rows]) for name in rows[0]} if rows else {"method": np.zeros(0)}
    )
    found = {name: table.reset_index() for name, table in every.groupby("method", sort=False)}
    if (lists := len(found.get(OURS, ()))) < _FEWEST_LISTS:
        raise InputError(f"A backtest needs {_FEWEST_LISTS} lists to score, and this log gives {lists}.")
    scores = pd.DataFrame(
        [
            _with_interval("ndcg", table["ndcg"], table["reader"])
            | _with_interval("recall", table["recall"], table["reader"])
            | {"coverage": coverage[name]}
            | _with_interval("lead", found[OURS]["ndcg"] - table["ndcg"], table["reader"])
            for name, table in found.items()
        ],
        index=list(found),
    )
    visitors = pd.DataFrame({"reads": []})
    if "visitor" in every:
        visitors = every.pivot_table("ndcg", "visitor", "method")[list(found)].rename_axis(columns=None)
        visitors.insert(0, "reads", found[OURS]["visitor"].value_counts())
    rival = scores["ndcg"].drop(OURS).idxmax()
    advice = f"These lists do not clearly beat a simpler method, {rival}, on this log. Consider using that."
    checks = (check("backtest", scores["lead"][rival], ok=scores["lead_lower"][rival] > 0, advice=advice),)
    notes = (f"Scored {count(lists, 'list')}: {design}.",)
    return Backtest(scores=scores, visitors=visitors, lists=lists, design=design, checks=checks, notes=notes)


def accuracy(hits: np.ndarray, wanted: np.ndarray) -> dict[str, np.ndarray]:
    """Each list's NDCG with binary gains, and its recall, from its `hits` (list, place) and how many there could be."""
    discount = 1 / np.log2(np.arange(hits.shape[1]) + 2)
    return {
        "ndcg": hits @ discount / discount.cumsum()[np.minimum(wanted, len(discount)) - 1],
        "recall": hits.sum(axis=1) / wanted,
    }


def _with_interval(name: str, values: pd.Series, reader: pd.Series) -> dict[str, float]:
    """A mean and its 95% interval, allowing for one reader's lists being alike."""
    mean = float(values.mean())
    half = 1.96 * np.sqrt(((values - mean).groupby(reader).sum() ** 2).sum()) / len(values)
    return {name: mean, f"{name}_lower": mean - half, f"{name}_upper": mean + half}
