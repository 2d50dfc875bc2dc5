"""Which files in a folder are kikime's own: those that it wrote, and that nobody has changed since."""

import codecs
import contextlib
import hashlib
import json
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

LIST = ".kikime-files"
# Release 0.1.0 left no list. These are the tables that it wrote beside a saved result of each study.
_UNLISTED = {
    "ad_effect": "periods|campaigns|payback",
    "bounce_rate": r"effects|comparison|(ranking|rates)_\w+",
    "recommender": "backtest|recommendations",
}


def _digest(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def write_list(folder: Path, files: Iterable[Path]) -> None:
    """Record these files' names and contents in a folder."""
    (folder / LIST).write_text(json.dumps({file.name: _digest(file) for file in sorted(files)}, indent=0))


def saved_header(file: Path) -> dict[str, Any]:
    """The manifest of a saved result; empty for any other file."""
    with contextlib.suppress(OSError, KeyError, ValueError, zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
        return json.loads(archive.read("kikime.json"))
    return {}


def own_files(folder: Path) -> set[str]:
    """The names of the last run's files."""
    files, saved = [file for file in folder.iterdir() if file.is_file()], saved_header(folder / "result.kikime")
    own = {"result.kikime"} if saved else set()
    if (folder / LIST).exists():
        with contextlib.suppress(ValueError):
            listed = json.loads((folder / LIST).read_text())
            own |= {file.name for file in files if file.name in listed and _digest(file) == listed[file.name]}
    elif saved and (folder / "diagnostics.csv").exists():
        tables = rf"(summary|diagnostics|{_UNLISTED.get(saved['study'], '')})\.csv"
        marks = {tables: codecs.BOM_UTF8, r"report\.html": b"img-src data:;", r"0[123]_\w+\.ipynb": b'"papermill"'}
        own |= {
            file.name
            for file in files
            for name, mark in marks.items()
            if re.fullmatch(name, file.name) and mark in file.read_bytes()
        }
    return own
