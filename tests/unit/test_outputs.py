import shutil
from pathlib import Path

import pandas as pd
import pytest

from kikime import InputError
from kikime.core.reading.tables import read_table
from kikime.core.text import masked
from kikime.core.writing.csv_output import write_csv
from kikime.core.writing.staging import whole_folder


def test_formulas_are_defused_and_numbers_are_not(tmp_path):
    frame = pd.DataFrame({"=name": ["=1+1", "@x", "-6411371239765052331", "-a", "007"], "n": [-1.5] * 5})
    write_csv(frame, tmp_path / "a.csv")
    back = pd.read_csv(tmp_path / "a.csv", dtype=str)
    assert back["'=name"].tolist() == ["'=1+1", "'@x", "-6411371239765052331", "'-a", "007"]
    assert set(back["n"]) == {"-1.5"}


def test_an_interrupted_run_leaves_the_folder_as_it_was(tmp_path):
    (tmp_path / "report.html").write_text("old")
    with pytest.raises(KeyboardInterrupt), whole_folder(tmp_path) as scratch:
        (scratch / "report.html").write_text("half")
        raise KeyboardInterrupt
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"report.html": "old"}


def test_overlapping_runs_do_not_mix_and_keep_other_files(tmp_path):
    (tmp_path / "mine").write_text("mine")
    with whole_folder(tmp_path) as slow, whole_folder(tmp_path) as quick:
        for name in "ab":
            (slow / name).write_text("slow")
            (quick / name).write_text("quick")
    assert contents(tmp_path) == {"a": "slow", "b": "slow", "mine": "mine"}


def contents(folder):
    return {file.name: file.read_text(errors="replace") for file in folder.glob("[!.]*")}


def run(folder, **files):
    with whole_folder(folder) as scratch:
        for name, text in files.items():
            (scratch / name).write_text(text)


@pytest.mark.parametrize("name", ["periods.csv", "summary.csv", "result.kikime"])
def test_a_users_file_is_never_replaced(tmp_path, classic, name):
    (tmp_path / name).write_text("mine")
    for write in (lambda: classic.export(tmp_path), lambda: classic.save(tmp_path / name)):
        with pytest.raises(InputError, match=name):
            write()
    assert contents(tmp_path) == {name: "mine"}


def test_an_output_that_was_edited_or_read_is_no_longer_replaced(tmp_path):
    run(tmp_path, edited="a,b\n1,2\n", read="a,b\n1,2\n")
    (tmp_path / "edited").write_text("mine")
    read_table(tmp_path / "read")
    for name, message in [("edited", "did not write"), ("read", "your input")]:
        with pytest.raises(InputError, match=message):
            run(tmp_path, **{name: "new"})
    run(tmp_path, other="new")
    assert set(contents(tmp_path)) == {"edited", "read", "other"}


def test_a_folder_holds_one_run(tmp_path):
    run(tmp_path, summary="old", payback="old")
    run(tmp_path, summary="new")
    assert contents(tmp_path) == {"summary": "new"}


def test_a_folder_of_the_first_release_is_still_ours(tmp_path, classic):
    shutil.copy(Path(__file__).parents[1] / "saved/v1/ad_effect.kikime", tmp_path / "result.kikime")
    for name in ("summary", "diagnostics", "periods", "payback", "effects"):
        write_csv(pd.DataFrame({"old": [1]}), tmp_path / f"{name}.csv")
    classic.export(tmp_path)
    assert [name for name, text in contents(tmp_path).items() if text.endswith("old\n1\n")] == ["effects.csv"]


@pytest.mark.parametrize("locked", ["a", "b", "c"])
def test_a_locked_file_leaves_the_last_run_whole(tmp_path, monkeypatch, locked):
    run(tmp_path, a="old", b="old")
    replace = Path.replace

    def unless_locked(source, target):
        if tmp_path / locked in (source, target):
            raise PermissionError(13, "In use")
        return replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(InputError, match=f"Cannot replace {locked}"):
        patch.setattr(Path, "replace", unless_locked)
        run(tmp_path, a="new", b="new", c="new")
    assert contents(tmp_path) == {"a": "old", "b": "old"}
    run(tmp_path, a="new")
    assert contents(tmp_path) == {"a": "new"}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/unsubscribe?email=ann%40example.test&token=9f2c", "/unsubscribe?email=…&token=…"),
        ("Start with /s?q=my+illness&page=2. It has", "Start with /s?q=…&page=2. It has"),
        ("/users/ann@example.test/profile", "/users/…@…/profile"),
        ("/reset/3f9a8c77d1e04b6a9c2f", "/reset/3f9a…"),
        ("/o/123e4567-e89b-12d3-a456-426614174000/paid", "/o/123e…/paid"),
        ("/blog/2026/top-10-internationalization-tips?p=123", "/blog/2026/top-10-internationalization-tips?p=123"),
        ("Set log=False; tv=500", "Set log=False; tv=500"),
    ],
)
def test_what_a_report_shows_of_an_address(text, shown):
    assert masked(text) == shown
