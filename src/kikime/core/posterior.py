"""Named posterior draws, as a summary table and as ArviZ reads them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from kikime.core.errors import require_level

CHAINS = 4
POWER_SDS = 1.96 + 0.84  # An effect this many sds from zero clears the 95% interval four times in five.


def interval(draws: np.ndarray, level: float = 0.95) -> np.ndarray:
    """The lower and upper ends of the central interval, over the first axis."""
    require_level(level)
    # Sorting is vectorised in NumPy, and several times as fast as the selection in `np.quantile`.
    ordered = np.sort(np.ascontiguousarray(np.moveaxis(draws, 0, -1)), axis=-1)
    place = np.array([1 - level, 1 + level]) / 2 * (len(draws) - 1)
    below = place.astype(int)
    lower, upper = ordered[..., below], ordered[..., np.minimum(below + 1, len(draws) - 1)]
    return np.moveaxis(lower + (place - below) * (upper - lower), -1, 0)


def summarise(draws: Mapping[str, np.ndarray], level: float) -> pd.DataFrame:
    """One row for each name: mean, sd, lower and upper."""
    stacked = np.column_stack([values.ravel() for values in draws.values()])
    lower, upper = interval(stacked, level)
    columns = {"mean": stacked.mean(axis=0), "sd": stacked.std(axis=0, ddof=1), "lower": lower, "upper": upper}
    return pd.DataFrame(columns, index=list(draws))


def for_arviz(draws: Mapping[str, np.ndarray]) -> Any:
    """An `xarray.DataTree` of draws that are stored chain after chain."""
    from arviz_base import from_dict  # Slow to import, and only this function needs it.

    # A DataTree reads "/" as a path.
    named = {name.replace("/", "|"): values.reshape(CHAINS, -1).copy() for name, values in draws.items()}
    return from_dict({"posterior": named})
