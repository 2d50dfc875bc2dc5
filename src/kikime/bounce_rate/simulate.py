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
