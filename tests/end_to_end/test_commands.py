"""The commands, and through them the notebooks under papermill."""

import re
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path

import nbformat
import pandas as pd
import papermill
import pytest
from bs4 import BeautifulSoup

import kikime
from kikime import ad_effect, bounce_rate, cli, ga4, recommender
from kikime.core.errors import Option
from kikime.core.writing.staging import whole_folder

ROOT = Path(__file__).parents[2]
KIKIME = Path(sys.executable).with_name("kikime")
HOSTILE = '=<script>alert("x")</script> $\\nope{$ **売上**'


def run(*arguments, cwd):
    return subprocess.run([KIKIME, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, check=False)


def report_in(folder):
    page = BeautifulSoup((folder / "report.html").read_text(encoding="utf-8"), "html.parser")
    assert not page.find_all(["script", "link", "iframe"])
    assert all(image["src"].startswith("data:") for image in page.find_all("img"))
    return page


@pytest.mark.parametrize(
    ("command", "table"), [("ad-effect", "periods"), ("bounce-rate", "ranking_page"), ("recommend", "recommendations")]
)
def test_each_notebook_runs_its_example(tmp_path, command, table):
    done = run(command, "--out", "out {x}", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    out = tmp_path / "out {x}"
    page, result = report_in(out), kikime.load(out / "result.kikime")
    assert [path.name for path in tmp_path.iterdir()] == [out.name]
    assert page.main.find().name == "h1"
    assert page.find(class_="headline").text == result.headline
    assert "SIMULATED" in page.find(class_="scope").text
    assert len(page.find_all("img")) >= 4
    assert page.find("math")
    assert len(pd.read_csv(out / f"{table}.csv")) >= 300
    nbformat.validate(nbformat.read(next(out.glob("*.ipynb")), 4))


def hostile_job(command, folder):
    if command == "ad-effect":
        frame = ad_effect.simulate()[["date", "sales", "ad"]].rename(columns={"ad": HOSTILE})
        flags = [f"--campaigns={HOSTILE}", "--method", "fast", "--cost", "20", "--margin", "0.3"]
    elif command == "bounce-rate":
        frame = bounce_rate.simulate(sessions=3000, pages=8).drop(columns="true_page_deviation")
        frame, flags = frame.assign(page=HOSTILE[:30] + frame.page), ["--method", "fast"]
    else:
        frame = recommender.simulate(readers=100, articles=40, reads=1500).drop(columns="true_affinity")
        pd.DataFrame({"item": range(1, 41), "title": HOSTILE}).to_csv(folder / "items.csv", index=False)
        flags = ["--items", "items.csv"]
    frame.to_csv(folder / "own.csv", index=False, encoding="cp932")
    return [command, "own.csv", *flags, "--out", "out"]


@pytest.mark.parametrize("command", ["ad-effect", "bounce-rate", "recommend"])
def test_own_files_run_and_their_text_stays_text(tmp_path, command):
    done = run(*hostile_job(command, tmp_path), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    text = report_in(tmp_path / "out").text
    assert HOSTILE[:30] in text
    assert not re.search("SIMULATED|classic example|subsample would", text)
    for table in (tmp_path / "out").glob("*.csv"):
        assert not re.search(r'(^|,)"?=', table.read_text(encoding="utf-8-sig"), re.MULTILINE)


def test_a_mix_takes_a_budget_a_plan_and_an_experiment(tmp_path, write):
    ad_effect.simulate_mix()[["date", "sales", "tv", "social"]].rename(columns={"tv": HOSTILE}).to_csv(
        tmp_path / "own.csv"
    )
    pd.DataFrame({HOSTILE: [1000, 0], "social": 5}).to_csv(tmp_path / "plan.csv", index=False)
    test = ["--experiments", "channel=social", "dates=2024-01..2024-06", "lift=170,000", "sd=40000"]
    flags = [f"--campaigns={HOSTILE}", "--campaigns", "social", "--budget", "90,000", "--plan", "plan.csv", *test]
    done = run("ad-effect", "own.csv", *flags, "--shape", "constant", "--margin", 0.3, "--out", "out", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert [each.text for each in report_in(tmp_path / "out").find_all("h2")][:2] == [
        "Each channel",
        "Where the budget should go",
    ]
    assert pd.read_csv(tmp_path / "out/allocation.csv").planned.sum() == pytest.approx(90_000)
    assert pd.read_csv(tmp_path / "out/forecast.csv")["exposure[social]"].tolist() == [5, 5]
    assert kikime.load(tmp_path / "out/result.kikime").series.experiments[0].lift == 170_000


def test_japanese_korean_and_dollar_signs_draw():
    lift = ad_effect.fit(ad_effect.simulate(), campaigns={"_春 $\\nope{$": "2025-07-20..2025-09-07"}, method="fast")
    sessions = bounce_rate.simulate(sessions=500, pages=5)
    drivers = bounce_rate.fit(sessions.assign(page="記事 기사 $\\nope{$" + sessions.page), method="fast")
    with warnings.catch_warnings(action="error", category=UserWarning):  # Matplotlib warns of a missing glyph.
        assert all(figure._repr_png_() for figure in (lift.plot("zoom"), lift.plot("trace"), drivers.plot("ranking")))


def test_an_unreliable_fit_has_its_own_exit_code_and_no_answer(tmp_path):
    done = run(
        "ad-effect", ROOT / "data/simulated_sales.csv", "--method", "fast", "--draws", 40, "--out", ".", cwd=tmp_path
    )
    assert done.returncode == cli.UNRELIABLE
    assert report_in(tmp_path).find(class_="headline").text.startswith("No answer")
    assert "What to do" not in report_in(tmp_path).text


def last_weeks_report(folder):
    with whole_folder(folder) as scratch:
        (scratch / "report.html").write_text("last week's")
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_bad_input_gives_one_line_and_keeps_the_last_report(tmp_path):
    before = last_weeks_report(tmp_path)
    done = run("ad-effect", ROOT / "data/simulated_sales.csv", "--sales", "sale", "--out", ".", cwd=tmp_path)
    assert done.returncode == cli.BAD_INPUT
    message = "There is no column 'sale' in simulated_sales.csv. Did you mean 'sales'? Name it with --sales."
    assert done.stderr == f"kikime: {message}\n"
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("command", "text", "advice"),
    [
        ("ad-effect", "date,sales\n", "kikime: There are no rows of data in file.csv.\n"),
        ("recommend", "user,item\n time=None,b\n", "Name it with --time, or rank on taste alone with --time none."),
    ],
)
def test_every_input_error_has_its_exit_code_and_speaks_in_flags(tmp_path, write, command, text, advice):
    done = run(command, write(text), cwd=tmp_path)
    assert done.returncode == cli.BAD_INPUT
    assert advice in done.stderr


@pytest.mark.parametrize(
    ("option", "in_python", "flag"),
    [
        (Option("outcome_kind"), "outcome_kind=", "--outcome-kind"),
        (Option("log", False), "log=False", "--no-log"),
        (Option("seasonality", None), "seasonality=None", "--seasonality none"),
        (Option("read", {"sheet": "West side"}), "read={'sheet': 'West side'}", "--read 'sheet=West side'"),
    ],
)
def test_each_interface_spells_an_option_its_own_way(option, in_python, flag):
    assert (str(kikime.InputError("Use ", option)), cli._as_flag(option)) == (f"Use {in_python}", flag)


@pytest.mark.usefixtures("ctrl_c_works")
def test_an_interrupted_command_keeps_the_last_report(tmp_path):
    before = last_weeks_report(tmp_path)
    with subprocess.Popen([KIKIME, "recommend", "--out", tmp_path], stderr=subprocess.PIPE, text=True) as command:
        while len(list(tmp_path.iterdir())) == len(before) and command.poll() is None:
            time.sleep(0.1)
        time.sleep(2)
        command.send_signal(signal.SIGINT)
        assert "Traceback" not in command.communicate(timeout=60)[1]
    assert command.returncode == cli.INTERRUPTED
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ad-efect"], "Did you mean 'ad-effect'"),
        (["ad-effect", "--holiday", "JP"], "Did you mean '--holidays'"),
        (["recommend", "--read", "decimal"], "name=value"),
    ],
)
def test_misspelt_flags(capsys, arguments, message):
    assert cli.main(arguments) == cli.BAD_INPUT
    assert message in capsys.readouterr().err


def test_plain_papermill_refuses_a_misspelt_parameter():
    with pytest.raises(papermill.PapermillExecutionError, match="Did you mean 'holidays'"):
        papermill.execute_notebook(ROOT / "notebooks/01_ad_effect.ipynb", None, {"holiday": "JP"}, progress_bar=False)


def test_a_wrong_column_in_a_notebook_is_one_line_that_names_the_parameter():
    with pytest.raises(papermill.PapermillExecutionError) as failed:
        papermill.execute_notebook(ROOT / "notebooks/01_ad_effect.ipynb", None, {"campaigns": "tv"}, progress_bar=False)
    (line,) = failed.value.traceback
    assert "campaigns=" in line


def test_help_imports_nothing_heavy():
    code = "import sys, kikime.cli; print({'numpy', 'pandas', 'papermill'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_raw_events_make_a_report_on_a_change(tmp_path):
    ga4.simulate(tmp_path / "events", sessions=4000, days=6)
    on = ga4.sessions(tmp_path / "events").date.median().date()
    done = run("bounce-change", "events", "--on", on, "--method", "fast", "--out", "out", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert report_in(tmp_path / "out").h1.text == "Why did the bounce rate move?"


def test_the_sql_command_names_the_table(capsys):
    assert cli.main(["ga4", "sql", "sales", "--events", "shop.analytics.events_*"]) == 0
    assert "`shop`.`analytics`.`events_*`" in capsys.readouterr().out
