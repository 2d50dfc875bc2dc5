"""How often the default ad-effect interval holds the truth, and how often each check fires.

Usage: python benchmarks/ad_effect_coverage.py [effects|processes|checks] [seeds]
"""

import sys
from functools import partial

import pandas as pd
from sales_scenarios import BREAKS, EFFECTS, OTHER_PROCESSES, Scenario, from_the_model

from kikime import ad_effect


def trials(scenario: Scenario, seeds: range) -> pd.DataFrame:
    """One row for each seed: the error, whether the interval held the truth, and which checks fired."""
    rows = []
    for seed in seeds:
        frame = scenario(seed)
        result = ad_effect.fit(frame, method="fast", seed=seed)
        lift, truth = result.summary().loc["lift"], frame.true_effect.sum()
        fired = {check.name: check.verdict != "pass" for check in result.checks}
        rows.append(
            {"error": lift["mean"] - truth, "covered": lift.lower <= truth <= lift.upper, "sd": lift.sd}
            | {"unreliable": not result.reliable, "any check": any(fired.values()), **fired}
        )
    return pd.DataFrame(rows)


def main(part: str, count: int) -> None:
    scenarios = {
        "effects": {
            f"{effect}{', still running' * running}": partial(from_the_model, effect=effect, running=running)
            for running in (False, True)
            for effect in EFFECTS
        },
        "processes": OTHER_PROCESSES,
        "checks": {"sound": from_the_model} | {f"broken: {name}": scenario for name, scenario in BREAKS.items()},
    }[part]
    for position, (name, scenario) in enumerate(scenarios.items(), start=1):
        found = trials(scenario, range(1000 * position, 1000 * position + count))
        rates = ["covered", "unreliable", "any check", *(BREAKS if part == "checks" else [])]
        figures = f"bias {found.error.mean():+.0f}  RMSE {(found.error**2).mean() ** 0.5:.0f}  sd {found.sd.mean():.0f}"
        print(f"{name:36} {figures} ", *(f"{rate} {found[rate].mean():.1%} " for rate in rates), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 300)
