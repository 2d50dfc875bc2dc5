import hashlib
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from saved_examples import figures, results

import kikime
from kikime.core.saving import FORMAT_VERSION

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
