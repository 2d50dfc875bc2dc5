"""No row is lost or doubled without a refusal."""

import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kikime import InputError
from kikime.core.reading import files, tables, values
from kikime.core.reading.tables import read_table

NAMES = ["page", "sessions", "bounces"]
RNG = np.random.default_rng(0)
PAGES = [(f"/p{at}", int(n), int(RNG.binomial(n, 0.5))) for at, n in enumerate(RNG.integers(20, 400, 30))]
SOURCES = [(name.replace("/p", "site"), *counts) for name, *counts in PAGES]


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def total(label, rows, factor=1):
    return (label, *(round(factor * sum(row[at] for row in rows)) for at in (1, 2)))


def read_back(path):
    table = read_table(path, expected=NAMES)
    return list(zip(table.cells.page, *(values.numbers(table, name) for name in NAMES[1:]), strict=True))


def test_a_stray_quote_that_swallows_rows_is_refused(write):
    rows = [[f"title {at}", at + 1, 0] for at in range(1000)]
    rows[198][0], rows[698][0] = '"We will win', 'Review: "Dune"'
    for separator in "\t,;":
        with pytest.raises(InputError, match="quote in row 200 is not closed"):
            read_back(write(lines([NAMES, *rows], separator)))


def test_a_quoted_cell_may_hold_lines_and_commas(write):
    assert len(read_back(write('page,sessions,bounces\n"One, two,\nthree, four",5,1\n/b,6,2\n'))) == 2


@pytest.mark.parametrize(
    "gap", ["\nBlog\n", "\n# Blog\n", ",,\nBlog,,\n", "\nBlog\nMarch\n\n", "\npage,sessions,bounces\n"]
)
def test_rows_run_on_after_a_heading(write, gap):
    assert read_back(write(lines([NAMES, *PAGES[:20]]) + gap + lines(PAGES[20:]))) == PAGES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines([NAMES, *PAGES[:20], [], ["Blog", *NAMES[1:]], *PAGES[20:]]), "same columns"),
        (lines([NAMES, *PAGES[:20], [], ["Mobile"], NAMES, *PAGES[20:]]), "same columns"),
        (lines([*PAGES[:3], NAMES, *PAGES[3:]]), "above the header"),
    ],
)
def test_lines_that_look_like_data_are_never_left_out_on_a_note(write, text, message):
    with pytest.raises(InputError, match=message):
        read_back(write(text))


@pytest.mark.parametrize("rows", [PAGES, SOURCES], ids=["addresses", "words"])
@pytest.mark.parametrize("label", ["Total (all pages)", "Gesamtsumme", "합계", "Итого", ""])
@pytest.mark.parametrize("layout", ["last", "first", "estimated", "pivot", "compact pivot", "subtotals alone"])
def test_totals_are_known_by_their_arithmetic(write, rows, label, layout):
    groups = [rows[:12], rows[12:13], rows[13:]]
    below = [row for group in groups for row in [*group, total(label, group)]]
    above = [row for group in groups for row in [total(label, group), *group]]
    body = {
        "last": [*rows, total(label, rows)],
        "first": [total(label, rows), *rows],
        "estimated": [*rows, total(label, rows, 0.99)],
        "pivot": [*below, total(label, rows)],
        "compact pivot": [*above, total(label, rows)],
        "subtotals alone": below,
    }[layout]
    assert read_back(write(lines([NAMES, *body]))) == rows
    assert len(read_table(pd.DataFrame(body, columns=NAMES))) == len(rows)


def test_rows_that_add_up_by_chance_stay():
    rng = np.random.default_rng(0)
    for trial in range(300):
        sessions = np.sort(rng.zipf(1.6, rng.integers(3, 40)))[:: rng.choice([1, -1])]
        names = [f"{'/' * (trial % 2)}p{at}" for at in range(len(sessions))]
        names[rng.integers(len(names))] = "(not set)"
        frame = pd.DataFrame({"page": names, "sessions": sessions, "bounces": rng.binomial(sessions, 0.5)})
        assert len(read_table(frame)) == len(frame)


@pytest.mark.parametrize("pattern", [[6, 6, 6, 6], [1, 2, 3], [10, 20, 30], [5, 5]])
def test_a_column_that_repeats_a_pattern_makes_no_subtotals(pattern):
    frame = pd.DataFrame(SOURCES * 4, columns=NAMES).assign(number=np.resize(pattern, 120))
    assert len(read_table(frame)) == len(read_table(frame[["page", "number"]])) == 120


@settings(max_examples=150)
@given(
    st.lists(
        st.sampled_from(["blank", "heading", "comment", "header", "subtotal", "quote", "quoted", "none"]),
        min_size=6,
        max_size=6,
    ),
    st.sampled_from(["Total", "Gesamtsumme", "합계", "", None]),
    st.sampled_from(",;\t"),
)
def test_no_arrangement_loses_or_doubles_a_row(tmp_path_factory, breaks, label, separator):
    body, since = [NAMES], []
    for at, kind in enumerate(breaks):
        group = [list(row) for row in PAGES[5 * at : 5 * at + 5]]
        group[1][0] = {"quote": '"{}', "quoted": '"{}"'}.get(kind, "{}").format(group[1][0])
        since += group
        gaps = {"blank": [[]], "heading": [[], ["Blog"]], "comment": [["# a note"]], "header": [NAMES]}
        body += group + (gaps | {"subtotal": [total("Zwischensumme", since)]}).get(kind, [])
        since *= kind != "subtotal"
    path = tmp_path_factory.mktemp("rows") / "file.csv"
    path.write_text(lines(body + ([] if label is None else [total(label, PAGES)]), separator), encoding="utf-8")
    try:
        assert read_back(path) == PAGES
    except InputError:
        assert "quote" in breaks


def test_an_error_cell_in_a_workbook_is_no_blank(tmp_path):
    book = openpyxl.Workbook()
    for row in [["date", "spend"], ["2026-03-01", 5], ["2026-03-02", "#REF!"], ["2026-03-03", 7]]:
        book.active.append(row)
    book.active["XFD1"] = "stray"
    book.save(tmp_path / "a.xlsx")
    table = read_table(tmp_path / "a.xlsx", expected=["date", "spend"])
    assert table.names == ["date", "spend", "stray"]
    with pytest.raises(InputError, match="row 3, holds '#REF!'"):
        values.numbers(table, "spend")


def test_a_zip_of_one_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("export/pages.csv", lines([NAMES, *PAGES]))
        archive.writestr("__MACOSX/export/._pages.csv", "")
    assert read_back(tmp_path / "a.zip") == PAGES
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("other.csv", "a")
    with pytest.raises(InputError, match="holds 2 files"):
        read_back(tmp_path / "a.zip")


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_too_many_bytes_are_refused_before_they_are_read(tmp_path, monkeypatch, name):
    text = lines([NAMES, *PAGES]).encode()
    (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
    monkeypatch.setattr(files, "MOST_BYTES", len(text) - 1)
    monkeypatch.setattr(files, "_PIECE", None)
    with pytest.raises(InputError, match="or more bytes"):
        read_back(tmp_path / name)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_large_file_keeps_only_the_columns_in_use(tmp_path, monkeypatch, name):
    frame = pd.DataFrame(PAGES * 40, columns=NAMES).assign(agent=[f"é {at}" for at in range(1200)], day="2026-03-01")
    frame.to_csv(tmp_path / name, index=False) if name == "a.csv" else frame.to_parquet(tmp_path / name)
    monkeypatch.setattr(tables, "_LARGE", 0)
    monkeypatch.setattr(files, "_PIECE", 4096)
    table = read_table(tmp_path / name, expected=NAMES).take(slice(1000, None))
    assert list(table.cells) == [*NAMES, "day"]
    assert table.cells[table.column("Agent")].tolist() == frame.agent[1000:].tolist()


def test_blank_lines_between_rows_cost_no_loop_over_them(write, monkeypatch):
    calls = []
    monkeypatch.setattr(
        "kikime.core.reading.layout.matches", lambda row, names: calls.append(1) or frozenset(row) & names
    )
    assert read_back(write(lines([NAMES, *PAGES * 100]).replace("\n", "\n\n"))) == PAGES * 100
    assert len(calls) < 300
