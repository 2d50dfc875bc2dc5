"""Shops' calendars and files, each with a trap. Unless stated, sales are 1,000 a day with a noise sd of 30."""

from typing import Any

import holidays
import numpy as np
import pandas as pd


def shop(seed: int, start: int = 200, length: int = 30, effect: float = 200, days: int = 300) -> pd.DataFrame:
    ad = ((np.arange(days) >= start) & (np.arange(days) < start + length)).astype(int)
    sales = np.random.default_rng(seed).normal(1000, 30, days) + effect * ad
    return pd.DataFrame(
        {"date": pd.date_range("2025-01-01", periods=days), "sales": sales, "ad": ad, "true_effect": 1.0 * effect * ad}
    )


def with_options(frame: pd.DataFrame, **options: Any) -> pd.DataFrame:
    frame.attrs["options"] = options
    return frame


def _zero(frame: pd.DataFrame, rows: Any) -> pd.DataFrame:
    frame.loc[rows, ["sales", "true_effect"]] = 0
    return frame


def closed_sundays(seed: int) -> pd.DataFrame:
    return _zero(shop(seed), lambda rows: rows.date.dt.day_of_week == 6)


def closed_before_an_idle_campaign(seed: int) -> pd.DataFrame:
    return _zero(shop(seed, effect=0), slice(195, 199))


def future_zeros(seed: int) -> pd.DataFrame:
    return _zero(shop(seed), slice(240, None))


def sales_stop(seed: int) -> pd.DataFrame:
    frame = shop(seed, start=270, effect=0)
    return frame.assign(true_effect=-frame.sales * frame.ad, sales=frame.sales * (1 - frame.ad))


def no_rows_on_holidays(seed: int) -> pd.DataFrame:
    frame = shop(seed, start=115, length=14)  # Golden Week.
    return with_options(frame[~frame.date.dt.date.isin(holidays.JP(years=2025))].copy(), holidays="JP")


def rare_orders(seed: int) -> pd.DataFrame:
    frame = shop(seed, length=60, effect=1, days=400)
    orders = frame.loc[frame.index.repeat(np.random.default_rng(seed).poisson(0.4 + frame.ad))].assign(sales=1)
    orders.attrs["lift"] = 60
    return with_options(orders, aggregate="sum", campaigns={"ad": "2025-07-20..2025-09-17"})


def _monthly(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.resample("MS", on="date").agg({"sales": "sum", "ad": "max", "true_effect": "sum"}).reset_index()


def idle_february(seed: int) -> pd.DataFrame:
    return _monthly(shop(seed, start=396, length=28, effect=0, days=577))


def unfinished_month(seed: int) -> pd.DataFrame:
    return with_options(_monthly(shop(seed, start=699, length=10, effect=100, days=709)), until="2026-12-10")


def unfinished_month_after_a_campaign(seed: int) -> pd.DataFrame:
    return _monthly(
        shop(seed, start=638, length=71, effect=100, days=709).assign(
            true_effect=lambda rows: rows.true_effect * (rows.index < 699)
        )
    )


def peak_day(seed: int) -> pd.DataFrame:
    frame = shop(seed, length=7, effect=100)
    frame.loc[204, ["sales", "true_effect"]] += 3000
    return frame


def peak_day_as_an_event(seed: int) -> pd.DataFrame:
    return with_options(peak_day(seed).assign(true_effect=lambda rows: 100.0 * rows.ad), events="2025-07-24")


def week_ending(seed: int) -> pd.DataFrame:
    weeks = (
        shop(seed, start=350, length=14, days=490)
        .groupby(lambda row: row // 7)
        .agg({"date": "max", "sales": "sum", "true_effect": "sum"})
    )
    return with_options(weeks.rename(columns={"date": "Week ending"}), campaigns={"ad": "2025-12-17..2025-12-30"})


def quarter_ends(seed: int) -> pd.DataFrame:
    quarters = shop(seed, start=1461, length=90, days=2191).resample("QE", on="date")[["sales", "true_effect"]].sum()
    return with_options(quarters.reset_index(), campaigns={"ad": "2029-01-01..2029-03-31"})


def tokyo_midnights(seed: int) -> pd.DataFrame:
    frame = shop(seed, length=3, effect=500)
    frame["date"] = (frame.date - pd.Timedelta(hours=9)).dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    return with_options(frame, campaigns={"ad": "2025-07-20..2025-07-22"}, timezone="Asia/Tokyo")


def conversion_rate(seed: int) -> pd.DataFrame:
    frame = shop(seed, effect=100).assign(conversion_rate=lambda rows: rows.sales / 40_000)
    frame.attrs["lift"] = 0.0025
    return with_options(frame, sales="conversion_rate")


def ads_paused(seed: int) -> pd.DataFrame:
    return shop(seed, effect=-200)


CALENDARS = {
    scenario.__name__.replace("_", " "): scenario
    for scenario in (
        closed_sundays,
        closed_before_an_idle_campaign,
        future_zeros,
        sales_stop,
        no_rows_on_holidays,
        rare_orders,
        idle_february,
        unfinished_month,
        unfinished_month_after_a_campaign,
        peak_day,
        peak_day_as_an_event,
        week_ending,
        quarter_ends,
        tokyo_midnights,
        conversion_rate,
        ads_paused,
    )
}
