"""Sessions with known drivers."""

import numpy as np
import pandas as pd
from scipy import special

COEFFICIENTS = {"bookmarks": -0.15, "lines": 0.1, "holiday": 0.05, "desktop": -0.4, "daytime": 0.0, "returning": -0.6}
_SHARES = {"holiday": 0.3, "desktop": 0.7, "daytime": 0.45, "returning": 0.3}


def simulate(
    *,
    seed: int = 0,
    sessions: int = 25_000,
    pages: int = 300,
    referrers: int = 30,
    intercept: float = 1.3,
    sd_page: float = 0.5,
    sd_referrer: float = 0.4,
    sd_interaction: float = 0.0,
) -> pd.DataFrame:
    """One row for each session, with `true_page_deviation` beside it and the true parameters in `attrs["truth"]`.

    Traffic falls with a power of rank, as on a real blog. `bookmarks` and `lines` are standard normal for each page.
    """
    rng = np.random.default_rng(seed)

    def visits(levels: int, power: float) -> np.ndarray:
        share = np.arange(1, levels + 1) ** -power
        return rng.choice(levels, sessions, p=share / share.sum())

    page, referrer = visits(pages, 0.9), visits(referrers, 1.3)
    covariates = {name: rng.standard_normal(pages)[page] for name in ("bookmarks", "lines")}
    covariates |= {name: (rng.random(sessions) < share).astype(np.int8) for name, share in _SHARES.items()}
    deviation = rng.normal(0, sd_page, pages)[page]
    logit = intercept + deviation + rng.normal(0, sd_referrer, referrers)[referrer]
    logit += sum(COEFFICIENTS[name] * values for name, values in covariates.items())
    if sd_interaction:
        logit += rng.normal(0, sd_interaction, (pages, referrers))[page, referrer]
    frame = pd.DataFrame(
        {
            "bounced": (rng.random(sessions) < special.expit(logit)).astype(np.int8),
            "page": pd.Index([f"/post/{rank + 1}" for rank in range(pages)]).take(page),
            "referrer": pd.Index([f"site{rank + 1}.example" for rank in range(referrers)]).take(referrer),
            **covariates,
            "true_page_deviation": deviation,
        }
    )
    scales = {"sd[page]": sd_page, "sd[referrer]": sd_referrer, "sd[page:referrer]": sd_interaction}
    frame.attrs["truth"] = {"intercept": intercept, **COEFFICIENTS, **scales}
    return frame


def simulate_change(
    *,
    seed: int = 0,
    sessions: int = 60_000,
    pages: int = 200,
    changed: int = 8,
    effect: float = -0.4,
    worst: bool = False,
    sd_drift: float = 0.2,
    sd_day: float = 0.0,
) -> pd.DataFrame:
    """Daily counts for June and July 2026, in which each page's rate drifts from one month to the next.

    On 1 July some of the 40 busiest pages are `redesigned`, which adds `effect` to their log-odds. They are chosen at
    random, or as June's `worst`. `attrs["truth"]` has the change in percentage points.
    """
    rng, share = np.random.default_rng(seed), np.arange(1, pages + 1) ** -0.9
    page, day = rng.choice(pages, sessions, p=share / share.sum()), rng.integers(0, 61, sessions)
    referrer, after = rng.choice(4, sessions, p=[0.5, 0.25, 0.15, 0.1]), (day >= 30).astype(int)
    deviation = rng.normal(0, 0.5, pages)[page]
    logit = deviation + rng.normal(0, sd_drift, (pages, 2))[page, after] + rng.normal(0, 0.1) * after
    logit += np.array([0, -0.3, 0.6, 0.3])[referrer] + rng.normal(0, sd_day, 61)[day]
    luck, busy = rng.logistic(size=sessions), min(40, pages)
    june = np.bincount(page, (luck < logit) * (1 - after), pages) / np.bincount(page, 1 - after, pages).clip(1)
    chosen = (np.argsort(-june[:busy]) if worst else rng.permutation(busy))[:changed]
    redesigned = np.isin(page, chosen) & (after == 1)
    rows = {
        "page": pd.Index([f"/post/{rank + 1}" for rank in range(pages)]).take(page),
        "referrer": pd.Index(["google", "(direct)", "t.co", "news.example"]).take(referrer),
        "date": pd.date_range("2026-06-01", periods=61).take(day),
        "redesigned": redesigned.astype(int),
        "true_page_deviation": deviation,
    }
    frame = pd.DataFrame(rows | {"bounced": luck < logit + effect * redesigned})
    frame = frame.groupby(list(rows))["bounced"].agg(sessions="size", bounces="sum").reset_index()
    points = 100 * np.mean(special.expit(logit[redesigned] + effect) - special.expit(logit[redesigned]))
    frame.attrs["truth"] = {"change": float(points), "log_odds": effect, "sd[page:period]": sd_drift}
    return frame
