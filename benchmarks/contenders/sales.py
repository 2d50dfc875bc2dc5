"""What a campaign, each channel, or a regional test added."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from contenders import Job, cpu

CONTROLS = list("abcde")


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


def statsmodels_lift(folder: Path, mle_regression: bool, method: str) -> Job:
    from statsmodels.tsa.api import UnobservedComponents

    def lift(frame: pd.DataFrame) -> float:
        exog = frame.filter(["ad", *CONTROLS])
        if "a" in frame:
            exog = exog.join(pd.get_dummies(frame.date.dt.day_name(), drop_first=True, dtype=float))
        model = UnobservedComponents(frame.sales, "llevel", exog=exog, mle_regression=mle_regression)
        found = model.fit(disp=0, method=method, maxiter=1000, return_params=True)  # With no covariance, which is dear.
        effect = np.asarray(found)[2] if mle_regression else model.filter(found, cov_type="none").filtered_state[1, -1]
        return effect * frame.ad.sum()

    series = _series(folder)
    return lambda: {"estimates": [lift(frame) for frame in series]}


def _briefly_warmed(settings: dict[str, Any]) -> dict[str, Any]:
    return settings | {"nwarmup": settings["niter"] // 5}


def causalimpact_lift(folder: Path, **settings: float) -> Job:
    from causal_impact import CausalImpact

    def lift(frame: pd.DataFrame) -> float:
        on, table = frame.date[frame.ad > 0], frame.set_index("date")[["sales", *CONTROLS]]
        before = [frame.date[0], frame.date[on.index[0] - 1]]
        fit = CausalImpact(table, before, [on.min(), on.max()], model_args=_briefly_warmed(settings) | {"nseasons": 7})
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


def pymc_marketing_mix(folder: Path, curve: str, target_accept: float) -> Job:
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
            model, chains=4, cores=1, draws=500, tune=500, target_accept=target_accept, seed=0, progress_bar=False
        )
        return scale * trace.posterior["channel_contribution"].sum("date").transpose("channel", "chain", "draw").values

    models = [compiled(frame) for frame in _series(folder)]
    return lambda: _totals([totals(*model) for model in models])


def naive_lift(folder: Path) -> Job:
    """The campaign's days against as many days before."""

    def lift(frame: pd.DataFrame) -> float:
        on = np.flatnonzero(frame.ad)
        return frame.sales[on].sum() - frame.sales[on - len(on)].sum()

    series = _series(folder)
    return lambda: {"estimates": [lift(frame) for frame in series]}


def naive_mix(folder: Path) -> Job:
    """A linear regression on spend, the controls, a trend and two yearly harmonics."""
    import statsmodels.api as sm

    def totals(frame: pd.DataFrame) -> np.ndarray:
        (channels, controls), year = _mix_columns(frame), 2 * np.pi * np.arange(len(frame)) / 52.18
        others = [year, year**0, *(wave(k * year) for wave in (np.sin, np.cos) for k in (1, 2))]
        fit = sm.OLS(frame.sales.to_numpy(), np.column_stack([frame[channels + controls], *others])).fit()
        return np.vstack([fit.params, fit.conf_int().T])[:, : len(channels)] * frame[channels].sum().to_numpy()

    series = _series(folder)
    return lambda: {"estimates": np.hstack([totals(frame) for frame in series]).tolist()}


def _regional(folder: Path, estimate: Callable[[pd.Series, pd.DataFrame, np.ndarray], list[float]]) -> Job:
    """`estimate` takes the treated regions' sales, the others' and the test's days; it gives a lift and any ends."""
    tests = [
        (
            rows[rows.treated].groupby("date").sales.sum(),
            rows[~rows.treated].pivot_table("sales", "date", "region"),
            rows.groupby("date").ad.any().to_numpy(),
        )
        for rows in _series(folder)
    ]
    return lambda: {"estimates": [estimate(*test) for test in tests]}


def kikime_regions(folder: Path) -> Job:
    from kikime import ad_effect

    def lift(rows: pd.DataFrame) -> list[float]:
        fit = ad_effect.fit(rows, region="region", treated=rows.region[rows.treated].unique().tolist())
        return fit.summary().loc["lift", ["mean", "lower", "upper"]].tolist()

    series = _series(folder)
    lift(series[0])
    return lambda: {"estimates": [lift(rows) for rows in series]}


def causalimpact_regions(folder: Path, **settings: float) -> Job:
    from causal_impact import CausalImpact

    def lift(own: pd.Series, others: pd.DataFrame, on: np.ndarray) -> list[float]:
        periods = (own.index[part][[0, -1]].tolist() for part in (~on, on))
        found = CausalImpact(own.to_frame().join(others), *periods, model_args=_briefly_warmed(settings)).inferences
        return found[["cumulative_effect", "cumulative_effect_lower", "cumulative_effect_upper"]].iloc[-1].tolist()

    return _regional(folder, lift)


def synthetic_control(folder: Path, centred: bool) -> Job:
    """By non-negative least squares."""
    from scipy import optimize

    def lift(own: pd.Series, others: pd.DataFrame, on: np.ndarray) -> list[float]:
        own, others = (each - centred * each[~on].mean() for each in (own, others))
        return [(own[on] - others[on] @ optimize.nnls(others[~on], own[~on])[0]).sum()]

    return _regional(folder, lift)


def naive_regions(folder: Path) -> Job:
    """The treated regions would have kept their share of sales."""
    return _regional(
        folder,
        lambda own, others, on: [own[on].sum() - others[on].sum().sum() * own[~on].sum() / others[~on].sum().sum()],
    )
