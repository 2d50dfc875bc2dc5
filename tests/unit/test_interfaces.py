import inspect
from pathlib import Path

import nbformat
import papermill
import pytest

from kikime import ad_effect, bounce_rate, cli, recommender

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


@pytest.mark.parametrize(
    ("command", "study"),
    [
        ("ad-effect", ad_effect.fit),
        ("plan-test", ad_effect.plan_test),
        ("bounce-rate", bounce_rate.fit),
        ("bounce-change", bounce_rate.change),
        ("recommend", recommender.fit),
    ],
)
def test_a_keyword_has_one_name_in_python_in_the_notebook_and_as_a_flag(command, study):
    notebook, flags = cli._COMMANDS[command].notebook, cli._COMMANDS[command].flags
    parameters = set(papermill.inspect_notebook(NOTEBOOKS / f"{notebook}.ipynb"))
    assert parameters == {"data", *(name for name, _, _ in flags)}
    assert parameters >= set(inspect.signature(study).parameters)


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_are_stored_without_outputs(path):
    assert not any(cell.get("outputs") for cell in nbformat.read(path, 4).cells)
