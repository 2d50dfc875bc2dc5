"""Tables for the notebook, with sentences computed from them."""

import pandas as pd

from kikime.bounce_rate.results.drivers import BounceRate
from kikime.bounce_rate.results.marginal import WORST
from kikime.bounce_rate.study import fit

_ARTICLE_SESSIONS = 2_400


def worst(drivers: BounceRate) -> list[pd.DataFrame]:
    """The top of each group's ranking, with rates as percentages."""
    tables = []
    for group in drivers.groups:
        top = drivers.ranking(group).head(WORST).reset_index(allow_duplicates=True)
        shares = {name: top[name].map("{:.0%}".format) for name in ("raw_rate", "rate", "probability_worst_ten")}
        table = top.assign(**shares).rename(columns={"raw_rate": "raw rate", "probability_worst_ten": "in worst ten"})
        tables.append(table if drivers.cells.sizes[group] > WORST else table.drop(columns="in worst ten"))
    return tables


def cost_of_a_subsample(example: pd.DataFrame, drivers: BounceRate) -> tuple[str, pd.DataFrame]:
    """Each parameter's interval width with the article's 2,400 sessions, against that with all of them."""
    small = fit(example.sample(_ARTICLE_SESSIONS, random_state=drivers.seed), method="fast", seed=drivers.seed)
    fits = {f"{len(example):,} sessions": drivers, f"{_ARTICLE_SESSIONS:,} sessions": small}
    table = pd.DataFrame({name: each.summary().eval("upper - lower") for name, each in fits.items()}).dropna()
    ratio = table.iloc[:, 1] / table.iloc[:, 0]
    full, few = (int((each.ranking()["lower"] > 0).sum()) for each in fits.values())
    sentence = (
        f"With {_ARTICLE_SESSIONS:,} sessions the 95% intervals are {ratio.min():.1f} to {ratio.max():.1f} times as "
        f"wide, and {few} pages stand out as clearly worse than typical, in place of {full}. These are the widths:"
    )
    return sentence, table.assign(ratio=ratio)


def held_out(comparison: pd.DataFrame | str) -> tuple[str, pd.DataFrame | None]:
    """What `compare` found, or why it could not run."""
    if isinstance(comparison, str):
        return comparison, None
    full, flat = comparison.loc["with groups"], comparison.loc["without groups"]
    verdict = "predicts better" if full["log_loss"] < flat["log_loss"] else "predicts no better"
    return (
        f"On held-out sessions the model {verdict} with its groups: the AUC is {full['auc']:.3f}, against "
        f"{flat['auc']:.3f} without them. On the fitted sessions it is {full['auc_in_sample']:.3f}."
    ), comparison
