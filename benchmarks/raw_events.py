"""From GA4's raw events to a bounce report, on 10 and 100 million of them.

Usage: python benchmarks/raw_events.py SCRATCH_FOLDER. It needs 4 GB of disk.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from kikime import ga4


def copies(source: Path, target: Path, count: int) -> int:
    """The same events with other users each time, each engaged or not by a new draw. Returns how many there are."""
    target.mkdir()
    events = pyarrow.parquet.read_table(sorted(source.glob("events_2*")))
    at = events.column_names.index("user_pseudo_id")
    lists, user = events["event_params"].combine_chunks(), pd.factorize(events["user_pseudo_id"].to_pandas())[0]
    key, value = lists.flatten().field("key"), lists.flatten().field("value")
    is_flag, parent = pc.equal(key, "session_engaged"), pc.list_parent_indices(lists).to_numpy()
    session = pc.if_else(pc.equal(key, "ga_session_id"), value.field("int_value"), 0).to_numpy()
    session = pd.factorize(user * 10**10 + np.bincount(parent, session, len(events)).astype(int))[0]
    for copy in range(count):
        is_engaged = np.random.default_rng(copy).random(len(events))[session] < 0.55
        flags = pc.if_else(is_flag, pc.if_else(is_engaged[parent], "1", "0"), value.field("string_value"))
        values = pa.StructArray.from_arrays([flags, *value.flatten()[1:]], fields=list(value.type))
        pairs = pa.StructArray.from_arrays([key, values], ["key", "value"])
        drawn = pa.ListArray.from_arrays(lists.offsets, pairs)
        events = events.set_column(events.column_names.index("event_params"), "event_params", drawn)
        users = pc.binary_join_element_wise(events["user_pseudo_id"], str(copy), "")
        pyarrow.parquet.write_table(
            events.set_column(at, "user_pseudo_id", users), target / f"{copy}.parquet", row_group_size=100_000
        )
    return count * len(events)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if sys.argv[2:]:  # In a process of its own, whose peak memory is the command's alone.
        start = time.perf_counter()
        subprocess.run(
            [Path(sys.executable).with_name("kikime"), "bounce-rate", sys.argv[2], "--out", folder / "out"],
            check=True,
            capture_output=True,
        )
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
        print(f"{time.perf_counter() - start:.0f} s, {peak:.1f} GB")
        sys.exit()
    ga4.simulate(folder / "2", sessions=385_000, days=90, pages=2000)
    for count in (5, 50):
        print(f"{copies(folder / '2', folder / str(count), count):,} events to a report:", end=" ", flush=True)
        subprocess.run([sys.executable, __file__, folder, folder / str(count)], check=True)
