"""What kikime and its peers are compared on, and the settings among which each peer's best are sought."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from contenders.live import first_reads
from contenders.sessions import DRIVERS
from media_mixes import KINDS, mix
from recommender_scenarios import last_fifth, movielens, ndcg, power_law_log
from sales_designs import long_series

from kikime import ad_effect, bounce_rate, ga4, recommender
from kikime.bounce_rate.simulate import COEFFICIENTS

REAL = Path(os.environ.get("REAL_DATA", "no folder"))


class Contender(NamedTuple):
    """A function of `contenders` with its fixed `options`, and the values to `search` for its others."""

    function: str
    options: Mapping[str, Any] = {}
    search: Mapping[str, Sequence[Any]] = {}


@dataclass(frozen=True)
class Case:
    """`data` takes a folder for any files, and 0 for the data to report on or 1 for other data to search on.

    `accuracy` gives a loss and its wording. A peer's settings are those of the case `tuned_on`, or else its own.
    """

    name: str
    data: Callable[[Path, int], pd.DataFrame]
    accuracy: Callable[[pd.DataFrame, Any], tuple[float, str]]
    contenders: dict[str, Contender]
    tuned_on: str = ""


def _stacked(frames: Iterator[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat((frame.assign(series=at) for at, frame in enumerate(frames)), ignore_index=True)


def _lift_error(data: pd.DataFrame, lifts: list[float]) -> tuple[float, str]:
    error = np.sqrt(np.mean((data.groupby("series").true_effect.sum() - lifts) ** 2))
    return error, f"lift RMSE {error:.0f}"


def _campaigns() -> Iterator[Case]:
    ours = {"kikime": Contender("sales.kikime_lift")}
    search = {"mle_regression": [False, True], "method": ["lbfgs", "nm", "powell"]}
    statsmodels = {"statsmodels, constant effect": Contender("sales.statsmodels_lift", search=search)}
    naive = {"naive: the days before": Contender("sales.naive_lift")}
    yield Case(
        "Ad effect, 6 classic examples",
        lambda _, other: _stacked(ad_effect.simulate(seed=10 + 100 * other + seed) for seed in range(6 + 30 * other)),
        _lift_error,
        ours | {"kikime, Stan": Contender("sales.kikime_lift", {"method": "stan"})} | statsmodels | naive,
    )
    search = {"niter": [300, 1000], "prior_level_sd": [0.01, 0.03, 0.1, 0.3]}
    impact = {"bsts-causalimpact": Contender("sales.causalimpact_lift", search=search)}
    name = "Ad effect, 12 series of 3,650 days, 5 controls, campaign"
    for where, start in [("early", 100), ("midway", 1800), ("recent", 3500)]:
        yield Case(
            f"{name} {where}",
            lambda _, other, start=start: _stacked(long_series(100 * other + seed, start) for seed in range(12)),
            _lift_error,
            ours | statsmodels | (impact if where == "recent" else {}) | naive,
            tuned_on=f"{name} recent",
        )


def _channel_error(data: pd.DataFrame, found: list[list[float]]) -> tuple[float, str]:
    truth, (mean, lower, upper) = (
        data.filter(like="true_x").groupby(data.series).sum().to_numpy().ravel(),
        np.array(found),
    )
    error = np.abs(mean / truth - 1).mean()
    return error, f"totals off by {error:.1%}, {np.mean((lower <= truth) & (truth <= upper)):.0%} covered"


def _mixes() -> Iterator[Case]:
    curves = ["LogisticSaturation", "MichaelisMentenSaturation", "HillSaturation"]
    contenders = {
        "kikime": Contender("sales.kikime_mix"),
        "kikime, constant effects": Contender("sales.kikime_mix", {"shape": "constant"}),
        "PyMC-Marketing": Contender("sales.pymc_marketing_mix", search={"curve": curves, "target_accept": [0.8, 0.9]}),
        "naive: linear regression": Contender("sales.naive_mix"),
    }
    for channels, seeds in [(4, range(2000, 2003)), (8, [2003])]:
        yield Case(
            f"Media mix, {len(KINDS) * len(seeds)} series of 156 weeks, {channels} channels",
            lambda _, other, channels=channels, seeds=seeds: _stacked(
                mix(kind, seed, channels=channels).past for kind in KINDS for seed in ([3000] if other else seeds)
            ),
            _channel_error,
            contenders,
            tuned_on="Media mix, 15 series of 156 weeks, 4 channels",
        )


def _regional_error(data: pd.DataFrame, found: list[list[float]]) -> tuple[float, str]:
    truth, sales = data[data.ad > 0].groupby("series")[["true_effect", "sales"]].sum().to_numpy().T
    mean, *ends = np.transpose(found)
    error = 100 * np.sqrt(np.mean(((mean - truth) / (sales - truth)) ** 2))
    text = (
        f", {np.mean((ends[0] <= truth) & (truth <= ends[1])):.0%} covered, {np.mean(ends[0] > 0):.0%} detected"
        if ends
        else ""
    )
    return error, f"RMSE {error:.1f} points{text}"


def _simulated_tests(_: Path, other: int) -> pd.DataFrame:
    tests = _stacked(ad_effect.simulate_regions(seed=500 + 100 * other + seed, treated=2) for seed in range(40))
    return tests.assign(treated=tests.region.isin(["Region 1", "Region 2"]))


def _cities(_: Path, other: int) -> pd.DataFrame:
    """Each city in turn gets 10% in the last 15 days of a stretch in which nothing ran."""
    rows = pd.read_csv(REAL / "geolift_test.csv", parse_dates=["date"]).rename(columns={"location": "region"})
    rows = rows[rows.date <= (end := pd.Timestamp("2021-03-31") - other * pd.Timedelta("15D"))]
    tests = _stacked(rows.assign(treated=rows.region == city) for city in rows.region.unique())
    on = tests.treated & (tests.date > end - pd.Timedelta("15D"))
    return tests.assign(ad=on.astype(int), true_effect=0.1 * on * tests.Y, sales=tests.Y * (1 + 0.1 * on)).drop(
        columns="Y"
    )


def _regions() -> Iterator[Case]:
    search = {"niter": [300, 1000], "prior_level_sd": [0.003, 0.01, 0.1], "expected_model_size": [2, 8, 15]}
    search |= {"prior_type": ["spike_slab", "horseshoe"]}
    contenders = {
        "kikime": Contender("sales.kikime_regions"),
        "bsts-causalimpact": Contender("sales.causalimpact_regions", search=search),
        "synthetic control": Contender("sales.synthetic_control", search={"centred": [False, True]}),
        "naive: the same share": Contender("sales.naive_regions"),
    }
    yield Case("Regional test, 40 series of 16 regions", _simulated_tests, _regional_error, contenders)
    if (REAL / "geolift_test.csv").exists():
        yield Case("Regional test, each of GeoLift's 40 cities", _cities, _regional_error, contenders)


def _coefficient_error(_: pd.DataFrame, found: list[float]) -> tuple[float, str]:
    error = np.sqrt(np.mean((pd.Series(COEFFICIENTS)[DRIVERS] - found) ** 2))
    return error, f"coefficient RMSE {error:.4f}"


def _events(folder: Path, _: int) -> pd.DataFrame:
    return ga4.simulate(folder / "events", sessions=385_000, days=90, pages=2000).sessions


def _bounces() -> Iterator[Case]:
    quick = {
        "glmer, nAGQ=0": Contender("sessions.glmer_bounce", {"points": 0}),
        "naive: no groups": Contender("sessions.naive_bounce"),
    }
    slow = {
        "kikime, Stan": Contender("sessions.kikime_bounce", {"method": "stan"}),
        "bambi, nutpie": Contender("sessions.bambi_bounce", search={"noncentered": [True, False]}),
        "expert PyMC, nutpie": Contender("sessions.pymc_bounce"),
        "glmer": Contender("sessions.glmer_bounce", {"points": 1}),
    }
    for sessions, pages, referrers, rivals in [(25_000, 300, 30, slow | quick), (1_000_000, 3_000, 100, quick)]:
        size = {"sessions": sessions, "pages": pages, "referrers": referrers}
        yield Case(
            f"Bounce rate, {sessions:,} sessions",
            lambda _, other, size=size: bounce_rate.simulate(seed=1 + other, **size),
            _coefficient_error,
            {"kikime": Contender("sessions.kikime_bounce", {"method": "auto"})} | rivals,
        )
    yield Case(
        "Raw events, 2,200,000 counted into sessions",
        _events,
        lambda truth, found: (abs(found - len(truth)), f"{found:,} sessions of {len(truth):,}"),
        {
            "kikime": Contender("sessions.kikime_events"),
            "naive: flattened in pandas": Contender("sessions.pandas_events"),
        },
    )


def _rating_error(data: pd.DataFrame, predicted: list[float]) -> tuple[float, str]:
    error = np.sqrt(np.mean((data.rating[data.test] - predicted) ** 2))
    return error, f"RMSE {error:.4f}"


def _at_random(rows: pd.DataFrame, share: float, other: int) -> pd.DataFrame:
    """To search on, the training rows are split again."""
    rows = rows.assign(test=np.random.default_rng(100).random(len(rows)) < share)
    return _at_random(rows[~rows.test], share, 0) if other else rows


def _ratings() -> Iterator[Case]:
    for name, data, side, sweeps in [
        ("MovieLens", lambda _, other: _at_random(movielens(), 0.2, other), False, 200),
        ("MovieLens with day and genres", lambda _, other: _at_random(movielens(), 0.2, other), True, 200),
        (
            "1,000,000 rows, 100 sweeps",
            lambda _, other: _at_random(power_law_log(1_020_000, 50_000, 10_000), 0.02, other),
            False,
            100,
        ),
    ]:
        options = {"side": side, "sweeps": sweeps}
        contenders = {
            "kikime": Contender("articles.kikime_ratings", options),
            "myFM": Contender("articles.myfm_ratings", options, {"relations": [False, True]}),
            "naive: the article's mean": Contender("articles.naive_ratings"),
        }
        yield Case(f"Ratings, {name}", data, _rating_error, contenders)


def _list_quality(data: pd.DataFrame, lists: list[list[int]]) -> tuple[float, str]:
    found = ndcg(pd.DataFrame(lists, columns=["user", "item", "rank"]), data[data.test])
    return -found, f"NDCG@10 {found:.3f}"


def _last_films(_: Path, other: int) -> pd.DataFrame:
    train, test = last_fifth(last_fifth(movielens())[0] if other else movielens())
    return pd.concat([train.assign(test=False), test.assign(test=True)])


def _tastes(_: Path, other: int) -> pd.DataFrame:
    return _at_random(power_law_log(1_020_000, 50_000, 10_000, seed=other, shared=0.1), 0.02, 0)


def _lists() -> Iterator[Case]:
    search = {"factors": [24, 64], "iterations": [3, 6, 15], "regularization": [5, 12, 30], "alpha": [1, 3]}
    rivals = {
        "implicit ALS": Contender("articles.implicit_lists", search=search),
        "naive: most read": Contender("articles.naive_lists"),
    }
    timeless = Contender("articles.kikime_lists", {"time": None})
    yield Case(
        "Ranking, MovieLens' last fifth, fit and list", _last_films, _list_quality, {"kikime": timeless} | rivals
    )
    ours = {"kikime": Contender("articles.kikime_lists", {"time": "time"}), "kikime, without times": timeless}
    yield Case("Ranking, 1,000,000 views led by taste, fit and list", _tastes, _list_quality, ours | rivals)


def _live_quality(reads: pd.DataFrame, gains: list[float]) -> tuple[float, str]:
    in_visit = reads.in_visit[reads.refresh.notna()].to_numpy()
    return -np.mean(gains), f"NDCG@10 {np.mean(gains):.3f}; in a visit {np.mean(gains, where=in_visit):.3f}"


def _replayed(log: str, start: str, span: str, refresh: str, sampled: int, _: Path, other: int) -> pd.DataFrame:
    """To search on, the stretch before is replayed."""
    views = pd.read_csv(REAL / log) if log else recommender.simulate().drop(columns="true_affinity")
    if log:
        views["time"] = pd.to_datetime(views.time, unit="ms" if views.time.median() > 1e11 else "s")
    first = pd.Timestamp(start) - other * pd.Timedelta(span)
    return first_reads(views, pd.date_range(first, first + pd.Timedelta(span), freq=refresh), sampled)


def _live() -> Iterator[Case]:
    half_lives = ["2min", "10min", "1h", "6h", "1D", "3D"]
    for name, log, stretch, refit in [
        ("a simulated blog", "", ("2026-04-10", "20D", "6h", 100), "5D"),
        ("Globo", "globo_clicks.csv.gz", ("2017-10-02 14:36", "12h", "10min", 70), "1D"),
        ("Deskdrop", "deskdrop_views.csv.gz", ("2016-08-31", "50D", "1h", 10_000), "1D"),
    ]:
        contenders = {
            "kikime": Contender("live.kikime_live", {"refit": refit}),
            "read next": Contender(
                "live.counts", search={"trend": half_lives, "read_next": ["20min", "1h", "6h", "3D"]}
            ),
            "naive: trending": Contender("live.counts", search={"trend": half_lives}),
        }
        if not log or (REAL / log).exists():
            yield Case(f"Live replay, {name}", partial(_replayed, log, *stretch), _live_quality, contenders)


def cases() -> list[Case]:
    return [case for group in (_campaigns, _mixes, _regions, _bounces, _ratings, _lists, _live) for case in group()]
