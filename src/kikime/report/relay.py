"""Carry an `InputError` whole from a notebook's kernel to the command. Jupyter passes on only a name and a message.

The kernel loads this module as an IPython extension.
"""

import gc
import json
from importlib import import_module
from pathlib import Path
from typing import Any

from kikime.core.errors import InputError, Option

_FILE = "input-error.json"


def load_ipython_extension(shell: Any) -> None:
    """After a cell that raised one, leave its parts in the kernel's folder."""

    def leave(outcome: Any) -> None:
        if isinstance(error := outcome.error_in_exec, InputError):
            Path(_FILE).write_text(json.dumps([_as_json(part) for part in error.parts], default=str))

    shell.events.register("post_run_cell", leave)


def prepare(study: str) -> None:
    """In the kernel: import what the notebook will, and say so if Numba has to compile."""
    gc.disable()  # Imports make a million objects and no garbage.
    try:
        import_module("kikime.report.cells")
        import_module(f"kikime.{study}")
        import_module("kikime.core.compiled").announce_compiling()
    finally:
        gc.freeze()
        gc.enable()


def _as_json(part: str | Option) -> Any:
    return part if isinstance(part, str) else [part.name] if part.value is ... else [part.name, part.value]


def relayed(folder: Path) -> InputError | None:
    """The error that a kernel left in this folder, if any."""
    if not (folder / _FILE).exists():
        return None
    parts = json.loads((folder / _FILE).read_text())
    return InputError(*(part if isinstance(part, str) else Option(*part) for part in parts))
