"""Machines with little that may be written to, broken compilers, forks and threads; and what a report gives away."""

import multiprocessing
import os
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import numpy as np
import pytest
from packaging.requirements import Requirement

from kikime import ad_effect, bounce_rate, recommender
from kikime.report import run

KIKIME = Path(sys.executable).with_name("kikime")


def test_a_report_holds_no_path_reader_or_token_and_needs_no_home(tmp_path):
    private = "/unsubscribe?email=ann%40example.test&token=s3cr3t"
    sessions = bounce_rate.simulate(sessions=3000, pages=8).drop(columns="true_page_deviation")
    sessions.loc[:600, ["page", "bounced"]] = private, 1
    views = recommender.simulate(readers=100, articles=40, reads=1500)
    views["user"] = "reader" + views.user.astype(str)
    (tmp_path / "home").touch()  # Nothing can be made under a file, even by root.
    env = {name: value for name, value in os.environ.items() if not name.startswith("XDG")} | {
        "HOME": str(tmp_path / "home"),
        "TMPDIR": str(tmp_path / ("too long for a socket " * 5).strip()),
    }
    Path(env["TMPDIR"]).mkdir()
    for command, frame, flags in [("bounce-rate", sessions, ["--method", "fast"]), ("recommend", views, [])]:
        frame.to_csv(tmp_path / "own.csv", index=False)
        subprocess.run([KIKIME, command, tmp_path / "own.csv", "--out", tmp_path / "out", *flags], env=env, check=True)
        page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
        assert "own.csv" in page
        assert not [word for word in (tmp_path.name, "example.test", "s3cr3t", *views.user.unique()) if word in page]
    (notebook,) = (tmp_path / "out").glob("*.ipynb")
    assert not list((tmp_path / "out").glob("*page*"))
    cells = [cell for cell in nbformat.read(notebook, 4).cells if "data = " in cell.source]
    assert [f"data = {str(tmp_path / 'own.csv')!r}" in cell.source for cell in cells] == [True]


def test_the_kernel_binds_nothing_inside_out(tmp_path, monkeypatch):
    def stop(*_, km, **__):
        raise KeyboardInterrupt(Path(km.ip).resolve(), km)

    monkeypatch.setattr("papermill.execute_notebook", stop)
    with pytest.raises(KeyboardInterrupt) as stopped:
        run.run_notebook("01_ad_effect", "ad_effect", {}, tmp_path)
    assert not stopped.value.args[0].is_relative_to(tmp_path)
    assert stopped.value.args[1].transport == "ipc"
    assert not stopped.value.args[1].is_alive()


def test_kernels_work_with_nowhere_to_cache_them():
    from kikime.core.compiled import kernel

    assert kernel(eval("lambda x: x + 1"))(1) == 2  # Numba finds no folder for a function with no file.


@pytest.mark.stan
def test_auto_goes_on_without_a_compiler_that_fails(tmp_path, monkeypatch):
    for name, value in {"CC": "false", "CXX": "false", "XDG_CACHE_HOME": tmp_path, "HOME": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr("kikime.core.stan.methods.why_no_stan", lambda: None)
    with pytest.raises(RuntimeError, match="Stan failed"):
        ad_effect.fit(ad_effect.simulate(), method="stan")
    assert "Stan could not compile" in ad_effect.fit(ad_effect.simulate(), draws=40).notes[-1]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_predictions_in_threads_and_in_a_forked_child():
    views = recommender.simulate(readers=60, articles=30, reads=900)
    model = recommender.fit_ratings(views, sweeps=40)
    expected = model.predict(views)
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(each, expected) for each in pool.map(model.predict, [views] * 12))
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(7 * np.array_equal(model.predict(views), expected))
    )
    child.start()
    child.join(60)
    assert child.exitcode == 7


@pytest.mark.parametrize(("darwin", "has_stan"), [("22.6.0", False), ("23.0.0", True), ("25.1.0", True)])
def test_stan_is_left_out_on_older_macs(darwin, has_stan):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    mac = {
        "sys_platform": "darwin",
        "platform_machine": "arm64",
        "platform_version": f"Darwin Kernel Version {darwin}:",
    }
    wanted = [
        each for each in map(Requirement, project["dependencies"]) if "stan" in each.name and each.marker.evaluate(mac)
    ]
    assert len(wanted) == 2 * has_stan
