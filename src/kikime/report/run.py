"""Run a shipped notebook under papermill, and leave its report, tables and result in a folder."""

import copy
import logging
import sys
import tempfile
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from kikime.core import inputs
from kikime.core.bundled import bundled
from kikime.core.writing.staging import whole_folder
from kikime.report import kernel, relay

_FILE_PARAMETERS = ("data", "pages", "items", "plan", "after", "changed")
_OPENING = "opening"


def run_notebook(name: str, study: str, parameters: Mapping[str, Any], out: str | PathLike[str]) -> tuple[str, bool]:
    """Returns the headline with its trust line, and whether the fit is reliable. A failure leaves `out` as it was."""
    kept, given = f"{name}.ipynb", _with_files(parameters, _located)
    # The kernel runs in a private folder, since a mounted drive may not allow its sockets.
    with whole_folder(out, ["report.html", "summary.csv", kept]) as scratch, tempfile.TemporaryDirectory() as private:
        with kernel.started(Path(private), study) as manager:
            # These take as long to import as the kernel does to start.
            import nbformat

            from kikime.report.page import render

            notebook = _execute(bundled("notebooks", kept), given | {"out": str(scratch)}, manager, Path(private))
        verdict = next(cell for cell in notebook.cells if _OPENING in cell.metadata.tags).outputs[-1].metadata["kikime"]
        _drop_progress(notebook)
        nbformat.write(_with_parameters(notebook, given | {"out": "."}), scratch / kept)
        page = render(_with_parameters(notebook, _with_files(given, lambda path: path.name)))
        (scratch / "report.html").write_text(page, encoding="utf-8")
    return verdict["text"], verdict["reliable"]


def _with_files(parameters: Mapping[str, Any], change: Callable[[Path], str]) -> dict[str, Any]:
    def changed(key: str, given: Any) -> Any:
        if isinstance(given, list):
            return [changed(key, each) for each in given]
        return change(Path(given)) if _names_files(key, Path(given).expanduser()) else given

    return {
        key: changed(key, given) if given and key in _FILE_PARAMETERS else given for key, given in parameters.items()
    }


def _names_files(key: str, path: Path) -> bool:
    """`after` may be the name of a date range instead, and `changed` a page or a pattern."""
    if key == "changed":
        return path.is_file()
    return key != "after" or path.is_file() or bool(inputs.several(path))


def _located(given: Path) -> str:
    """The whole path, since the kernel runs elsewhere."""
    path = given.expanduser().resolve()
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


def _execute(source: Path, parameters: dict[str, Any], manager: Any, folder: Path) -> Any:
    import papermill

    logging.getLogger("papermill").setLevel(logging.ERROR)
    try:
        return papermill.execute_notebook(
            source,
            None,
            parameters,
            kernel_name=manager.kernel_name,
            km=manager,
            start_timeout=600,  # It includes the study's imports, perhaps from a slow disk.
            progress_bar=False,
            request_save_on_cell_execute=False,
            stderr_file=sys.stderr,
        )
    except papermill.PapermillExecutionError as error:
        raise relay.relayed(folder) or RuntimeError(f"{error.ename}: {error.evalue}") from error


def _drop_progress(notebook: Any) -> None:
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
