"""What drives the bounce rate, and counting sessions from raw events."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from contenders import Job, cpu

DRIVERS = ["bookmarks", "lines", "holiday", "desktop", "daytime", "returning"]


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


def bambi_bounce(folder: Path, noncentered: bool) -> Job:
    import bambi

    formula = f"p(bounces, sessions) ~ {' + '.join(DRIVERS)} + (1|page) + (1|referrer)"
    model = bambi.Model(formula, _cells(folder), family="binomial", noncentered=noncentered)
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
        command = [os.environ["RSCRIPT"], Path(__file__).parents[1] / "glmer.R", folder / "cells.csv", str(points)]
        seconds, *estimates = map(float, subprocess.check_output(command, text=True).split())
        return {"estimates": estimates, "seconds": seconds}

    return job


def naive_bounce(folder: Path) -> Job:
    """A logistic regression with no groups."""
    import statsmodels.api as sm

    cells = _cells(folder)
    counts = np.column_stack([cells.bounces, cells.sessions - cells.bounces])
    model = sm.GLM(counts, sm.add_constant(cells[DRIVERS].astype(float)), sm.families.Binomial())
    return lambda: {"estimates": model.fit().params[DRIVERS].tolist()}


def _in_pandas(files: list[Path]) -> pd.Series:
    """The usual way: turn each event's parameters into a dictionary, and group by session."""
    events = pd.concat(
        pd.read_parquet(file, columns=["user_pseudo_id", "event_timestamp", "event_params"]) for file in files
    )
    wanted = {"ga_session_id", "session_engaged", "page_location"}
    parameters = pd.DataFrame(
        {
            each["key"]: each["value"]["string_value"] or each["value"]["int_value"]
            for each in row
            if each["key"] in wanted
        }
        for row in events.pop("event_params")
    )
    events = pd.concat([events.reset_index(drop=True), parameters], axis=1).sort_values("event_timestamp")
    events["engaged"] = pd.to_numeric(events.session_engaged)
    sessions = events.groupby(["user_pseudo_id", "ga_session_id"]).agg(
        page=("page_location", "first"), engaged=("engaged", "max")
    )
    return sessions.groupby("page").size()


def pandas_events(folder: Path) -> Job:
    return lambda: {"estimates": int(_in_pandas(sorted(folder.glob("events/events_2*"))).sum())}


def kikime_events(folder: Path) -> Job:
    from kikime import ga4

    daily = sorted(folder.glob("events/events_2*"))
    ga4.sessions(daily[0])
    return lambda: {"estimates": int(ga4.sessions(daily).sessions.sum())}
