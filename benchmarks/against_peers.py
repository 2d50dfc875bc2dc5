"""kikime beside its peers, each in its own process on one thread. `make bench` runs this on Linux.

Usage: python benchmarks/against_peers.py PEERS_PYTHON [search] [words that pick cases]
The table is printed and written to reports/benchmarks.md. With `search`, the peers' settings are sought again on other
data, and written to peer_settings.json. lme4 runs if RSCRIPT names an Rscript that has it, and real data is used if
REAL_DATA names a folder that holds it.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
from cases import Case, Contender, cases

ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")}
SETTINGS = Path(__file__).with_name("peer_settings.json")
AS_GOOD = 0.02  # Of the best loss.


def run(contender: Contender, settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    python = sys.executable if ".kikime" in contender.function else Path(sys.argv[1]).absolute()
    command = [python, "-m", "contenders", contender.function, folder, json.dumps({**contender.options, **settings})]
    environment = os.environ | ONE_THREAD | {"PYTHONPATH": str(Path(__file__).parent)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{contender.function} failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def search(case: Case, data: pd.DataFrame, folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Of the settings that are about as accurate as the best, the quickest; for a sampler, per effective draw."""
    for name, contender in case.contenders.items():
        tried = []
        for values in product(*contender.search.values()) if contender.search else ():
            found = run(contender, settings := dict(zip(contender.search, values, strict=True)), folder)
            loss, accuracy = case.accuracy(data, found["estimates"])
            tried.append((loss, found["seconds"] / found.get("ess", 1), settings))
            print(case.name, name, settings, accuracy, f"{found['seconds']:.3g} s", sep="; ", flush=True)
        if tried:
            best = min(loss for loss, _, _ in tried)
            limit = best + (0 if contender.function.startswith("live") else AS_GOOD) * abs(best)
            yield name, min((each for each in tried if each[0] <= limit), key=lambda each: each[1])[2]


def rows(case: Case, data: pd.DataFrame, folder: Path) -> Iterator[str]:
    settings, first = json.loads(SETTINGS.read_text()).get(case.tuned_on or case.name, {}), None
    for name, contender in case.contenders.items():
        if "glmer" in contender.function and not os.environ.get("RSCRIPT"):
            yield f"| | {name} | not run: no R | | | | |"
            continue
        found = run(contender, settings.get(name, {}), folder)
        seconds = found["seconds"] / (data.series.nunique() if "series" in data else 1)
        title, first = "" if first else case.name, first or seconds
        ess = f"{found['ess'] / seconds:,.0f}" if found.get("ess") else ""
        accuracy = case.accuracy(data, found["estimates"])[1]
        cells = title, name, f"{seconds:.3g}", f"{seconds / first:,.2f}", ess, accuracy, f"{found['megabytes']:,.0f}"
        yield f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    is_search = sys.argv[2:3] == ["search"]
    lines = [
        "| Case | Contender | CPU s | Times the first row | ESS per CPU s | Accuracy | Peak MB |",
        "|---" * 7 + "|",
    ]
    for chosen in (case for case in cases() if all(word in case.name for word in sys.argv[2 + is_search :])):
        has_own_search = chosen.tuned_on in ("", chosen.name) and any(
            each.search for each in chosen.contenders.values()
        )
        if is_search and not has_own_search:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            (table := chosen.data(Path(scratch), int(is_search))).to_parquet(Path(scratch, "data"))
            if is_search:
                best = {chosen.name: dict(search(chosen, table, Path(scratch)))}
                SETTINGS.write_text(
                    json.dumps(json.loads(SETTINGS.read_text()) | best, indent=1, sort_keys=True) + "\n"
                )
                continue
            for line in rows(chosen, table, Path(scratch)):
                lines.append(line)
                print(line, flush=True)
    if not is_search:
        Path("reports").mkdir(exist_ok=True)
        Path("reports/benchmarks.md").write_text("\n".join(lines) + "\n")
