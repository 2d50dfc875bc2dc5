"""Orders and dates as shops' files have them."""

import numpy as np
import pandas as pd
import pytest

from kikime import InputError
from kikime.ad_effect.data.prepare import prepare

RNG = np.random.default_rng(0)
MONTHS = pd.DataFrame({"date": pd.date_range("2023-01", periods=30, freq="MS"), "sales": RNG.integers(900, 1100, 30)})
MONTHS["ad"] = (MONTHS.index // 3 == 7).astype(int)
DAYS = np.sort(RNG.integers(0, 150, 900))
ORDERS = pd.DataFrame({"Name": [f"#{1001 + at}" for at in range(900)], "Total": RNG.integers(500, 9000, 900) / 100})
ORDERS["Created at"] = (pd.Timestamp("2025-01-01 10:00") + pd.to_timedelta(DAYS, "D")).strftime("%F %T -0500")
LINES = ORDERS.loc[ORDERS.index.repeat(RNG.integers(1, 4, 900))]


def read(data, **options):
    unset = dict.fromkeys(["region", "treated", "controls", "holidays", "events", "aggregate", "rate", "timezone"])
    usual = unset | {"date": "date", "sales": "sales", "campaigns": "ad", "log": False, "until": None, "read": None}
    return prepare(data, **usual | options)


def daily(lines, tmp_path):
    lines.to_csv(tmp_path / "orders.csv", index=False)
    return read(tmp_path / "orders.csv", sales="Total", aggregate="sum", campaigns={"tv": "2025-03"}).series.sales


@pytest.mark.parametrize("name", ["Name", "Order ID", "Bestellung"])
@pytest.mark.parametrize("later", ["blank", "repeated"])
def test_each_order_counts_once(tmp_path, name, later):
    lines = LINES.assign(Total=LINES.Total.mask(LINES.index.duplicated() & (later == "blank")))
    np.testing.assert_allclose(daily(lines.rename(columns={"Name": name}), tmp_path), np.bincount(DAYS, ORDERS.Total))


def test_lines_with_their_own_amounts_are_added_up(tmp_path):
    lines = LINES.assign(Total=RNG.choice([5, 8, 12, 20], len(LINES)))
    np.testing.assert_allclose(daily(lines, tmp_path), np.bincount(DAYS[lines.index], lines.Total))


def test_one_price_on_every_line_may_be_either(tmp_path):
    with pytest.raises(InputError, match="order's total or the line's"):
        daily(LINES.assign(Total=10), tmp_path)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "columns",
    [
        {"year": "%Y", "month": "%m"},
        {"Monat": "%m", "Jahr": "%Y"},
        {"年": "%Y年", "月": "%m月"},
        {"yr": "%Y", "mo": "%B"},
        {"y": "%Y", "m": "%m", "d": "%d"},
        {"날짜": "%Y년 %m월 %d일"},
        {"when": "%b-%y"},
        {"when": "%Y %b"},
        {"when": "%Y%m"},
    ],
)
def test_months_under_any_name_and_in_any_order(columns, order):
    dates = pd.DataFrame({name: MONTHS.date.dt.strftime(form) for name, form in columns.items()})
    series = read(pd.concat([dates, MONTHS[["sales", "ad"]]], axis=1)[::order]).series
    assert series.timeline.labels.tolist() == MONTHS.date.dt.date.tolist()
    assert series.sales.tolist() == MONTHS.sales.tolist()


@pytest.mark.parametrize(
    ("dates", "first", "unit"),
    [
        ([f"2025-W{week:02}" for week in range(1, 31)], "2024-12-30", "week"),
        ([f"Q{at % 4 + 1} {2018 + at // 4}" for at in range(30)], "2018-01-01", "quarter"),
        ([f"{2018 + at // 4}Q{at % 4 + 1}" for at in range(30)], "2018-01-01", "quarter"),
        ([f"Mar {day}, 2025 11:30:00 PM PST" for day in range(1, 31)], "2025-03-01", "day"),
    ],
)
def test_weeks_quarters_and_zone_names(dates, first, unit):
    timeline = read(MONTHS.drop(columns="date").assign(period=dates)).series.timeline
    assert (timeline.name(0), timeline.unit, len(timeline)) == (first, unit, 30)


@pytest.mark.parametrize(
    "columns",
    [
        {"Datum": [f"{day}. März 2025" for day in range(30, 0, -1)]},
        {"Period": [f"FY{26 - at // 12} P{12 - at % 12}" for at in range(30)]},
        {"day": [f"Jan-{day:02}" for day in range(1, 31)]},
        {"FY": 2023 + MONTHS.index // 12, "month": (MONTHS.index + 3) % 12 + 1},
        {"year": 2023 + (MONTHS.index + 40) // 52, "week": (MONTHS.index + 40) % 52 + 1},
    ],
)
def test_dates_that_cannot_be_read_never_become_row_order(columns):
    frame = pd.DataFrame(columns).join(MONTHS[["sales", "ad"]])
    with pytest.raises(InputError, match=next(iter(columns))):
        read(frame)
    assert not read(frame, date=None).series.timeline.dated


def test_period_numbers_that_count_down_are_turned_round():
    frame = MONTHS.drop(columns="date").assign(t=range(1, 31))[::-1]
    assert read(frame).series.sales.tolist() == MONTHS.sales.tolist()


def test_the_accounting_zero():
    frame = MONTHS.assign(ad=np.where(MONTHS.ad, "$ 1,200.00", " $ -   "))
    assert read(frame).series.exposure["ad"].tolist() == (1200 * MONTHS.ad).tolist()
