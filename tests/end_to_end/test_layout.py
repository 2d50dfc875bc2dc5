"""Nothing in a report is cut off or tiny, on a phone or on A4, whatever the names."""

import html
import json
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from matplotlib.text import Text

from kikime import ad_effect, bounce_rate, recommender
from kikime.core.plotting import labels
from kikime.report.cells import show
from kikime.report.page import render

NAMES = {
    "tv": "National television, prime time (gross JPY)",
    "search": "交通広告・屋外ビジョン首都圏および関西圏の主要駅",
    "social": "검색 광고 브랜드 및 일반 키워드",
    "print": "print_and_inserts_regional_newspapers_spend",
}
PHONE = 390 - 32  # Inside the page's padding.
MEASURE = """const page = this.contentDocument, texts = [...page.querySelectorAll('main *')].filter(
  each => each.checkVisibility() && each.textContent.trim() && !each.children.length);
document.body.textContent = JSON.stringify([
  Math.max(page.documentElement.scrollWidth, ...texts.map(each => each.getBoundingClientRect().right)),
  Math.min(...texts.map(each => parseFloat(getComputedStyle(each).fontSize)))])"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("width", [390, 718])  # A phone, and A4 inside its margins.
def test_no_table_or_formula_overflows_and_no_text_is_tiny(tmp_path, width):
    names = [f"/{'long-address/' * 12}{at}" for at in range(3)]
    tables = [pd.DataFrame(-123_456_789.0, names, [f"column_{at}" for at in range(count)]) for count in range(1, 14)]
    cells = [
        nbformat.v4.new_code_cell(outputs=[nbformat.v4.new_output("display_data", {"text/html": show(*tables).html})])
    ]
    for notebook in (Path(__file__).parents[2] / "notebooks").glob("*.ipynb"):
        cells += nbformat.read(notebook, 4).cells
    framed = html.escape(render(nbformat.NotebookNode(cells=cells)))
    (tmp_path / "page.html").write_text(
        f'<meta charset=utf-8><iframe width={width} srcdoc="{framed}" onload="{MEASURE}"></iframe>'
    )
    flags = ["--headless", "--no-sandbox", "--hide-scrollbars", f"--user-data-dir={tmp_path}", "--dump-dom"]
    shown = subprocess.run(["chromium", *flags, (tmp_path / "page.html").as_uri()], capture_output=True, check=True)
    right, smallest = json.loads(shown.stdout.decode().split("<body>")[1].split("</body>")[0])
    assert right == width
    assert smallest >= 11


def mix_figures():
    frame = ad_effect.simulate_mix().rename(columns=NAMES | {"sales": "Net revenue after returns and discounts"})
    frame[frame.select_dtypes("number").columns] *= 1000
    mix = ad_effect.fit(
        frame,
        sales="Net revenue after returns and discounts",
        campaigns=list(NAMES.values()),
        shape="constant",
        method="fast",
    )
    return [mix.plot(), mix.allocate().plot(), *map(mix.plot, ["response", "split", "data", "zoom", "trace"])]


def campaign_figures():
    lift = ad_effect.fit(ad_effect.simulate(), campaigns={NAMES["search"]: "2025-07-20..2025-09-07"}, method="fast")
    return [lift.plot(), lift.plot("zoom"), lift.placebo().plot()]


def bounce_figures():
    sessions = bounce_rate.simulate(sessions=3000, pages=12).drop(columns="true_page_deviation")
    sessions = sessions.assign(page=f"/{NAMES['search']}" + sessions.page).rename(columns={"desktop": NAMES["tv"]})
    drivers = bounce_rate.fit(sessions, covariates=[NAMES["tv"], "returning"], method="fast")
    return list(map(drivers.plot, ["ranking", "points", "coefficients", "rates", "roc"]))


def recommender_figures():
    shelf = recommender.fit(recommender.simulate(readers=100, articles=40, reads=1500))
    return list(map(shelf.plot, ["backtest", "weights", "ageing"]))


def assert_legible(figure):
    figure._repr_png_()
    drawn = figure.get_tightbbox(bbox_extra_artists=None).transformed(figure.dpi_scale_trans)
    titles = [vars(axes)["_left_title"] for axes in figure.axes] + [axes.xaxis.label for axes in figure.axes]
    for box in [drawn, *(each.get_window_extent() for each in titles if each.get_text())]:
        assert -1 <= box.x0 < box.x1 <= figure.bbox.x1 + 1, figure
        assert -1 <= box.y0 < box.y1 <= figure.bbox.y1 + 1, figure
    for axes in figure.axes:
        low, high = axes.get_xlim()
        ticks = [each for each in axes.get_xticklabels() if low <= each.get_position()[0] <= high and each.get_text()]
        assert all(one.x1 < two.x0 for one, two in pairwise(each.get_window_extent() for each in ticks)), figure
        names = [each.get_window_extent() for each in axes.get_yticklabels()] * bool(axes.yaxis_inverted())
        assert all(one.y0 > two.y1 - 3 for one, two in pairwise(names)), figure


@pytest.mark.parametrize("figures", [mix_figures, campaign_figures, bounce_figures, recommender_figures])
def test_charts_hold_their_text_at_both_widths(figures):
    for figure in figures():
        assert_legible(figure)
        figure.narrow()
        assert_legible(figure)
        points = min(each.get_fontsize() for each in figure.findobj(Text) if each.get_text() and each.get_visible())
        assert points / 72 * PHONE / figure.get_figwidth() >= 11


def test_long_addresses_keep_distinct_labels():
    names = [f"/shop/products/clothing/{kind}/all-the-latest-arrivals/index.html" for kind in ("men", "women", "kids")]
    assert len(set(labels(names))) == 3
    names = [f"/{'ファッション' * 4}/{kind}/{'新着アイテム' * 4}" for kind in ("男", "女", "子")]
    assert len(set(labels(names))) == 3


def test_tables_speak_in_words_and_leave_users_names_alone():
    summary = pd.DataFrame({"mean": 1.5, "sd": 0.1}, ["half_life[my_tv]", "sd_level", "my_control"])
    pages = pd.DataFrame({"sessions": 12345, "raw_rate": 0.617, "probability_worst_ten": 1.0, "item": 12345}, ["ar1"])
    cells = [each.split("<")[0] for each in show(summary, pages).html.split('">')]
    assert {"half-life: my_tv", html.escape("sd of the level's steps"), "my_control"} <= set(cells)
    assert {"ar1", "12,345", "61.7%", "&gt;99%", "12345"} <= set(cells)


def test_prose_that_may_not_apply_is_folded_in_jupyter():
    notebooks = (Path(__file__).parents[2] / "notebooks").glob("*.ipynb")
    cells = [cell for each in notebooks for cell in nbformat.read(each, 4).cells if "prose(" in cell.source]
    assert cells
    assert all(cell.metadata.jupyter.source_hidden for cell in cells)
