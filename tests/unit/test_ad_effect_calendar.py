"""What is said and refused about closed days, unfinished periods and rates. The recovery tests check the lifts."""

import numpy as np
import pandas as pd
import pytest
import sales_calendars as shops
from sales_calendars import shop

from kikime import InputError, ad_effect


def fit(frame, **options):
    return ad_effect.fit(frame, method="fast", **frame.attrs.get("options", {}) | options)


def test_a_closed_day_is_the_same_as_a_zero_a_blank_or_no_row():
    frame = shops.closed_sundays(0)
    zeros = fit(frame)
    closed = zeros.periods().query("closed")
    assert closed.date.tolist() == frame.date[frame.sales == 0].tolist()
    assert not closed[["lift", "baseline"]].to_numpy().any()
    for other in (frame[frame.sales > 0], frame.replace({"sales": {0: np.nan}})):
        row, expected = (each.summary().loc["lift"] for each in (fit(other), zeros))
        assert row["mean"] == pytest.approx(expected["mean"], abs=0.25 * expected["sd"])
    assert fit(frame, log=True).reliable


@pytest.mark.parametrize("pace", [0.1, 0.4, 2, 6])
@pytest.mark.parametrize("amounts", ["equal", "varied"])
def test_a_small_shops_zeros_are_sales(pace, amounts):
    rng = np.random.default_rng(0)
    orders = rng.poisson(pace, 400)
    sales = 1500.0 * orders if amounts == "equal" else rng.gamma(2 * orders, 750)
    periods = fit(shop(0, days=400).assign(sales=sales)).periods()
    assert not periods.closed.any()
    assert periods.sales.tolist() == sales.tolist()


def test_a_gap_in_the_orders_that_is_too_long_is_unknown():
    orders = shops.rare_orders(0)
    result = fit(orders[~orders.index.isin(range(60, 120))])
    unknown = result.periods().set_index("date").sales.isna()
    assert unknown["2025-03-02":"2025-04-30"].all()
    assert not unknown["2025-06-01":].any()
    assert "too long a gap" in " ".join(result.notes)


def test_future_zeros_are_not_sales_even_under_a_running_campaign():
    frame = shop(0, length=60).assign(sales=lambda rows: rows.sales * (rows.index < 230))
    result = fit(frame)
    assert result.periods().sales[230:].isna().all()
    assert "to date" in result.headline


def test_an_unfinished_last_month_is_left_out_or_refused():
    assert "may be unfinished, so it is left out" in fit(shops.unfinished_month_after_a_campaign(0)).headline
    with pytest.raises(InputError, match=r"may be unfinished.*until="):
        fit(shops.unfinished_month(0), until=None)
    whole = fit(shops.unfinished_month(0), until="2026-12-31")
    assert whole.summary().loc["lift", "upper"] < -15_000


def test_dates_cover_an_unfinished_month_as_far_as_its_sales_do():
    frame = shops.unfinished_month(0)
    by_dates = fit(frame, campaigns={"ad": "2026-12-01..2026-12-20"})
    pd.testing.assert_frame_equal(by_dates.summary(), fit(frame).summary())


def test_the_headline_says_how_much_is_one_day():
    headline = fit(shops.peak_day(0)).headline
    assert "is one unusual day (2025-07-24)" in headline
    assert float(headline.split("About ")[1].split()[0].replace(",", "")) == pytest.approx(3000, abs=120)
    assert "unusual" not in fit(shops.peak_day_as_an_event(0)).headline


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Europe/London", "Asia/Kolkata", "Pacific/Auckland"])
def test_local_midnights_in_utc_need_their_zone(zone):
    frame = shop(0)
    stamped = frame.assign(date=frame.date.dt.tz_localize(zone).dt.tz_convert("UTC").dt.strftime("%Y-%m-%dT%H:%M:%SZ"))
    with pytest.raises(InputError, match=r"midnight.*timezone="):
        fit(stamped)
    assert fit(stamped, timezone=zone).periods().date.tolist() == frame.date.tolist()


@pytest.mark.parametrize(("name", "form"), [("CVR", "{:.5f}"), ("signups", "{:.3%}"), ("converted", "{:.5f}")])
def test_a_rate_gives_its_mean_change(name, form):
    frame = shops.conversion_rate(0)
    result = fit(frame.assign(**{name: frame.conversion_rate.map(form.format)}), sales=name)
    assert result.summary().loc["lift", "mean"] == pytest.approx(0.0025, abs=0.0006)
    assert "percentage points on average" in result.headline
    with pytest.raises(InputError, match="is a rate"):
        result.payback(10, 0.3)


def test_a_fall_is_worded_for_a_pause_too():
    assert "pause" in fit(shops.ads_paused(0)).decision


def test_text_constant_and_collinear_controls_are_handled():
    rng, frame = np.random.default_rng(0), shop(0)
    frame["weather"], frame["web"] = rng.choice(["sun", "rain", "snow"], 300, p=[0.6, 0.3, 0.1]), rng.normal(size=300)
    frame["sales"] += 50 * frame.web - 80 * (frame.weather == "snow")
    result = fit(frame.assign(twice=2 * frame.web, same=1), controls=["weather", "web", "twice", "same"])
    rows = result.summary()
    assert rows.loc["weather[snow]", "mean"] == pytest.approx(-80, abs=3.5 * rows.loc["weather[snow]", "sd"])
    assert np.mean(result.samples["web"] + 2 * result.samples["twice"]) == pytest.approx(50, abs=7)
    assert rows.loc["web", "sd"] > 10
    assert "'same', which is constant" in " ".join(result.notes)
