import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kikime import InputError
from kikime.core.reading import files, values
from kikime.core.reading.tables import read_table
from kikime.core.reading.times import times

ROWS = [["日付", "売上", "note"], ["2026-03-01", "1200", "春"], ["2026-03-02", "950", ""], ["2026-03-03", "70", "a b"]]
CLEAN = "".join(",".join(row) + "\n" for row in ROWS)


def assert_clean(path, **options):
    table = read_table(path, expected=["日付", "売上"], **options)
    assert [list(table.cells.columns), *table.cells.to_numpy().tolist()] == ROWS
    return " ".join(table.notes)


def column(cells, read=None):
    return read_table(pd.DataFrame({"x": cells}), read), "x"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp932"])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_encodings_and_separators(write, encoding, separator, newline):
    assert_clean(write(CLEAN.replace(",", separator).replace("\n", newline), encoding=encoding))


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("Sales report\nMarch, 2026\n\n" + CLEAN, "2 title rows"),
        ("# a, b, c, d\n" + CLEAN, "1 title row"),
        (CLEAN.replace("春\n", "春\n\n,,\n"), "2 empty rows"),
        (CLEAN + "合計,2220,\n", "row 5, which is a total"),
        (CLEAN + ",2220,\n", "row 5, which is a total"),
        (CLEAN + "\nSource: the till\n", "1 heading or note line"),
        (CLEAN.replace("春\n", "春\n日付,売上,note\n"), "1 repeated header"),
        (CLEAN + "\n# second\nday,users\n1,2\n", "another table"),
    ],
)
def test_what_is_left_out_is_said(write, text, note):
    assert note in assert_clean(write(text))


def test_other_formats(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    frame = pd.DataFrame(ROWS[1:], columns=ROWS[0])
    frame.to_parquet(tmp_path / "a.parquet")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"about": ["notes"]}).to_excel(book, sheet_name="Cover", index=False)
        frame.astype({"売上": int}).to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    for name in ("a.csv.gz", "a.parquet", "a.xlsx"):
        assert_clean(tmp_path / name)


def test_two_sheets_that_fit_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        for name in ("East", "West"):
            pd.DataFrame(ROWS[1:], columns=ROWS[0]).to_excel(book, sheet_name=name, index=False)
    with pytest.raises(InputError, match="sheet"):
        assert_clean(tmp_path / "a.xlsx")
    assert "West" in assert_clean(tmp_path / "a.xlsx", read={"sheet": "West"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("date,sales\n", "no rows"),
        ("date,sales\n2026-03-01,5\n2026-03-02,1,200\n2026-03-03,7\n", "Row 3 has more cells"),
        ("\0\1\2" * 50, "not text"),
        ('date,sales\n2026-03-01,5\n2026-03-02,"6\n2026-03-03,7\n', "quote"),
    ],
)
def test_broken_files(write, text, message):
    with pytest.raises(InputError, match=message):
        read_table(write(text), expected=["date", "sales"])


def test_names_match_in_any_case_and_width_and_misspelt_ones_get_a_suggestion(write):
    table = read_table(write("Ｓａｌｅｓ,Ad Spend\n1,2\n"))
    assert (table.column("sales"), table.column("ad_spend")) == ("Ｓａｌｅｓ", "Ad Spend")
    with pytest.raises(InputError, match="Did you mean 'Ad Spend'"):
        table.column("ad spnd")
    with pytest.raises(InputError, match="Did you mean 'decimal'"):
        read_table(write("a\n1\n"), {"decimel": ","})


def test_too_many_rows(write, monkeypatch):
    monkeypatch.setattr(files, "MOST_ROWS", 2)
    with pytest.raises(InputError, match="limit is 2"):
        read_table(write(CLEAN))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "12"], [1234, 12]),
        (["1.234,5", "7,25"], [1234.5, 7.25]),
        (["¥1,200", "３００円", "$ 5.50"], [1200, 300, 5.5]),
        (["53%", "100 %"], [0.53, 1]),
        (["(12)", "▲3", "−4", "1e3"], [-12, -3, -4, 1000]),
        (["1 234,5", "N/A", ""], [1234.5, np.nan, np.nan]),
        (["Yes", "no", "TRUE"], [1, 0, 1]),
    ],
)
def test_numbers(cells, expected):
    np.testing.assert_allclose(values.numbers(*column(cells)), expected)


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=5), st.booleans())
def test_formatted_money_reads_back(cents, european):
    marks = str.maketrans(",.", ".,") if european else {}
    cells = [f"{amount / 100:,.2f}".translate(marks) for amount in cents]
    np.testing.assert_allclose(values.numbers(*column(cells)), np.array(cents) / 100)


def test_a_number_with_two_readings_is_refused_until_settled(write):
    path = write("a;b\n1.234;x\n2.500;y\n")
    with pytest.raises(InputError, match=r"row 2.*decimal"):
        values.numbers(read_table(path), "a")
    assert values.numbers(read_table(path, {"decimal": ","}), "a").tolist() == [1234, 2500]


def test_a_word_among_numbers_names_its_row(write):
    with pytest.raises(InputError, match="'b', row 4, holds 'twelve'"):
        values.numbers(read_table(write("Title\na,b\n1,2\n3,twelve\n5,6\n")), "b")


@pytest.mark.parametrize(
    "cells",
    [
        ["2026-03-01", "2026-03-13"],
        ["2026/3/1", "2026/3/13"],
        ["20260301", "20260313"],
        [20260301, 20260313],
        ["2026年3月1日", "２０２６年３月１３日(金)"],
        ["01/03/2026", "13/03/2026"],
        ["3/1/2026 0:00", "3/13/2026"],
        ["01.03.2026", "13.03.2026"],
        ["Mar 1, 2026", "Mar 13, 2026"],
        ["46082", "46094"],
        [1772323200, 1773360000],
        ["1772323200000", "1773360000000"],
        ["2026-03-01T09:00:00+09:00", "2026-03-13T00:00:00Z"],
    ],
)
def test_dates(cells):
    assert times(*column(cells)).utc().tolist() == pd.to_datetime(["2026-03-01", "2026-03-13"]).tolist()


def test_day_and_month_are_never_guessed():
    with pytest.raises(InputError, match="date_format"):
        times(*column(["01/02/2026", "01/03/2026"]))
    settled = times(*column(["01/02/2026", "01/03/2026"], {"date_format": "%d/%m/%Y"}))
    assert settled.clock.tolist() == pd.to_datetime(["2026-02-01", "2026-03-01"]).tolist()


@pytest.mark.parametrize("bad", ["2026-02-30", "soon", ""])
def test_a_bad_date_names_its_row(bad):
    with pytest.raises(InputError, match="row 1"):
        times(*column(["2026-02-27", bad, "2026-03-01"]))


def test_a_dataframe_loses_its_total_row_and_a_reader_called_sum_stays(write):
    frame = pd.DataFrame({"sales": [1, 2, 3]})
    frame.loc["Total"] = frame.sum()
    assert read_table(frame).cells.sales.tolist() == [1, 2, 3]
    assert len(read_table(write("user,item\na,x\nb,y\nsum,z\n"))) == 3


@pytest.mark.parametrize("small", ["965", "0"])
def test_points_that_may_be_thousands_are_refused(small):
    with pytest.raises(InputError, match="could be 1171"):
        values.numbers(*column([small, "1.171", "1.200"]))


def test_a_stray_word_among_yes_and_no_is_the_one_named():
    with pytest.raises(InputError, match="row 2, holds 'maybe'"):
        values.numbers(*column(["yes", "no", "maybe"]))


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M", "%Y-%m-%d %H:%M+09:00", "%s"])
def test_a_long_column_of_times_is_read_in_pieces_as_it_is_whole(monkeypatch, form):
    table, name = column(pd.date_range("2026-03-01", periods=9000, freq="5min").strftime(form))
    whole = times(table, name).utc()
    monkeypatch.setattr("kikime.core.reading.times._PIECE", 2000)
    np.testing.assert_array_equal(times(table, name).utc(), whole)
