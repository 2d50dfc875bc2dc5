"""How often the default ad-effect interval holds the truth, and how often each check fires.

Usage: python benchmarks/ad_effect_coverage.py designs|scenarios|checks|real|stan [series]
"""

import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from real_sales import SERIES, with_a_pretend_campaign
from sales_designs import design
from sales_scenarios import BREAKS, SCENARIOS, Scenario

from kikime import InputError, ad_effect


def trial(frame: pd.DataFrame, seed: int, placebo: bool = False) -> dict[str, Any]:
    """One fit with the frame's `attrs["options"]`. The naive estimate is the mean while on less the mean while off."""
    result = ad_effect.fit(
        frame.drop(columns="true_effect"), method="fast", seed=seed, **frame.attrs.get("options", {})
    )
    lift, truth = result.summary().loc["lift"], frame.attrs.get("lift", frame.true_effect.sum())
    checks = result.diagnostics().itertuples() if placebo else result.checks
    fired = {check.name: check.verdict != "pass" for check in checks}
    periods = result.periods().query("not closed")
    on = periods.filter(like="exposure").sum(axis=1) > 0
    naive = (periods.sales[on].mean() - periods.sales[~on].mean()) * (1 if result.series.is_rate else on.sum())
    return {
        "truth": truth,
        "estimate": lift["mean"],
        "naive": naive,
        "sd": lift.sd,
        "covered": lift.lower <= truth <= lift.upper,
        "unreliable": not result.reliable,
        "warns": any(fired.values()),
        **fired,
    }


def _scenario_trial(scenario: Scenario, placebo: bool, seed: int) -> dict[str, Any]:
    return trial(scenario(seed), seed, placebo)


def trials(
    scenario: Scenario, seeds: range, each: Callable[..., Iterable[Any]] = map, placebo: bool = False
) -> pd.DataFrame:
    """One row for each seed."""
    return pd.DataFrame(each(partial(_scenario_trial, scenario, placebo), seeds))


def design_trial(seed: int) -> dict[str, Any]:
    """One generated design, with its kinds. A refusal counts as a miss."""
    frame, kinds = design(seed)
    try:
        return trial(frame, seed) | {"seed": seed, "kinds": kinds, "refused": False}
    except InputError:
        return {"seed": seed, "kinds": kinds, "refused": True, "covered": False}


def by_kind(found: pd.DataFrame) -> pd.DataFrame:
    """An effect is clear if the truth is over three of the fit's sds from zero."""
    kinds, rows = pd.DataFrame(found.kinds.tolist()), {}
    groups = {"all": found} | {f"{name}: {kind}": part for name in kinds for kind, part in found.groupby(kinds[name])}
    for name, part in groups.items():
        clear, idle = part[part.truth.abs() > 3 * part.sd], part[part.truth == 0]
        rows[name] = {
            "series": len(part),
            "covered": part.covered.mean(),
            "false positives": 1 - idle.covered.mean(),
            "clear": len(clear),
            "median over truth": (clear.estimate / clear.truth).median(),
            "median error": (clear.estimate / clear.truth - 1).abs().median(),
            "naive error": (clear.naive / clear.truth - 1).abs().median(),
            **part[["warns", "unreliable", "refused"]].astype(float).mean(),
        }
    return pd.DataFrame(rows).T


def stan_against_fast(shape: str, carryover: bool) -> tuple[float, float]:
    """The largest gap between means, in sds, and between sds, as a share, on a campaign that lingers.

    Times are compared in logs. `borrowed` is left out: it is zero in nearly every draw, so its sd is mostly chance.
    """
    frame = ad_effect.simulate(seed=3, periods=200, start=100, effect=np.linspace(9, 4, 30), carryover=0.6 * carryover)
    fits = [
        ad_effect.fit(frame, shape=shape, carryover=carryover, method=method, draws=draws)
        for method, draws in [("stan", 6_000), ("fast", 20_000)]
    ]
    assert all(each.reliable for each in fits)
    stan, fast = (pd.DataFrame(each.samples).drop(columns="borrowed[ad]", errors="ignore") for each in fits)
    for draws in (stan, fast):
        draws.update(np.log1p(draws.filter(regex="burst_time|half_life")))
    return ((stan.mean() - fast.mean()).abs() / stan.std()).max(), (fast.std() / stan.std() - 1).abs().max()


def main(part: str, count: int, names: list[str]) -> None:
    if part == "stan":
        for case in product(["flexible", "random_walk", "constant"], [True, False]):
            print(*case, "means {:.3f} sd apart, sds {:.1%}".format(*stan_against_fast(*case)))
        return
    with ProcessPoolExecutor(2) as pool:
        if part == "designs":
            print(by_kind(pd.DataFrame(pool.map(design_trial, range(10**6, 10**6 + count)))).round(3).to_string())
            return
        real = {name: partial(with_a_pretend_campaign, name) for name in SERIES}
        scenarios = {"scenarios": SCENARIOS, "checks": {"sound": SCENARIOS["classic"]} | BREAKS, "real": real}[part]
        for position, (name, scenario) in enumerate(scenarios.items(), start=1):
            if names and not any(word in name for word in names):
                continue
            found = trials(scenario, range(1000 * position, 1000 * position + count), pool.map, part != "scenarios")
            rmse, naive = (np.sqrt(np.mean((found[each] - found.truth) ** 2)) for each in ("estimate", "naive"))
            rates = (
                found[["covered", "unreliable", "warns", *(BREAKS if part != "scenarios" else [])]]
                .astype(float)
                .fillna(0)
                .mean()
            )
            figures = (
                f"truth {found.truth.mean():.4g}  mean {found.estimate.mean():.4g}  RMSE {rmse:.3g}  naive {naive:.3g}"
            )
            print(f"{name:44} {figures} ", *(f"{rate} {share:.1%} " for rate, share in rates.items()), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 200, sys.argv[3:])
