"""A blog's reading log, with known tastes and articles that age."""

import numpy as np
import pandas as pd
from scipy import special

_TOPICS = ("statistics", "marketing", "Python", "design", "careers", "books")
_START = pd.Timestamp("2026-01-01")


def _articles(rng: np.random.Generator, articles: int, days: int) -> tuple[np.ndarray, np.ndarray]:
    """Each article's topic, and the day of its publication. A few are out before the log starts."""
    return rng.integers(len(_TOPICS), size=articles), np.sort(rng.uniform(-0.1 * days, days, articles))


def simulate_articles(*, seed: int = 0, articles: int = 300, days: int = 120) -> pd.DataFrame:
    """The `items` table that goes with `simulate`: item, title, published and tags."""
    topic, published = _articles(np.random.default_rng(seed), articles, days)
    return pd.DataFrame(
        {
            "item": np.arange(1, articles + 1),
            "title": [f"Notes on {_TOPICS[each]}, no. {number}" for number, each in enumerate(topic, start=1)],
            "published": _START + pd.to_timedelta(np.round(published * 86_400), unit="s"),
            "tags": np.array(_TOPICS)[topic],
        }
    )


def simulate(
    *,
    seed: int = 0,
    readers: int = 600,
    articles: int = 300,
    days: int = 120,
    reads: int = 20_000,
    taste: float = 1.5,
    ageing: float = 1.0,
) -> pd.DataFrame:
    """One row for each view: user, item, time, and the pair's `true_affinity`.

    At each of `reads` visits, a reader picks an article with log-odds of its quality, plus `taste` times their
    affinity for its topic, less `ageing` times the log of its age. They view it more often if they like it.
    """
    rng = np.random.default_rng(seed)
    topic, published = _articles(rng, articles, days)
    quality, liking = rng.normal(0, 0.5, articles), rng.standard_normal((readers, len(_TOPICS)))
    activity = rng.lognormal(0, 0.8, readers)
    reader, day = (
        rng.choice(readers, reads, p=activity / activity.sum()),
        np.sort(rng.uniform(max(0, published[0]), days, reads)),
    )
    article = np.empty(reads, int)
    for part in np.array_split(np.arange(reads), 1 + reads * articles // 1_000_000):
        age = day[part, None] - published
        appeal = quality + taste * liking[reader[part]][:, topic] - ageing * np.log(np.abs(age) + 0.5)
        article[part] = np.where(age >= 0, appeal + rng.gumbel(size=age.shape), -np.inf).argmax(axis=1)
    affinity = liking[reader, topic[article]]
    view = np.repeat(np.arange(reads), 1 + rng.binomial(3, special.expit(2 * affinity - 3)))
    minutes_later = (np.arange(len(view)) - np.searchsorted(view, view)) * 7
    time = _START + pd.to_timedelta(np.round(day[view] * 86_400 + 60 * minutes_later), unit="s")
    frame = pd.DataFrame(
        {"user": reader[view] + 1, "item": article[view] + 1, "time": time, "true_affinity": affinity[view]}
    )
    return frame.sort_values("time", kind="stable", ignore_index=True)
