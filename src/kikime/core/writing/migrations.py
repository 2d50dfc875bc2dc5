"""Every step from an earlier format version to the next. A step sees plain records, and never a class."""

import numpy as np
import pandas as pd

from kikime.core.writing.archive import Record

# Each record's name in version 2, and the keys that changed.
_FROM_1: dict[str, tuple[str, dict[str, str]]] = {
    "Check": ("check", {}),
    "AdEffect": ("ad_effect.result", {"spec": "model", "samples": "draws", "by_period": "periods"}),
    "Series": ("ad_effect.series", {}),
    "Timeline": ("ad_effect.timeline", {}),
    "Spec": ("ad_effect.model", {}),
    "Placebo": ("ad_effect.placebo", {}),
    "BounceRate": ("bounce_rate.result", {"posterior": "draws"}),
    "Event": ("bounce_rate.event", {}),
    "Cells": ("bounce_rate.cells", {}),
    "Recipe": ("bounce_rate.recipe", {}),
    "Covariate": ("bounce_rate.covariate", {}),
    "Clock": ("bounce_rate.clock", {}),
    "Draws": ("bounce_rate.draws", {"scales": "sds"}),
    "Shelf": ("recommender.result", {}),
    "Log": ("recommender.log", {}),
    "Ranker": ("recommender.ranker", {}),
    "Backtest": ("recommender.backtest", {}),
    "Ratings": ("recommender.ratings", {}),
    "Target": ("recommender.target", {}),
    "Field": ("recommender.field", {}),
}


def _from_1(record: Record) -> Record:
    name, renamed = _FROM_1[record.name]
    values = {renamed.get(key, key): value for key, value in record.values.items()}
    if name == "bounce_rate.cells":
        values["levels"] = {group: pd.Index(table["level"]).rename(None) for group, table in values["levels"].items()}
    if name == "bounce_rate.result":
        values["over_time"] = pd.DataFrame({"date": []})
    if name == "ad_effect.series":  # Closed days had no period.
        values |= {"trading": np.ones(len(values["sales"])), "is_rate": False}
        values |= {"channels": (), "experiments": (), "regions": {}, "treated": ()}
    if name == "ad_effect.result":
        values |= {"breakdown": pd.DataFrame({"by": []}), "caveats": (), "judged_by_placebo": False, "future": None}
    return Record(name, values)


_STEPS = (_from_1,)
FORMAT_VERSION = 1 + len(_STEPS)


def migrate(record: Record, version: int) -> Record:
    """One record of a file of this version, as the current one has it. The records inside it follow in their turn."""
    for step in _STEPS[version - 1 :]:
        record = step(record)
    return record
