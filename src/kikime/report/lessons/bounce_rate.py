"""Tables for the notebook, with sentences computed from them."""

import pandas as pd
from matplotlib.figure import Figure

from kikime.bounce_rate.results.drivers import BounceRate
from kikime.bounce_rate.results.marginal import WORST
from kikime.bounce_rate.study import fit
from kikime.core.errors import InputError

_ARTICLE_SESSIONS = 2_400


def worst(drivers: BounceRate) -> list[pd.DataFrame]:
    """The top of each group's ranking."""
    tables = []
    for group in [*drivers.groups, *(name for name, parents in drivers.cells.parents.items() if len(parents) == 2)]:
        top = drivers.ranking(group).head(WORST).reset_index(allow_duplicates=True)
        tables.append(top if drivers.cells.sizes[group] > WORST else top.drop(columns="probability_worst_ten"))
    return tables


def explanation(drivers: BounceRate) -> tuple[str | None, pd.DataFrame | None]:
    """Where the excess of the first page to fix comes from, if there is one and the file can say."""
    if not drivers.groups or (clear := drivers.ranking().query("lower > 0")).empty:
        return None, None
    try:
        parts = drivers.explain(clear.index[0]).groupby("by", sort=False).head(4)
    except InputError:
        return None, None
    return f"The excess of {clear.index[0]} comes mostly from:", parts.reset_index(drop=True)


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


def held_out(drivers: BounceRate) -> tuple[str, pd.DataFrame, Figure, Figure]:
    """What `compare` found."""
    comparison = drivers.compare()
    full, flat = comparison.loc["with groups"], comparison.loc["without groups"]
    verdict = "predicts better" if full["log_loss"] < flat["log_loss"] else "predicts no better"
    return (
        (
            f"On held-out sessions the model {verdict} with its groups: the AUC is {full['auc']:.3f}, against "
            f"{flat['auc']:.3f} without them. On the fitted sessions it is {full['auc_in_sample']:.3f}."
        ),
        comparison,
        drivers.plot("roc"),
        drivers.plot("calibration"),
    )


def comparison(drivers: BounceRate) -> pd.DataFrame | None:
    """The table of `compare`, where it applies and can run."""
    try:
        return drivers.compare() if drivers.reliable and drivers.groups else None
    except InputError:
        return None
