"""How often the bounce-rate intervals hold the truth, and how often each check fires.

Usage: python benchmarks/bounce_coverage.py [simulations]
"""

import sys

import numpy as np
import pandas as pd
from scipy import special

from kikime import bounce_rate


def coverage(seeds: range) -> pd.DataFrame:
    """One row for each seed: whether each interval held the truth, the share of pages' that did, and the checks."""
    rows = []
    for seed in seeds:
        frame = bounce_rate.simulate(seed=seed)
        result = bounce_rate.fit(frame, method="fast", seed=seed)
        summary = result.beside_truth().drop("sd[page:referrer]", errors="ignore")
        pages = result.rates("page").join(frame.groupby("page").true_page_deviation.first())
        fired = {f"fired: {check.name}": check.verdict != "pass" for check in result.checks}
        rows.append(
            summary.truth.between(summary.lower, summary.upper).to_dict()
            | {"pages": pages.true_page_deviation.between(pages.deviation_lower, pages.deviation_upper).mean()}
            | {"fired: any": any(fired.values()), "added interaction": bool(result.cells.parents), **fired}
        )
    return pd.DataFrame(rows).astype(float)


def broken(check: str, seed: int) -> pd.DataFrame:
    """Sessions made to break one check."""
    frame, rng = (
        bounce_rate.simulate(seed=seed, sd_interaction=0.5 * (check == "interaction")),
        np.random.default_rng(seed),
    )
    if check == "by page":  # Tracking broke on a busy page, so every session on it looks like a bounce.
        return frame.assign(bounced=frame.bounced.mask(frame.page == "/post/5", 1))
    if check == "by referrer":  # Desktop helps with some referrers and harms with others.
        slope = rng.normal(0, 0.5, 30)[pd.factorize(frame.referrer)[0]]
        return frame.assign(
            bounced=rng.random(len(frame)) < special.expit(1 + frame.true_page_deviation + slope * frame.desktop)
        )
    if check == "overdispersion":  # Daily counts, where each page has good and bad days.
        days = (
            frame.drop_duplicates("page")
            .head(60)[["page", "true_page_deviation"]]
            .merge(pd.DataFrame({"day": range(20)}), how="cross")
        )
        rate = special.expit(1 + days.true_page_deviation + rng.normal(0, 0.4, len(days)))
        return days.assign(sessions=20, bounces=rng.binomial(20, rate))
    return frame


def fires(check: str, seed: int) -> bool:
    groups = "page" if check == "overdispersion" else ["page", "referrer"]
    result = bounce_rate.fit(broken(check, seed), groups=groups, method="fast", seed=seed)
    if check == "overdispersion":  # It is mended, and not only reported.
        return "row" in result.cells.codes
    return result.diagnostics().set_index("name").verdict[check] == "warn"


CHECKS = ("interaction", "by page", "by referrer", "overdispersion")

if __name__ == "__main__":
    seeds = range(1000, 1000 + (int(sys.argv[1]) if len(sys.argv) > 1 else 200))
    found = coverage(seeds).mean()
    print(found.map("{:.1%}".format).to_string())
    print(f"pooled over the coefficients: {found[:'returning'].mean():.1%}")
    for name in CHECKS:
        print(f"{name} fires on broken data: {np.mean([fires(name, seed) for seed in seeds]):.1%}")
