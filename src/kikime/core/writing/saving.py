"""Results to files and back, by a schema whose names are the format's own. docs/format.md states it."""

import zipfile
import zlib
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from kikime.core.checks import Check
from kikime.core.errors import InputError
from kikime.core.writing import archive
from kikime.core.writing.archive import Record
from kikime.core.writing.migrations import FORMAT_VERSION, migrate
from kikime.core.writing.staging import whole_result


class Entry(NamedTuple):
    """A record's class, and the attribute that holds each of its keys."""

    holder: type
    attributes: Mapping[str, str]


SCHEMA: dict[str, Entry] = {}
RESULT_KEYS = {"checks": "checks", "notes": "notes"}
STUDY_KEYS = RESULT_KEYS | {"simulated": "simulated", "truth": "truth", "seed": "seed"}
BAYESIAN_KEYS = STUDY_KEYS | {"method": "method"}

_DAMAGE = (zipfile.BadZipFile, zlib.error, OSError, EOFError, KeyError, ValueError, TypeError, AttributeError)


def declare(name: str, holder: type, attributes: Mapping[str, str]) -> None:
    """Add a record to the schema. `name` and the keys are in users' files; the class and its attributes are not."""
    SCHEMA[name] = Entry(holder, attributes)


declare("check", Check, {"name": "name", "value": "value", "verdict": "verdict", "advice": "advice"})


def save(result: Any, path: str | PathLike[str]) -> None:
    """Write a result, replacing `path` only once it is whole."""
    record = _as_records(result, {entry.holder: name for name, entry in SCHEMA.items()})
    with whole_result(path) as scratch:
        archive.write(scratch, {"format": FORMAT_VERSION, "study": record.name.partition(".")[0]}, record)


def load(path: str | PathLike[str], import_study: Callable[[str], object]) -> Any:
    """Read a file of any format version. Importing the file's study declares its records."""
    file = Path(path).expanduser()
    try:
        with zipfile.ZipFile(file) as opened:
            manifest = archive.read_manifest(opened)
            if manifest["format"] > FORMAT_VERSION:
                raise InputError(
                    f"{file.name} has format version {manifest['format']}, and this kikime reads up to version "
                    f"{FORMAT_VERSION}. Upgrade kikime to open it."
                )
            import_study(manifest["study"])
            return _as_objects(archive.decode(manifest["result"], opened), manifest["format"])
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"There is no file {str(file)!r}.") from error
    except _DAMAGE as error:
        raise InputError(f"{file.name} is cut short, damaged, or not a saved kikime result ({error}).") from error


def _as_records(value: Any, names: Mapping[type, str]) -> Any:
    if name := names.get(type(value)):
        held = SCHEMA[name].attributes
        return Record(name, {key: _as_records(getattr(value, attribute), names) for key, attribute in held.items()})
    return tuple(_as_records(item, names) for item in value) if isinstance(value, tuple) else value


def _as_objects(value: Any, version: int) -> Any:
    if isinstance(value, Record):
        name, values = migrate(value, version)
        holder, attributes = SCHEMA[name]
        return holder(**{attribute: _as_objects(values[key], version) for key, attribute in attributes.items()})
    return tuple(_as_objects(item, version) for item in value) if isinstance(value, tuple) else value
