"""kikime beside its peers, each in its own process on one thread. `make bench` runs this on Linux.

Usage: python benchmarks/against_peers.py PEERS_PYTHON [words that pick cases]
The table is printed and written to reports/benchmarks.md. lme4 runs if RSCRIPT names an Rscript that has it.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from contenders import DRIVERS
from media_mixes import KINDS, mix
from recommender_scenarios import last_fifth, movielens, ndcg, power_law_log
from sales_designs import long_series

from kikime import ad_effect, bounce_rate
from kikime.bounce_rate.simulate import COEFFICIENTS

ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")}
SERIES = 12


@dataclass(frozen=True)
class Case:
    """Each contender is a function of contenders.py with its options. Ratios are against the first one."""

    name: str
    data: Callable[[], pd.DataFrame]
    accuracy: Callable[[pd.DataFrame, Any], str]
    contenders: dict[str, tuple[str, dict[str, Any]]]
    fits: int = 1


def lift_error(data: pd.DataFrame, lifts: list[float]) -> str:
    return f"lift RMSE {np.sqrt(np.mean((data.groupby('series').true_effect.sum() - lifts) ** 2)):.0f}"


def channel_error(data: pd.DataFrame, found: list[list[float]]) -> str:
    truth, (mean, lower, upper) = (
        data.filter(like="true_x").groupby(data.series).sum().to_numpy().ravel(),
        np.array(found),
    )
    covered = np.mean((lower <= truth) & (truth <= upper))
    return f"totals off by {np.abs(mean / truth - 1).mean():.1%}, {covered:.0%} covered"


def coefficient_error(_: pd.DataFrame, found: list[float]) -> str:
    return f"coefficient RMSE {np.sqrt(np.mean((pd.Series(COEFFICIENTS)[DRIVERS] - found) ** 2)):.4f}"


def rating_error(data: pd.DataFrame, predicted: list[float]) -> str:
    return f"RMSE {np.sqrt(np.mean((data.rating[data.test] - predicted) ** 2)):.4f}"


def list_quality(data: pd.DataFrame, lists: list[list[int]]) -> str:
    return f"NDCG@10 {ndcg(pd.DataFrame(lists, columns=['user', 'item', 'rank']), data[data.test]):.3f}"


def with_test(rows: pd.DataFrame, share: float) -> pd.DataFrame:
    return rows.assign(test=np.random.default_rng(100).random(len(rows)) < share)


def held_out_by_user(events: pd.DataFrame) -> pd.DataFrame:
    train, test = last_fifth(events)
    return pd.concat([train.assign(test=False), test.assign(test=True)])


def cases() -> Iterator[Case]:
    fast, stan = {"method": "fast"}, {"method": "stan"}
    before = {"naive: the days before": ("naive_lift", {})}
    yield Case(
        "Ad effect, classic example",
        lambda: pd.concat(ad_effect.simulate(seed=seed).assign(series=seed) for seed in range(10, 13)),
        lift_error,
        {
            "kikime fast": ("kikime_lift", fast),
            "kikime Stan": ("kikime_lift", stan),
            "statsmodels, constant effect": ("statsmodels_lift", {}),
        }
        | before,
        fits=3,
    )
    for where, start in [("early", 100), ("midway", 1800), ("recent", 3500)]:
        yield Case(
            f"Ad effect, 3,650 days, 5 controls, campaign {where}",
            lambda start=start: pd.concat(long_series(seed, start).assign(series=seed) for seed in range(SERIES)),
            lift_error,
            {"kikime fast": ("kikime_lift", fast), "statsmodels, constant effect": ("statsmodels_lift", {})}
            | ({"bsts-causalimpact": ("causalimpact_lift", {})} if where == "recent" else {})
            | before,
            fits=SERIES,
        )
    for channels, seeds in [(4, range(3)), (8, range(3, 4))]:
        yield Case(
            f"Media mix, {channels} channels, 156 weeks",
            lambda channels=channels, seeds=seeds: pd.concat(
                mix(kind, 2000 + seed, channels=channels).past.assign(series=f"{kind} {seed}")
                for kind in KINDS
                for seed in seeds
            ).reset_index(drop=True),
            channel_error,
            {
                "kikime": ("kikime_mix", {}),
                "kikime, constant effects": ("kikime_mix", {"shape": "constant"}),
                "PyMC-Marketing, logistic curve": ("pymc_marketing_mix", {"curve": "LogisticSaturation"}),
            },
            fits=len(KINDS) * len(seeds),
        )
    ours, quick_glmer = {"kikime fast": ("kikime_bounce", fast)}, {"glmer, nAGQ=0": ("glmer_bounce", {"points": 0})}
    samplers = {
        "kikime Stan": ("kikime_bounce", stan),
        "bambi, nutpie": ("bambi_bounce", {}),
        "expert PyMC, nutpie": ("pymc_bounce", {}),
    }
    for sessions, pages, referrers, rivals in [
        (25_000, 300, 30, samplers | {"glmer": ("glmer_bounce", {"points": 1})} | quick_glmer),
        (1_000_000, 3_000, 100, quick_glmer),
        (10_000_000, 30_000, 300, {}),
    ]:
        size = {"sessions": sessions, "pages": pages, "referrers": referrers}
        yield Case(
            f"Bounce rate, {sessions:,} sessions",
            lambda size=size: bounce_rate.simulate(seed=1, **size),
            coefficient_error,
            ours | rivals | ({"naive: no groups": ("naive_bounce", {})} if rivals else {}),
        )
    for name, data, side, sweeps in [
        ("MovieLens", lambda: with_test(movielens(), 0.2), False, 200),
        ("MovieLens with day and genres", lambda: with_test(movielens(), 0.2), True, 200),
        ("1,000,000 rows, 100 sweeps", lambda: with_test(power_law_log(1_020_000, 50_000, 10_000), 0.02), False, 100),
    ]:
        options = {"side": side, "sweeps": sweeps}
        yield Case(
            f"Ratings, {name}",
            data,
            rating_error,
            {
                "kikime": ("kikime_ratings", options),
                "myFM": ("myfm_ratings", options),
                "naive: the article's mean": ("naive_ratings", {}),
            },
        )
    million = lambda: with_test(power_law_log(1_020_000, 50_000, 10_000), 0.02)  # noqa: E731
    for name, data, time, tuned in [
        ("MovieLens last 20%", lambda: held_out_by_user(movielens()), None, (64, 15, 12)),
        ("1,000,000 simulated events", million, "time", (32, 5, 50)),
    ]:
        settings = dict(zip(["factors", "iterations", "regularization"], tuned, strict=True))
        yield Case(
            f"Ranking, {name}, fit and list",
            data,
            list_quality,
            {
                "kikime": ("kikime_lists", {"time": time}),
                "implicit ALS": ("implicit_lists", settings),
                "naive: most read": ("naive_lists", {}),
            },
        )


def rows_of(case: Case, peers_python: str) -> Iterator[str]:
    data, first = case.data(), None
    with tempfile.TemporaryDirectory() as folder:
        data.to_parquet(Path(folder, "data"))
        for name, (function, options) in case.contenders.items():
            if function.startswith("glmer") and not os.environ.get("RSCRIPT"):
                yield f"| | {name} | not run: no R | | | | |"
                continue
            python = sys.executable if function.startswith("kikime") else peers_python
            command = [python, Path(__file__).with_name("contenders.py"), function, folder, json.dumps(options)]
            done = subprocess.run(command, env=os.environ | ONE_THREAD, capture_output=True, text=True, check=False)
            if done.returncode:
                sys.exit(f"{name} failed on {case.name}:\n{done.stderr[-3000:]}")
            found = json.loads(done.stdout.splitlines()[-1])
            seconds, title = found["seconds"] / case.fits, "" if first else case.name
            first = first or seconds
            ess = f"{found['ess'] / seconds:,.0f}" if found.get("ess") else ""
            accuracy = case.accuracy(data, found["estimates"])
            cells = [
                title,
                name,
                f"{seconds:.3g}",
                f"{seconds / first:,.2f}",
                ess,
                accuracy,
                f"{found['megabytes']:,.0f}",
            ]
            yield f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    lines = [
        "| Case | Contender | CPU s | Times the first row | ESS per CPU s | Accuracy | Peak MB |",
        "|---" * 7 + "|",
    ]
    print(*lines, sep="\n")
    for chosen in (case for case in cases() if all(word in case.name for word in sys.argv[2:])):
        for line in rows_of(chosen, sys.argv[1]):
            lines.append(line)
            print(line, flush=True)
    Path("reports").mkdir(exist_ok=True)
    Path("reports/benchmarks.md").write_text("\n".join(lines) + "\n")
