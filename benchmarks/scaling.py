"""Every public call and command at a small size, a usual one and ten times that.

Usage: python benchmarks/scaling.py [calls|commands]
Calls are warm; their memory is the peak of NumPy's and Python's allocations. Commands start a new process.
"""

import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from recommender_scenarios import power_law_log

import kikime
from kikime import ad_effect, bounce_rate, recommender

type Calls = Iterator[tuple[str, Callable[[], Any]]]

SIZES = {"small": 0.1, "usual": 1, "ten times": 10}


def write_inputs(folder: Path, size: float) -> None:
    """The usual size is three years of days, 25,000 sessions and 100,000 views."""
    days = int(1095 * size)
    ad_effect.simulate(seed=77, periods=days, start=days * 2 // 3, effect=np.linspace(9, 3, 30)).to_csv(
        folder / "sales.csv", index=False
    )
    sessions = bounce_rate.simulate(seed=77, sessions=int(25_000 * size), pages=int(300 * size), sd_interaction=0.4)
    sessions.to_csv(folder / "sessions.csv", index=False)
    power_law_log(int(100_000 * size), int(5_000 * size), int(1_000 * size), seed=77).to_csv(
        folder / "views.csv", index=False
    )


def calls(folder: Path) -> Calls:
    """Lazy parts of a result are timed on a copy that has just been loaded."""
    saved = folder / "saved"

    def with_result(study: str, fit: Callable[[], Any], **methods: Callable[[Any], Any]) -> Calls:
        yield f"{study}", fit
        result = fit()
        yield f"{study}: save", lambda: result.save(saved)
        yield f"{study}: load", lambda: kikime.load(saved)
        for name, method in (
            methods | {"headline and plot": lambda each: (each.headline, each.plot()._repr_png_())}
        ).items():
            yield f"{study}: {name}", lambda method=method: method(kikime.load(saved))

    sales, sessions, views = (folder / f"{name}.csv" for name in ("sales", "sessions", "views"))
    yield from with_result(
        "ad_effect.fit", lambda: ad_effect.fit(sales, method="fast"), placebo=lambda lift: lift.placebo()
    )
    yield from with_result(
        "bounce_rate.fit",
        lambda: bounce_rate.fit(sessions, method="fast"),
        predict=lambda drivers: drivers.predict(sessions),
        compare=lambda drivers: drivers.compare(),
    )
    yield from with_result("recommender.fit", lambda: recommender.fit(views), recommend=lambda shelf: shelf.recommend())
    yield from with_result(
        "fit_ratings",
        lambda: recommender.fit_ratings(views, rating="rating"),
        predict=lambda model: model.predict(views),
    )


def measure(call: Callable[[], Any]) -> tuple[float, float]:
    """Seconds, and megabytes from a separate run, since tracing is slow."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    started = time.perf_counter()
    call()
    return time.perf_counter() - started, peak


def commands(folder: Path) -> Iterator[tuple[str, float]]:
    jobs = [["--help"], ["ad-effect", "sales.csv"], ["bounce-rate", "sessions.csv"], ["recommend", "views.csv"]]
    for job in jobs:
        started = time.perf_counter()
        subprocess.run([Path(sys.executable).with_name("kikime"), *job], cwd=folder, capture_output=True, check=True)
        yield " ".join(["kikime", *job]), time.perf_counter() - started


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    seconds, megabytes = {}, {}
    for name, factor in SIZES.items():
        with tempfile.TemporaryDirectory() as scratch:
            write_inputs(Path(scratch), factor)
            if sys.argv[1] == "commands":
                seconds[name] = dict(commands(Path(scratch)))
            else:
                found = {call: measure(run) for call, run in calls(Path(scratch))}
                seconds[name], megabytes[name] = ({call: pair[at] for call, pair in found.items()} for at in (0, 1))
    table = pd.DataFrame(seconds).assign(growth=lambda rows: rows["ten times"] / rows["usual"])
    if megabytes:
        table["memory growth"] = pd.Series(megabytes["ten times"]) / pd.Series(megabytes["usual"])
    print(table.round(2).to_string())
