"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    found = [(page, code) for page in PAGES for code in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)]
    return [pytest.param(code, id=page.stem) for page, code in found if not code.startswith("make")]


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    (tmp_path / "data").symlink_to(ROOT / "data")
    (tmp_path / "sales.csv").symlink_to(ROOT / "data/simulated_sales.csv")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("code", blocks("python"))
def test_python_examples(workplace, capsys, code):
    exec(code, {})
    printed = capsys.readouterr().out
    assert printed
    assert "No answer" not in printed


@pytest.mark.parametrize("code", blocks("sh"))
def test_command_examples(workplace, code):
    _, *arguments = shlex.split(code)
    subprocess.run([Path(sys.executable).with_name("kikime"), *arguments], check=True)
    assert (workplace / arguments[arguments.index("--out") + 1] / "report.html").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    assert [
        link for link in re.findall(r"\]\(([\w/.]+)\)", page.read_text()) if not (page.parent / link).exists()
    ] == []


def test_the_example_files_are_what_make_data_writes(tmp_path):
    subprocess.run([sys.executable, ROOT / "data/rebuild.py", tmp_path], check=True)
    written = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert written == {path.name: path.read_text() for path in (ROOT / "data").glob("simulated_*.csv")}
