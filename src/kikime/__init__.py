"""Three marketing questions, answered from an analyst's own files with honest intervals.

The studies are `kikime.ad_effect`, `kikime.bounce_rate` and `kikime.recommender`, and `kikime.ga4` reads raw events
for them. They load on first use, so that `kikime --help` does not wait for NumPy.
"""

from importlib import import_module
from os import PathLike
from types import ModuleType
from typing import Any

from kikime.core.errors import InputError

__all__ = ["InputError", "load"]

_STUDIES = ("ad_effect", "bounce_rate", "recommender", "ga4")


def load(path: str | PathLike[str]) -> Any:
    """Bring back a result that `result.save(path)` wrote."""
    from kikime.core.writing import saving

    return saving.load(path, import_study=__getattr__)


def __getattr__(name: str) -> ModuleType:
    if name in _STUDIES:
        return import_module(f"kikime.{name}")
    raise AttributeError(f"module 'kikime' has no attribute {name!r}")
