import dataclasses
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from saved_examples import figures, results

import kikime
from kikime.core.writing.migrations import FORMAT_VERSION
from kikime.core.writing.saving import SCHEMA

SAVED = Path(__file__).parents[1] / "saved"
DESCRIBE = """
import hashlib, json, sys, kikime
from pathlib import Path
from saved_examples import figures
found = {path.stem: kikime.load(path) for path in Path(sys.argv[1]).iterdir()}
picture = lambda result: hashlib.sha256(result.plot()._repr_png_()).hexdigest()
print(json.dumps({name: [figures(name, each), each.headline, picture(each)] for name, each in found.items()}))
"""


def test_every_type_comes_back_the_same_in_a_new_process(tmp_path):
    expected = {}
    for name, result in results().items():
        result.save(tmp_path / f"{name}.kikime")
        expected[name] = [
            figures(name, result),
            result.headline,
            hashlib.sha256(result.plot()._repr_png_()).hexdigest(),
        ]
    output = subprocess.check_output([sys.executable, "-c", DESCRIBE, tmp_path], cwd=Path(__file__).parent)
    assert json.loads(output) == expected
    assert {path.stem for path in (SAVED / f"v{FORMAT_VERSION}").glob("*.kikime")} == set(expected)


@pytest.mark.parametrize("path", sorted(SAVED.glob("v*/*.kikime")), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_files_from_every_format_version_open(path):
    result = kikime.load(path)
    for found, expected in zip(
        figures(path.stem, result), json.loads(path.with_suffix(".json").read_text()), strict=True
    ):
        pd.testing.assert_frame_equal(pd.DataFrame(**found), pd.DataFrame(**expected), rtol=1e-3, atol=1e-4)
    assert result.plot().axes
    assert list(result.diagnostics().columns) == ["name", "value", "verdict", "advice"]


def test_renaming_classes_and_attributes_changes_no_file(tmp_path):
    fixtures = sorted(SAVED.glob("v1/*.kikime"))
    for path in fixtures:
        kikime.load(path).save(tmp_path / path.name)
    names = "|".join([*(entry.holder.__name__ for entry in SCHEMA.values()), "by_period"])
    package = shutil.copytree(Path(kikime.__file__).parent, tmp_path / "src/kikime")
    for file in package.rglob("*.py"):
        if file.name != "migrations.py":  # It holds the names that version 1 files have.
            text = file.read_text(encoding="utf-8")
            file.write_text(re.sub(rf"(?<!pd\.)\b({names})\b", r"Other\1", text), encoding="utf-8")
    code = "import kikime, sys\nfor path in sys.argv[1:]: (r := kikime.load(path)).save(path + '2'); print(type(r))"
    command = [sys.executable, "-c", code, *(tmp_path / path.name for path in fixtures)]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(package.parent)}, text=True)
    assert printed.count(".Other") == len(fixtures)
    for path in fixtures:
        assert (tmp_path / f"{path.name}2").read_bytes() == (tmp_path / path.name).read_bytes()


def test_the_manual_states_the_schema_and_the_schema_holds_every_attribute():
    assert kikime.ad_effect and kikime.bounce_rate and kikime.recommender
    manual = (SAVED.parents[1] / "docs/format.md").read_text(encoding="utf-8")
    stated = {name: re.findall(r"\w+", keys) for name, keys in re.findall(r"^\| `(.+?)` \| (.+?) \|", manual, re.M)}
    assert stated == {name: list(entry.attributes) for name, entry in SCHEMA.items()}
    for holder, attributes in SCHEMA.values():
        assert set(attributes.values()) == {field.name for field in dataclasses.fields(holder)}


def assert_locked(holder, name):
    value = holder[name] if isinstance(holder, Mapping | tuple) else getattr(holder, name)
    if isinstance(value, np.ndarray):
        assert not value.flags.writeable, name
    elif isinstance(value, pd.DataFrame):
        value["scribble"] = 0
        assert "scribble" not in getattr(holder, name)
    elif isinstance(value, Mapping):
        with pytest.raises(TypeError):
            value["scribble"] = 0
        for key in value:
            assert_locked(value, key)
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            assert_locked(value, field.name)
    elif isinstance(value, tuple):
        for at in range(len(value)):
            assert_locked(value, at)
    else:
        assert not isinstance(value, list | set | pd.Series), name


def test_nothing_that_a_result_holds_can_be_changed():
    fitted = results()
    assert_locked((tuple(fitted.values()), tuple(map(kikime.load, SAVED.glob("v*/*.kikime")))), slice(None))
    with pytest.raises(ValueError, match="read-only"):
        fitted["bounce_rate"].samples["desktop"][:] *= 100


def test_damaged_and_later_files_are_refused(tmp_path):
    whole = (SAVED / "v1/ratings.kikime").read_bytes()
    for damaged in (whole[: len(whole) // 2], whole[:500] + bytes(500) + whole[1000:], b"date,sales\n"):
        (tmp_path / "a").write_bytes(damaged)
        with pytest.raises(kikime.InputError, match="cut short, damaged"):
            kikime.load(tmp_path / "a")
    with zipfile.ZipFile(tmp_path / "later", "w") as archive:
        archive.writestr("kikime.json", json.dumps({"format": FORMAT_VERSION + 1}))
    with pytest.raises(kikime.InputError, match="Upgrade kikime"):
        kikime.load(tmp_path / "later")
