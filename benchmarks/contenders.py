"""Each contender's run on one prepared input. Peers run in their own environment, so imports are local.

Usage: python contenders.py FUNCTION FOLDER JSON_OPTIONS. Prints one line of JSON.
A function reads its input, warms up any compiler, and returns a job. The job is timed, and returns its estimates.
"""

import json
import os
import resource
import subprocess
import sys
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

type Job = Callable[[], dict[str, Any]]

CONTROLS = list("abcde")
DRIVERS = ["bookmarks", "lines", "holiday", "desktop", "daytime", "returning"]


def cpu() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def _series(folder: Path) -> list[pd.DataFrame]:
    return [frame.reset_index(drop=True) for _, frame in pd.read_parquet(folder / "data").groupby("series")]


def kikime_lift(folder: Path, **options: Any) -> Job:
    from kikime import ad_effect

    series = _series(folder)
    options["controls"] = [name for name in CONTROLS if name in series[0]]
    ad_effect.fit(series[0], draws=400, **options)

    def job() -> dict[str, Any]:
        fits = [ad_effect.fit(frame, **options) for frame in series]
        assert all(fit.reliable for fit in fits)
        ess = [next(check.value for check in fit.checks if check.name == "ESS") for fit in fits]
        return {"estimates": [fit.summary().loc["lift", "mean"] for fit in fits], "ess": np.mean(ess)}

    return job


def statsmodels_lift(folder: Path) -> Job:
    from statsmodels.tsa.api import UnobservedComponents

    def lift(frame: pd.DataFrame) -> float:
        # Its quickest setting: regressors and weekdays as states, and no covariance of the variances.
        exog = frame.filter(["ad", *CONTROLS])
        if "a" in frame:
            exog = exog.join(pd.get_dummies(frame.date.dt.day_name(), drop_first=True, dtype=float))
        model = UnobservedComponents(frame.sales, "llevel", exog=exog, mle_regression=False)
        return (
            model.filter(model.fit(disp=0, return_params=True), cov_type="none").filtered_state[1, -1] * frame.ad.sum()
        )

    series = _series(folder)
    return lambda: {"estimates": [lift(frame) for frame in series]}


def causalimpact_lift(folder: Path) -> Job:
    from causal_impact import CausalImpact

    def lift(frame: pd.DataFrame) -> float:
        on, table = frame.date[frame.ad > 0], frame.set_index("date")[["sales", *CONTROLS]]
        before = [frame.date[0], frame.date[on.index[0] - 1]]
        fit = CausalImpact(table, before, [on.min(), on.max()], model_args={"nseasons": 7})
        return fit.summary_stats["cumulative_effect_total"]

    series = _series(folder)
    return lambda: {"estimates": [lift(frame) for frame in series]}


def _mix_columns(frame: pd.DataFrame) -> tuple[list[str], list[str]]:
    return [name for name in frame if name[0] == "x"], [name for name in frame if name[0] == "c"]


def _totals(draws: list[np.ndarray]) -> dict[str, Any]:
    """Each series' draws of its channels' totals are shaped (channel, chain, draw)."""
    from arviz_stats.base import array_stats

    stopped, ends = cpu(), [np.quantile(each, [0.025, 0.975], axis=(1, 2)) for each in draws]
    estimates = np.hstack([np.vstack([each.mean(axis=(1, 2)), own]) for each, own in zip(draws, ends, strict=True)])
    ess = np.mean([array_stats.ess(each, method="bulk").min() for each in draws])
    return {"stopped": stopped, "estimates": estimates.tolist(), "ess": ess}


def kikime_mix(folder: Path, **options: Any) -> Job:
    from kikime import ad_effect

    def totals(frame: pd.DataFrame) -> np.ndarray:
        channels, controls = _mix_columns(frame)
        fit = ad_effect.fit(frame, campaigns=channels, controls=controls, method="fast", **options)
        return np.array([fit.samples[f"lift[{name}]"].reshape(4, -1) for name in channels])

    series = _series(folder)
    totals(series[0])
    return lambda: _totals([totals(frame) for frame in series])


def pymc_marketing_mix(folder: Path, curve: str) -> Job:
    """Default priors, eight weeks of adstock, two yearly harmonics and a trend. Compiling is not timed."""
    import nutpie
    from pymc_marketing import mmm

    def compiled(frame: pd.DataFrame) -> tuple[Any, float]:
        channels, controls = _mix_columns(frame)
        frame = frame.assign(trend=np.linspace(-1, 1, len(frame)))
        frame[controls] = (frame[controls] - frame[controls].mean()) / frame[controls].std()
        model = mmm.MMM(
            date_column="date",
            target_column="sales",
            channel_columns=channels,
            control_columns=[*controls, "trend"],
            adstock=mmm.GeometricAdstock(l_max=8),
            saturation=getattr(mmm, curve)(),
            yearly_seasonality=2,
        )
        model.build_model(frame[["date", *channels, *controls, "trend"]], frame.sales)
        return nutpie.compile_pymc_model(model.model, var_names=["channel_contribution"]), frame.sales.abs().max()

    def totals(model: Any, scale: float) -> np.ndarray:
        trace = nutpie.sample(
            model, chains=4, cores=1, draws=500, tune=500, target_accept=0.9, seed=0, progress_bar=False
        )
        return scale * trace.posterior["channel_contribution"].sum("date").transpose("channel", "chain", "draw").values

    models = [compiled(frame) for frame in _series(folder)]
    return lambda: _totals([totals(*model) for model in models])


def kikime_bounce(folder: Path, method: str) -> Job:
    from kikime import bounce_rate

    sessions = pd.read_parquet(folder / "data")
    bounce_rate.fit(sessions.head(2000), method=method, draws=400)

    def job() -> dict[str, Any]:
        fit = bounce_rate.fit(sessions, groups=["page", "referrer"], method=method)
        assert fit.reliable
        ess = fit.diagnostics().set_index("name").value.get("ESS")
        return {"estimates": fit.summary()["mean"][DRIVERS].tolist(), "ess": ess}

    return job


def _cells(folder: Path) -> pd.DataFrame:
    sessions = pd.read_parquet(folder / "data")
    return sessions.groupby(["page", "referrer", *DRIVERS]).bounced.agg(sessions="size", bounces="sum").reset_index()


def _nutpie(model: Any, coefficients: Callable[[Any], list[float]], scales: list[str]) -> Job:
    import arviz as az
    import nutpie

    compiled = nutpie.compile_pymc_model(model)

    def job() -> dict[str, Any]:
        posterior = nutpie.sample(compiled, chains=4, cores=1, seed=0, progress_bar=False).posterior
        seconds = cpu()
        ess = min(float(az.ess(posterior, var_names=[name])[name].min()) for name in scales)
        return {"estimates": coefficients(posterior), "ess": ess, "stopped": seconds}

    return job


def bambi_bounce(folder: Path) -> Job:
    import bambi

    formula = f"p(bounces, sessions) ~ {' + '.join(DRIVERS)} + (1|page) + (1|referrer)"
    model = bambi.Model(formula, _cells(folder), family="binomial")
    model.build()
    judged = ["Intercept", *DRIVERS, "1|page_sigma", "1|referrer_sigma"]
    return _nutpie(model.backend.model, lambda posterior: [float(posterior[name].mean()) for name in DRIVERS], judged)


def pymc_bounce(folder: Path) -> Job:
    """Centred as an expert would: pages around the intercept and their covariates, and referrers summing to zero."""
    import pymc as pm

    cells = _cells(folder)
    page, referrer = (pd.factorize(cells[name], sort=True)[0] for name in ("page", "referrer"))
    of_page, of_session = cells.groupby("page")[DRIVERS[:2]].first().to_numpy(), cells[DRIVERS[2:]].to_numpy(float)
    with pm.Model() as model:
        intercept, slopes, sds = pm.Normal("a", 0, 5), pm.Normal("b", 0, 2.5, shape=6), pm.HalfNormal("s", 1.5, shape=2)
        pages = pm.Normal("page", intercept + of_page @ slopes[:2], sds[0])
        referrers = pm.ZeroSumNormal("referrer", sds[1], shape=cells.referrer.nunique())
        logit = pages[page] + referrers[referrer] + (of_session - of_session.mean(axis=0)) @ slopes[2:]
        pm.Binomial("y", n=cells.sessions.to_numpy(), logit_p=logit, observed=cells.bounces.to_numpy())
    return _nutpie(model, lambda posterior: posterior["b"].mean(["chain", "draw"]).values.tolist(), ["a", "b", "s"])


def glmer_bounce(folder: Path, points: int) -> Job:
    _cells(folder).to_csv(folder / "cells.csv", index=False)

    def job() -> dict[str, Any]:
        command = [os.environ["RSCRIPT"], Path(__file__).with_name("glmer.R"), folder / "cells.csv", str(points)]
        seconds, *estimates = map(float, subprocess.check_output(command, text=True).split())
        return {"estimates": estimates, "seconds": seconds}

    return job


def kikime_ratings(folder: Path, side: bool, sweeps: int) -> Job:
    from kikime import recommender

    rows = pd.read_parquet(folder / "data")
    train, test = rows[~rows.test], rows[rows.test]
    options = {"rating": "rating", **({"time": "time", "context": "genres"} if side else {})}
    recommender.fit_ratings(train.head(500), sweeps=4, **options).predict(train.head(5))

    def job() -> dict[str, Any]:
        model = recommender.fit_ratings(train, sweeps=sweeps, **options)
        assert model.notes[-1].endswith(f"from {sweeps} sweeps.")
        return {"stopped": cpu(), "estimates": model.predict(test).tolist()}

    return job


def myfm_ratings(folder: Path, side: bool, sweeps: int) -> Job:
    import myfm
    from scipy import sparse

    rows = pd.read_parquet(folder / "data")
    columns = [rows.user, rows.item, *([rows.time // 86_400] if side else [])]
    blocks = [sparse.csr_matrix((np.ones(len(rows)), (np.arange(len(rows)), pd.factorize(c)[0]))) for c in columns]
    if side:
        genres = rows.genres.str.get_dummies("|").to_numpy()
        blocks.append(sparse.csr_matrix(genres / genres.sum(axis=1, keepdims=True)))
    design, test = sparse.hstack(blocks).tocsr(), rows.test.to_numpy()
    train, target, groups = design[~test], rows.rating[~test].to_numpy(), [block.shape[1] for block in blocks]

    def job() -> dict[str, Any]:
        model = myfm.MyFMRegressor(rank=10).fit(train, target, n_iter=sweeps, group_shapes=groups)
        return {"stopped": cpu(), "estimates": model.predict(design[test]).tolist()}

    return job


def kikime_lists(folder: Path, time: str | None) -> Job:
    from kikime import recommender

    rows = pd.read_parquet(folder / "data")
    train = rows[~rows.test]
    recommender.fit(train.head(500), time=time).recommend()

    def job() -> dict[str, Any]:
        lists = recommender.fit(train, time=time).recommend()
        return {"stopped": cpu(), "estimates": lists[["user", "item", "rank"]].to_numpy().tolist()}

    return job


def implicit_lists(folder: Path, **tuned: float) -> Job:
    from implicit.cpu.als import AlternatingLeastSquares
    from scipy import sparse

    pairs = pd.read_parquet(folder / "data").query("not test").drop_duplicates(["user", "item"])
    (user, users), (item, items) = pd.factorize(pairs.user), pd.factorize(pairs.item)
    reads = sparse.csr_matrix((np.ones(len(pairs), np.float32), (user, item)))
    model = AlternatingLeastSquares(**tuned, num_threads=1, random_state=0)

    def job() -> dict[str, Any]:
        model.fit(reads, show_progress=False)
        best, stopped = model.recommend(np.arange(len(users)), reads, N=10)[0], cpu()
        lists = [np.repeat(users, 10), items[best.ravel()], np.tile(np.arange(1, 11), len(users))]
        return {"stopped": stopped, "estimates": np.column_stack(lists).tolist()}

    return job


def naive_lift(folder: Path) -> Job:
    """The campaign's days against as many days before."""

    def lift(frame: pd.DataFrame) -> float:
        on = np.flatnonzero(frame.ad)
        return frame.sales[on].sum() - frame.sales[on - len(on)].sum()

    series = _series(folder)
    return lambda: {"estimates": [lift(frame) for frame in series]}


def naive_bounce(folder: Path) -> Job:
    """A logistic regression with no groups."""
    import statsmodels.api as sm

    cells = _cells(folder)
    counts = np.column_stack([cells.bounces, cells.sessions - cells.bounces])
    model = sm.GLM(counts, sm.add_constant(cells[DRIVERS].astype(float)), sm.families.Binomial())
    return lambda: {"estimates": model.fit().params[DRIVERS].tolist()}


def naive_ratings(folder: Path) -> Job:
    """Each article's mean rating."""
    rows = pd.read_parquet(folder / "data")
    train, test = rows[~rows.test], rows[rows.test]
    return lambda: {
        "estimates": test.item.map(train.groupby("item").rating.mean()).fillna(train.rating.mean()).tolist()
    }


def naive_lists(folder: Path) -> Job:
    """The most read articles that a reader has not read."""
    train = pd.read_parquet(folder / "data").query("not test")

    def job() -> dict[str, Any]:
        popular, lists = train.item.value_counts().index.tolist(), []
        for user, read in train.groupby("user").item.agg(set).items():
            unread = islice((item for item in popular if item not in read), 10)
            lists += [[user, item, rank] for rank, item in enumerate(unread, start=1)]
        return {"estimates": lists}

    return job


def _peak_megabytes() -> float:
    """This process's own peak (which, unlike `ru_maxrss`, leaves out its parent's), or a child's if that is higher."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return max(int(status["VmHWM"].split()[0]), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) / 1024


if __name__ == "__main__":
    timed = globals()[sys.argv[1]](Path(sys.argv[2]), **json.loads(sys.argv[3]))
    started = cpu()
    found = timed()
    found = {"seconds": found.pop("stopped", cpu()) - started, "megabytes": _peak_megabytes()} | found
    print(json.dumps(found))
