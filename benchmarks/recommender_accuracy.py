"""Lists for the next day, lists of new films, and clicks.

Usage: python benchmarks/recommender_accuracy.py films | next-day DESKDROP_LOG | clicks FRAPPE_FOLDER
"""

import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from recommender_scenarios import movielens
from scipy import stats

from kikime import recommender

CONTEXT = [f"context {at}" for at in range(8)]


def films() -> str:
    rows = movielens()
    items = rows.drop_duplicates("item")[["item", "title", "genres"]]
    is_new = rows.item.isin(new := items.item.sample(frac=0.2, random_state=0))
    lists = recommender.fit(rows[~is_new], time=None, items=items).recommend(exclude=rows.item[~is_new].unique())
    found = lists.merge(rows[is_new], on=["user", "item"]).groupby("user").size()
    recall = found.div(rows[is_new].groupby("user").size(), fill_value=0).mean()
    return f"recall@10 {recall:.4f}; in a random order {10 / len(new):.4f}"


def next_day(log: str) -> str:
    cutoffs = list(pd.date_range("2016-05-02", periods=12, freq="15D"))
    return recommender.fit(log).backtest(cutoffs, days=1).summary().ndcg.round(3).to_string()


def clicks(folder: str) -> str:
    def rows(name: str) -> pd.DataFrame:
        text = Path(folder, f"frappe.{name}.libfm").read_text().replace(":1", "x")
        table = pd.read_csv(io.StringIO(text), sep=" ", names=["click", "user", "item", *CONTEXT])
        return table.assign(click=(table.click > 0).astype(int))

    train, test, lines = rows("validation"), rows("test"), []
    for model in ("fm", "network"):
        chance = recommender.fit_ratings(train, rating="click", context=CONTEXT, model=model).predict(test)
        yes, no = chance[test.click == 1], chance[test.click == 0]
        loss = -np.log(np.append(yes, 1 - no).clip(1e-6)).mean()
        lines.append(
            f"{model}: AUC {stats.mannwhitneyu(yes, no).statistic / len(yes) / len(no):.3f}, log loss {loss:.3f}"
        )
    return "\n".join(lines)


if __name__ == "__main__":
    print({"films": films, "next-day": next_day, "clicks": clicks}[sys.argv[1]](*sys.argv[2:]))
