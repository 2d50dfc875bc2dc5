"""How well a media mix recovers its channels, splits a budget and forecasts; and how regional tests do.

Usage: python benchmarks/mix_accuracy.py channels|idle|experiments|decisions|regions|plans [series]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from media_mixes import AHEAD, KINDS, Mix, mix
from scipy import optimize

from kikime import ad_effect


def fitted(case: Mix, **options: Any) -> ad_effect.AdEffect:
    return ad_effect.fit(case.past, campaigns=case.channels, controls="c_price", method="fast", **options)


def errors(case: Mix, result: ad_effect.AdEffect) -> pd.DataFrame:
    found = result.returns().assign(truth=[case.past[f"true_{name}"].sum() for name in case.channels])
    covered = found.truth.between(found.lift_lower, found.lift_upper)
    return found.assign(bias=found.lift / found.truth - 1, covered=covered)


def channels(kind: str, seed: int) -> dict[str, float]:
    """The naive estimate is a linear regression on spend, the control, a trend and two yearly harmonics."""
    case = mix(kind, seed)
    result, past = fitted(case), case.past
    found, year = errors(case, result), 2 * np.pi * np.arange(len(past)) / 52.18
    others = [past.c_price, year, year**0, *(wave(k * year) for wave in (np.sin, np.cos) for k in (1, 2))]
    slopes = np.linalg.lstsq(np.column_stack([past[case.channels], *others]), past.sales)[0][: len(found)]
    return {
        "error": found.bias.abs().mean(),
        "naive error": (slopes * found.spend / found.truth - 1).abs().mean(),
        "bias, always on": found.bias.iloc[::2].mean(),
        "bias, flights": found.bias.iloc[1::2].mean(),
        "covered": found.covered.mean(),
        "reliable": result.reliable,
        "warns": any(check.verdict == "warn" for check in result.checks),
    }


def idle(kind: str, seed: int) -> dict[str, float]:
    lower = fitted(mix(kind, seed, channels=5, idle=True)).returns().lift_lower
    return {"reaches zero, always on": lower["x4"] <= 0, "reaches zero, flights": lower["x3"] <= 0}


def experiments(kind: str, seed: int) -> dict[str, float]:
    """Eight weeks of an always-on channel, measured with an sd of 5%."""
    case = mix(kind, seed)
    weeks = case.past.iloc[80:88]
    truth, dates = weeks.true_x0.sum(), f"{weeks.date.min():%F}..{weeks.date.max() + pd.Timedelta(days=6):%F}"
    test = {
        "channel": "x0",
        "dates": dates,
        "lift": np.random.default_rng(seed).normal(1, 0.05) * truth,
        "sd": truth / 20,
    }
    without, with_it = (errors(case, fitted(case, experiments=given)).loc["x0"] for given in ([], [test]))
    return {"error without": abs(without.bias), "error with": abs(with_it.bias), "covered": with_it.covered}


def decisions(kind: str, seed: int) -> dict[str, float]:
    """Gains are per week, under the true curves, when each channel's last year is scaled."""
    case = mix(kind, seed)
    result, year = fitted(case), case.past[case.channels].tail(52)

    def added(factors: np.ndarray) -> float:
        scaled = year * factors
        return sum(case.added[name](np.tile(scaled[name], 2))[52:].mean() for name in scaled)

    whole, ones = optimize.LinearConstraint(year.mean() / year.mean().sum(), 1, 1), np.ones(year.shape[1])
    starts = [ones, *np.random.default_rng(seed).uniform(0.5, 1.5, (8, len(ones)))]
    fits = [optimize.minimize(lambda x: -added(x), x, bounds=[(0.5, 1.5)] * len(x), constraints=whole) for x in starts]
    allocation, later = result.allocate(), case.frame.tail(AHEAD)
    gain = added((allocation.summary().planned / allocation.summary().current).to_numpy()) - added(ones)
    forecast, sales = result.forecast(later.drop(columns="sales")), later.sales.to_numpy()
    return {
        "gain": gain,
        "best gain": max(-fit.fun for fit in fits if fit.success) - added(ones),
        "gain covered": allocation.gain.lower <= AHEAD * gain <= allocation.gain.upper,
        "forecast covered": np.mean((forecast.lower <= sales) & (sales <= forecast.upper)),
        "forecast error": np.mean(np.abs(forecast["mean"] / sales - 1)),
        "naive error": np.mean(np.abs(case.past.sales.tail(AHEAD).mean() / sales - 1)),
    }


def regions(_: str, seed: int) -> dict[str, float]:
    """Errors are in percentage points. The naive estimate is a difference in differences, in logs."""
    frame = ad_effect.simulate_regions(seed=seed, treated=2)
    result = ad_effect.fit(frame, region="region", treated=["Region 1", "Region 2"], method="fast")
    lift, truth = result.summary().loc["lift"], frame.true_effect.sum()
    groups = [frame.region.isin(["Region 1", "Region 2"]), frame.date.isin(frame.date[frame.ad > 0])]
    naive = np.expm1(np.log(frame.groupby(groups).sales.mean()) @ [1, -1, -1, 1])
    return {
        "error": 8 * abs(lift["mean"] / truth - 1),
        "naive error": abs(100 * naive - 8),
        "covered": lift.lower <= truth <= lift.upper,
        "detected": lift.lower > 0,
    }


def plans(_: str, seed: int, length: int = 14) -> dict[str, float]:
    """Plan on the earlier days, add the lift that is called detectable to the later ones, and fit."""
    frame = ad_effect.simulate_regions(seed=seed, days=120)
    later, found = frame.date > frame.date.max() - pd.Timedelta(days=length), {}
    for name, treated in {"given regions": ["Region 1", "Region 2"], "advised regions": None}.items():
        plan = ad_effect.plan_test(frame[~later], region="region", treated=treated, lengths=length)
        on = later & frame.region.isin(plan.treated)
        tested = frame.assign(ad=on, sales=frame.sales + on * plan.summary().detectable[0] / on.sum())
        lift = ad_effect.fit(tested, region="region", treated=plan.treated, method="fast").summary().loc["lift"]
        found |= {f"detected, {name}": lift.lower > 0, f"per cent, {name}": plan.summary().percent[0]}
    return found


if __name__ == "__main__":
    part, series = globals()[sys.argv[1]], int(sys.argv[2]) if len(sys.argv) > 2 else 20
    cases = list(product(["all"] if part in (regions, plans) else KINDS, range(1000, 1000 + series)))
    with ProcessPoolExecutor(2) as pool:
        table = pd.DataFrame(pool.map(part, *zip(*cases, strict=True)), index=[kind for kind, _ in cases], dtype=float)
    means = table.groupby(level=0, sort=False).mean()
    means.loc["all"] = table.mean()
    print(means.round(3).to_string())
