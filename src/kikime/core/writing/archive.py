"""The container of a saved result: a zip of JSON, NumPy arrays and Parquet tables. Nothing in it is ever executed."""

import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

_MANIFEST = "kikime.json"


class Record(NamedTuple):
    """A record as the file has it: its name in the schema, and its values by key."""

    name: str
    values: dict[str, Any]


def write(path: Path, header: Mapping[str, Any], result: Record) -> None:
    """Members carry no time, so the same result gives the same bytes."""
    with zipfile.ZipFile(path, "w") as archive:
        manifest = {**header, "result": _encode(result, archive)}
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest), zipfile.ZIP_DEFLATED)


def read_manifest(archive: zipfile.ZipFile) -> dict[str, Any]:
    """The header's entries, and the `result` for `decode`."""
    return json.loads(archive.read(_MANIFEST))


def _encode(value: Any, archive: zipfile.ZipFile) -> Any:
    match value:
        case Record(name, values):
            return {"record": name, "fields": {key: _encode(item, archive) for key, item in values.items()}}
        case Mapping():
            return {"mapping": {key: _encode(item, archive) for key, item in value.items()}}
        case tuple():
            return [_encode(item, archive) for item in value]
        case np.ndarray():
            name = f"{len(archive.filelist)}.npy"
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.save(member, value, allow_pickle=False)
            return {"array": name}
        case pd.DataFrame():
            name = f"{len(archive.filelist)}.parquet"
            archive.writestr(zipfile.ZipInfo(name), value.to_parquet())
            return {"table": name}
        case pd.Index():
            return {"labels": _encode(pd.DataFrame({"label": value}), archive)}
    return value.item() if isinstance(value, np.generic) else value


def decode(value: Any, archive: zipfile.ZipFile) -> Any:
    """A value of the manifest, with its arrays and tables read in."""
    match value:
        case {"record": name, "fields": values}:
            return Record(name, {key: decode(item, archive) for key, item in values.items()})
        case {"mapping": items}:
            return {key: decode(item, archive) for key, item in items.items()}
        case {"array": name}:
            return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
        case {"table": name}:
            return pd.read_parquet(io.BytesIO(archive.read(name)))
        case {"labels": table}:
            return pd.Index(decode(table, archive)["label"]).rename(None)
        case list():
            return tuple(decode(item, archive) for item in value)
    return value
