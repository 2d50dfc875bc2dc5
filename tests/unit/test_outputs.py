import pandas as pd
import pytest

from kikime import InputError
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
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a": "slow", "b": "slow", "mine": "mine"}


def test_an_output_never_replaces_an_input(tmp_path):
    own = tmp_path.resolve() / "summary.csv"
    own.write_text("mine")
    with pytest.raises(InputError, match="replace your input"), whole_folder(tmp_path, protect=[str(own)]) as scratch:
        (scratch / "summary.csv").write_text("ours")
    assert own.read_text() == "mine"
