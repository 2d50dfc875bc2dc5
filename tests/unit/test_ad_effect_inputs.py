import numpy as np
import pandas as pd
import pytest

from kikime import InputError, ad_effect
from kikime.ad_effect import simulate

DATES = "2025-07-20..2025-09-07"


def fit(frame, **options):
    return ad_effect.fit(frame, method="fast", **options)


def assert_same(one, other, scale=1.0):
    """Rounding can change which proposals are taken, so allow the noise of two runs with an ESS of 400 or more."""
    lift, expected = one.summary().loc["lift"] / scale, other.summary().loc["lift"]
    np.testing.assert_allclose(lift[["mean", "sd"]], expected[["mean", "sd"]], atol=0.2 * expected["sd"])


def test_the_same_call_twice_and_rows_out_of_order(classic):
    pd.testing.assert_frame_equal(fit(simulate().sample(frac=1, random_state=0)).summary(), classic.summary())


def test_a_range_includes_both_ends(classic):
    pd.testing.assert_frame_equal(fit(simulate(), campaigns={"ad": DATES}).summary(), classic.summary())


def test_gaps_stay_missing_and_are_counted():
    frame = simulate()
    frame.loc[[30, 220], "sales"] = np.nan
    result = fit(frame.drop([10, 11, 230]))
    assert np.flatnonzero(result.periods().sales.isna()).tolist() == [10, 11, 30, 220, 230]
    assert "missing for 5 days (3 with no row)" in " ".join(result.notes)
    assert_same(result, fit(frame.assign(sales=frame.sales.mask(frame.index.isin([10, 11, 230])))))


@pytest.mark.parametrize("scale", [1e9, 1e-6])
def test_scaled_sales_give_the_scaled_answer(classic, scale):
    assert_same(fit(simulate().assign(sales=lambda rows: rows.sales * scale)), classic, scale)


def test_a_negative_baseline_has_a_lift_and_no_percentage(classic):
    result = fit(simulate().assign(sales=lambda rows: rows.sales - 100))
    assert_same(result, classic)
    assert "lift_percent" not in result.summary().index
    assert "%," not in result.headline.partition("(")[0]


def test_blank_spend_is_zero_and_the_effect_is_per_unit(classic):
    result = fit(simulate().assign(ad=lambda rows: (rows.ad * 500).replace(0, np.nan)))
    assert_same(result, classic)
    assert result.summary().loc["effect[ad]", "mean"] * 500 * 50 == pytest.approx(
        result.summary().loc["lift", "mean"], rel=5e-3
    )


def test_orders_are_summed_and_a_repeated_daily_figure_is_not(classic):
    frame = simulate().assign(ad=lambda rows: rows.ad * 7)
    orders = frame.loc[frame.index.repeat(1 + frame.index % 3)]
    orders = orders.assign(sales=orders.sales / (1 + orders.index % 3), date=orders.date + pd.Timedelta(hours=9))
    assert_same(fit(orders, aggregate="sum"), classic)


@pytest.mark.parametrize(
    ("frequency", "dates", "shares"),
    [
        ("7D", "2020-12-31..2021-01-14", [6 / 7, 1, 2 / 7]),
        ("MS", "2021-04-16..2021-05-31", [0.5, 1]),
        ("ME", "2021-04", [1]),
    ],
)
def test_weeks_and_months_are_covered_pro_rata(frequency, dates, shares):
    frame = simulate(periods=110, start=0, effect=[]).assign(
        date=pd.date_range("2020-01-01", periods=110, freq=frequency)
    )
    result = fit(frame, campaigns={"tv": dates})
    assert [share for share in result.periods()["exposure[tv]"] if share] == pytest.approx(shares)
    assert result.spec.cycles == ("yearly",)
    assert "whatever else" not in result.headline


def test_no_dates_and_dates_under_another_name(classic):
    undated = fit(simulate().drop(columns="date"), campaigns={"ad": "200..249"}, seasonality=7)
    assert_same(undated, classic)
    assert_same(fit(simulate().rename(columns={"date": "Tag"}).iloc[::-1]), classic)


def test_days_when_the_shop_is_always_shut_add_no_lift():
    frame = simulate()
    result = fit(frame[frame.date.dt.day_of_week < 5], campaigns={"ad": DATES})
    assert result.campaigns().loc["ad", "periods"] == 35


def test_a_campaign_still_running_gives_the_lift_to_date():
    frame = simulate()
    planned = fit(frame.assign(sales=frame.sales.where(frame.index < 230)))
    assert "to date" in planned.headline
    assert_same(planned, fit(frame.head(230), campaigns={"ad": "2025-07-20.."}))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"sales": 5.0}, {}, "constant"),
        ({"ad": 1}, {}, "always on"),
        ({"ad": 0}, {}, "never on"),
        ({"ad": lambda rows: -rows.ad}, {}, "row 200.*negative"),
        ({"twin": lambda rows: 3 * rows.ad}, {"controls": "twin"}, "'campaign ad' is the same as.*'twin'"),
        ({"twin": lambda rows: rows.ad}, {"campaigns": ["ad", "twin"]}, "twin.*'campaign ad'"),
        ({}, {"events": DATES}, "event"),
        ({}, {"events": {"sale": ("2025-08-01", "2025-08-09")}}, "two bare dates"),
        ({"date": lambda rows: rows.date.mask(rows.index == 8, rows.date[7])}, {}, "row 8.*twice.*aggregate"),
        ({"web": lambda rows: rows.true_level.mask(rows.index == 4)}, {"controls": "web"}, "'web', row 4, is empty"),
        ({"sales": lambda rows: rows.sales.mask(rows.index == 9, -1)}, {"log": True}, "row 9.*above zero"),
        ({"date": lambda rows: rows.date.astype(str).replace("2025-02-01", "0225-02-01")}, {}, "row 31"),
        ({"date": lambda rows: rows.date.astype(str).replace("2025-02-01", "2052-02-01")}, {}, "row 31.*mistyped"),
        ({}, {"campaigns": {"tv": "2025-03-09..2025-03-01"}}, "ends before"),
        ({}, {"campaigns": {"tv": ("2025-03-01", "2025-03-09")}}, "two bare dates"),
        ({}, {"campaigns": {str(i): DATES for i in range(51)}}, "limit is 50"),
        ({}, {"sales": "sale"}, "Did you mean 'sales'"),
        ({}, {"shape": "flexibel"}, "Did you mean 'flexible'"),
        ({}, {"holidays": "XX"}, "country code"),
    ],
)
def test_what_has_no_answer_is_refused_by_name(change, options, message):
    with pytest.raises(InputError, match=message):
        fit(simulate().assign(**change), **options)


def test_an_empty_order_makes_its_day_unknown():
    orders = pd.concat([simulate()] * 2, ignore_index=True)
    orders.loc[210, "sales"] = np.nan
    assert np.flatnonzero(fit(orders, aggregate="sum").periods().sales.isna()).tolist() == [210]


@pytest.mark.parametrize(
    ("name", "form", "read"),
    [("When", "%d %b %Y", None), ("When", "%b %d, %Y", None), ("date", "%d/%m/%Y %H:%M +0900", "%d/%m/%Y %H:%M %z")],
)
def test_dates_as_text_newest_first(classic, name, form, read):
    frame = simulate().iloc[::-1]
    frame = frame.assign(date=frame.date.dt.strftime(form)).rename(columns={"date": name})
    result = fit(frame, campaigns={"ad": "Jul 20, 2025..Sep 7, 2025"}, read={"date_format": read})
    pd.testing.assert_frame_equal(result.summary(), classic.summary())
