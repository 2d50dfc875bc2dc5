"""Run a shipped notebook under papermill, and leave its report, tables and result in a folder."""

import copy
import logging
import sys
import tempfile
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import nbformat
import papermill
from traitlets.config import Config

from kikime.core import inputs
from kikime.core.bundled import bundled
from kikime.core.errors import require_choice
from kikime.core.writing.staging import whole_folder
from kikime.report import relay
from kikime.report.page import render

_FILE_PARAMETERS = ("data", "pages", "items", "plan", "after", "changed")
_OPENING = "opening"


def run_notebook(name: str, parameters: Mapping[str, Any], out: str | PathLike[str]) -> tuple[str, bool]:
    """Returns the headline with its trust line, and whether the fit is reliable. A failure leaves `out` as it was."""
    source = bundled("notebooks", f"{name}.ipynb")
    declared = papermill.inspect_notebook(source)
    for key in parameters:
        require_choice("A parameter", key, declared)
    given = _with_files(parameters, _located)
    kept = f"{name}.ipynb"
    # The kernel runs in a private folder, since a mounted drive may not allow its sockets.
    with whole_folder(out, ["report.html", "summary.csv", kept]) as scratch, tempfile.TemporaryDirectory() as private:
        notebook = _execute(source, given | {"out": str(scratch)}, Path(private))
        verdict = next(cell for cell in notebook.cells if _OPENING in cell.metadata.tags).outputs[-1].metadata["kikime"]
        _drop_progress(notebook)
        nbformat.write(_with_parameters(notebook, given | {"out": "."}), scratch / kept)
        nameless = _with_files(
            given, lambda key, path: path if key == "changed" and not Path(path).is_file() else Path(path).name
        )
        page = render(_with_parameters(notebook, nameless))
        (scratch / "report.html").write_text(page, encoding="utf-8")
    return verdict["text"], verdict["reliable"]


def _with_files(parameters: Mapping[str, Any], change: Callable[[str, str], str]) -> dict[str, Any]:
    changed = dict(parameters)
    for key in _FILE_PARAMETERS:
        if given := parameters.get(key):
            changed[key] = [change(key, each) for each in given] if isinstance(given, list) else change(key, given)
    return changed


def _located(key: str, given: str) -> str:
    """The whole path, since the kernel runs elsewhere. `after` and `changed` may be names and not files."""
    path = Path(given).expanduser().resolve()
    if (key == "after" and not (path.is_file() or inputs.several(path))) or (key == "changed" and not path.is_file()):
        return given
    for file in inputs.several(path) or [path]:
        inputs.protect(file)
    return str(path)


def _with_parameters(executed: Any, parameters: Mapping[str, Any]) -> Any:
    """A copy with the values in its own parameters cell. Papermill's cell would override a reader's edits there."""
    notebook = copy.deepcopy(executed)
    notebook.metadata.papermill = {}
    notebook.cells = [cell for cell in notebook.cells if "injected-parameters" not in cell.metadata.tags]
    cell = next(cell for cell in notebook.cells if "parameters" in cell.metadata.tags)
    lines = [(line.partition(" = ")[0], line) for line in cell.source.splitlines()]
    cell.source = "\n".join(f"{key} = {parameters[key]!r}" if key in parameters else line for key, line in lines)
    return notebook


def _execute(source: Path, parameters: dict[str, Any], folder: Path) -> Any:
    logging.getLogger("papermill").setLevel(logging.ERROR)
    try:
        return papermill.execute_notebook(
            source,
            None,
            parameters,
            kernel_name="python3",
            cwd=folder,
            progress_bar=False,
            request_save_on_cell_execute=False,
            # Sockets in our private folder, since other users of the machine could listen on a TCP port.
            config=Config({"KernelManager": {"transport": "tcp" if sys.platform == "win32" else "ipc"}}),
            stderr_file=sys.stderr,
            extra_arguments=[
                "--IPKernelApp.log_level=CRITICAL",
                "--HistoryManager.enabled=False",
                f"--ipython-dir={folder}",
                f"--ext={relay.__name__}",
            ],
        )
    except papermill.PapermillExecutionError as error:
        raise relay.relayed(folder) or RuntimeError(f"{error.ename}: {error.evalue}") from error


def _drop_progress(notebook: Any) -> None:
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
