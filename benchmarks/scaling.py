"""Every public call and command at a tenth of a usual size, at that size, and at ten times it.

Usage: python benchmarks/scaling.py calls|commands [words that pick some]
A call is cold the first time in a process, and warm the second; a result is loaded anew for each, outside the time. A
command is cold when it has to compile.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import kikime

SIZES = {"a tenth": 0.1, "usual": 1, "ten times": 10}
CHANNELS, ON = ["x0", "x1", "x2", "x3"], "2026-07-01"
FITS: dict[str, Callable[[], Any]] = {
    "ad_effect.fit": lambda: kikime.ad_effect.fit("sales.csv"),
    "ad_effect.fit, channels": lambda: kikime.ad_effect.fit("mix.csv", campaigns=CHANNELS),
    "ad_effect.fit, regions": lambda: kikime.ad_effect.fit("regions.csv", region="region", treated="Region 1"),
    "ad_effect.plan_test": lambda: kikime.ad_effect.plan_test("regions.csv", region="region"),
    "bounce_rate.fit": lambda: kikime.bounce_rate.fit("sessions.csv"),
    "bounce_rate.change": lambda: kikime.bounce_rate.change("change.csv", on=ON),
    "recommender.fit": lambda: kikime.recommender.fit("views.csv"),
    "recommender.fit_ratings": lambda: kikime.recommender.fit_ratings("views.csv", rating="rating"),
}
COUNTS: dict[str, Callable[[], Any]] = {
    f"ga4.{name}": lambda name=name: getattr(kikime.ga4, name)("events") for name in ("sessions", "views", "sales")
}
METHODS: dict[str, dict[str, Callable[[Any], Any]]] = {
    "ad_effect.fit": {"placebo": lambda lift: lift.placebo(), "campaigns": lambda lift: lift.campaigns("month")},
    "ad_effect.fit, channels": {
        "returns": lambda lift: lift.returns(),
        "response": lambda lift: lift.response("x0"),
        "allocate": lambda lift: lift.allocate(),
        "forecast": lambda lift: lift.forecast(),
        "holdout": lambda lift: lift.holdout(),
    },
    "bounce_rate.fit": {
        "ranking": lambda drivers: drivers.ranking(),
        "effects": lambda drivers: drivers.effects(),
        "explain": lambda drivers: drivers.explain(drivers.ranking().index[0]),
        "predict": lambda drivers: drivers.predict("sessions.csv"),
        "compare": lambda drivers: drivers.compare(),
    },
    "recommender.fit": {
        "recommend": lambda shelf: shelf.recommend(),
        "related": lambda shelf: shelf.related(),
        "update": lambda shelf: shelf.update("more.csv"),
        "backtest": lambda shelf: shelf.backtest(),
    },
    "recommender.fit_ratings": {"predict_interval": lambda model: model.predict_interval("views.csv")},
}
OF_ANY: dict[str, Callable[[Any], Any]] = {
    "plot": lambda result: result.plot()._repr_png_(),
    "export": lambda result: result.export("exported"),
    "save and load": lambda result: (result.save("again"), kikime.load("again")),
}
COMMANDS = {
    "ad-effect": ["sales.csv"],
    "ad-effect, channels": ["mix.csv", "--campaigns", *CHANNELS],
    "plan-test": ["regions.csv", "--region", "region"],
    "bounce-rate": ["sessions.csv"],
    "bounce-change": ["change.csv", "--on", ON],
    "recommend": ["views.csv"],
    "lists": ["reports/recommend/result.kikime", "more.csv"],
}


def write_inputs(folder: Path, size: float) -> None:
    """The usual size is three years of days or weeks, 16 regions, 25,000 sessions and 100,000 views."""
    import numpy as np
    from media_mixes import mix
    from recommender_scenarios import power_law_log

    days, sessions, pages = int(1095 * size), int(25_000 * size), int(300 * size)
    views = power_law_log(int(100_000 * size), int(5_000 * size), int(1_000 * size), seed=77, shared=0.1)
    tables = {
        "sales": kikime.ad_effect.simulate(seed=77, periods=days, start=days * 2 // 3, effect=np.linspace(9, 3, 30)),
        "mix": mix("exponential", 77, periods=max(int(156 * size), 52), days=1 if size > 1 else 7).past,
        "regions": kikime.ad_effect.simulate_regions(seed=77, regions=max(int(16 * size), 4), treated=1),
        "sessions": kikime.bounce_rate.simulate(seed=77, sessions=sessions, pages=pages, sd_interaction=0.4),
        "change": kikime.bounce_rate.simulate_change(seed=77, sessions=sessions, pages=pages),
        "views": views,
        "more": views.head(len(views) // 100).assign(time=views.time.max() + 60, user=lambda rows: rows.user + 1),
    }
    for name, table in tables.items():
        table.drop(columns=table.filter(like="true_")).to_csv(folder / f"{name}.csv", index=False)
    kikime.ga4.simulate(folder / "events", sessions=sessions, pages=pages)


def cold_and_warm(fit: str, method: str) -> list[float]:
    seconds = []
    for _ in range(2):
        result = kikime.load(fit) if method else None
        started = time.perf_counter()
        result = (METHODS[fit] | OF_ANY)[method](result) if method else (FITS | COUNTS)[fit]()
        seconds.append(time.perf_counter() - started)
    if fit in FITS and not method:
        result.save(fit)
    return seconds


def calls(folder: Path) -> dict[str, str]:
    found = {}
    for fit in filter(is_wanted, FITS | COUNTS):
        for method in ["", *(METHODS[fit] | OF_ANY if fit in METHODS else ())]:
            seconds = subprocess.check_output([sys.executable, __file__, "one", fit, method], cwd=folder)
            found[f"{fit}: {method}".rstrip(": ")] = "{:.2f}; {:.2f}".format(*json.loads(seconds))
    return found


def commands(folder: Path) -> dict[str, str]:
    def seconds(name: str, cache: str) -> float:
        command = [Path(sys.executable).with_name("kikime"), name.split(",", maxsplit=1)[0], *COMMANDS[name]]
        started, environment = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache}
        subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
        return time.perf_counter() - started

    found = {}
    for name in filter(is_wanted, COMMANDS):
        cache = tempfile.mkdtemp(dir=folder)
        found[f"kikime {name}"] = f"{seconds(name, cache):.0f}; {seconds(name, cache):.1f}"
    return found


def is_wanted(name: str) -> bool:
    return all(word in name for word in sys.argv[2:])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1] == "one":
        print(json.dumps(cold_and_warm(*sys.argv[2:])))
        sys.exit()
    columns = []
    for factor in SIZES.values():
        with tempfile.TemporaryDirectory() as scratch:
            write_inputs(Path(scratch), factor)
            columns.append({"calls": calls, "commands": commands}[sys.argv[1]](Path(scratch)))
    print(f"| Seconds, cold; warm | {' | '.join(SIZES)} |\n{'|---' * 4}|")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(column[row] for column in columns)} |")
