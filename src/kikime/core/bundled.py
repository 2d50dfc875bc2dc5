"""Find the Stan programs and notebooks, in an installed wheel or in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]


def bundled(folder: str, name: str) -> Path:
    """The path of a file in the top-level `stan/` or `notebooks/` folder."""
    in_wheel = _PACKAGE / "_bundled"
    return (in_wheel if in_wheel.is_dir() else _PACKAGE.parents[1]) / folder / name
