"""Records that cannot be changed, down to their arrays, mappings and tables."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from frozendict import frozendict


def frozen(value: Any) -> Any:
    """An array made read-only, or a mapping that is, with all its values."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    for each in value if isinstance(value, tuple) else ():
        frozen(each)
    return frozendict({key: frozen(item) for key, item in value.items()}) if isinstance(value, dict) else value


class Frozen:
    """The base of a frozen dataclass that a result holds. A table cannot be locked, so it is handed out as a copy."""

    def __post_init__(self) -> None:
        vars(self).update(frozen(vars(self)))

    if not TYPE_CHECKING:  # With this method in sight, a type checker would accept any attribute.

        def __getattribute__(self, name: str) -> Any:
            value = object.__getattribute__(self, name)
            return value.copy() if isinstance(value, pd.DataFrame) else value
