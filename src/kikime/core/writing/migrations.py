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
    "Taste": ("recommender.taste", {}),
    "Backtest": ("recommender.backtest", {}),
    "Ratings": ("recommender.ratings", {}),
    "Target": ("recommender.target", {}),
    "Field": ("recommender.field", {}),
}
_HALF_LIVES_1 = ("hour", "6 hours", "day", "week")
_FEATURES_1 = (
    *(f"log reads, half-life {name}" for name in _HALF_LIVES_1),
    "log reads, ever",
    "log age",
    "not yet read",
    "taste",
)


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
    if name == "recommender.log":  # Its pairs were in the order of readers.
        has_times = values["day"] is not None
        order = np.argsort(values["day"], kind="stable") if has_times else slice(None)
        values |= {key: values[key][order] for key in ("user", "item", "views", "day") if values[key] is not None}
        values["columns"] = ("user", "item", "time")[: 2 + has_times]
    if name == "recommender.ranker":  # Its weights had no names, and it kept the readers' factors.
        articles = values.pop("articles")
        values |= {key: dict(zip(_FEATURES_1, values[key].tolist(), strict=False)) for key in ("weights", "sds")}
        values["half_lives"] = _HALF_LIVES_1 if values["weights"] else ()
        values["taste"] = Record("Taste", {"articles": articles, "shares": articles})
    if name == "recommender.backtest":
        values["visitors"] = pd.DataFrame({"reads": []})
    if name == "recommender.ratings":
        values["layers"] = ()
    return Record(name, values)


_STEPS = (_from_1,)
FORMAT_VERSION = 1 + len(_STEPS)


def migrate(record: Record, version: int) -> Record:
    """One record of a file of this version, as the current one has it. The records inside it follow in their turn."""
    for step in _STEPS[version - 1 :]:
        record = step(record)
    return record
