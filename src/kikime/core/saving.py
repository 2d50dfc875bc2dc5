"""Save a result as a zip of JSON, NumPy arrays and Parquet tables. Nothing in it is ever executed."""

import dataclasses
import importlib
import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kikime.core.checks import Check
from kikime.core.errors import InputError
from kikime.core.staging import whole_file

FORMAT_VERSION = 1
_MANIFEST = "kikime.json"
_RECORDS: dict[str, type] = {"Check": Check}


def saved[Record: type](record: Record) -> Record:
    """Let a dataclass be saved. Its name and its fields' names become part of the file format."""
    _RECORDS[record.__name__] = record
    return record


def save(result: Any, path: str | PathLike[str]) -> None:
    """Write a result, replacing `path` only once it is whole."""
    with whole_file(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        study = type(result).__module__.split(".")[1]
        manifest = {"format": FORMAT_VERSION, "study": study, "result": _encode(result, archive)}
        archive.writestr(_MANIFEST, json.dumps(manifest), zipfile.ZIP_DEFLATED)


def load(path: str | PathLike[str]) -> Any:
    """Read what `save` wrote."""
    file = Path(path).expanduser()
    try:
        with zipfile.ZipFile(file) as archive:
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] > FORMAT_VERSION:
                raise InputError(
                    f"{file.name} has format version {manifest['format']}, and this kikime reads up to version "
                    f"{FORMAT_VERSION}. Upgrade kikime to open it."
                )
            # The package hands out only its studies by name; importing one registers its records.
            getattr(importlib.import_module("kikime"), manifest["study"])
            return _decode(manifest["result"], archive)
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"There is no file {str(file)!r}.") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        OSError,
        EOFError,
        KeyError,
        ValueError,
        TypeError,
        AttributeError,
    ) as error:
        raise InputError(f"{file.name} is cut short, damaged, or not a saved kikime result ({error}).") from error


def _encode(value: Any, archive: zipfile.ZipFile) -> Any:
    if type(value) in _RECORDS.values():
        fields = {field.name: _encode(getattr(value, field.name), archive) for field in dataclasses.fields(value)}
        return {"record": type(value).__name__, "fields": fields}
    if isinstance(value, Mapping):
        return {"mapping": {key: _encode(item, archive) for key, item in value.items()}}
    if isinstance(value, tuple):
        return [_encode(item, archive) for item in value]
    if isinstance(value, np.ndarray):
        name = f"{len(archive.filelist)}.npy"
        with archive.open(name, "w", force_zip64=True) as member:
            np.save(member, value, allow_pickle=False)
        return {"array": name}
    if isinstance(value, pd.DataFrame):
        name = f"{len(archive.filelist)}.parquet"
        archive.writestr(name, value.to_parquet())
        return {"table": name}
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    match value:
        case {"record": name, "fields": fields}:
            return _RECORDS[name](**{key: _decode(item, archive) for key, item in fields.items()})
        case {"mapping": items}:
            return {key: _decode(item, archive) for key, item in items.items()}
        case {"array": name}:
            return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
        case {"table": name}:
            return pd.read_parquet(io.BytesIO(archive.read(name)))
        case list():
            return tuple(_decode(item, archive) for item in value)
    return value
