import numpy as np
import pandas as pd
import pytest

import kikime
from kikime import InputError, ad_effect
from kikime.ad_effect.model.components.channel import adstock
from kikime.report.lessons import ad_effect as lessons

CHANNELS = ["tv", "search", "social", "print"]
FRAME = ad_effect.simulate_mix()


def quick(frame, **options):
    return ad_effect.fit(frame, **{"campaigns": CHANNELS, "shape": "constant", "method": "fast"} | options)


def warnings(result):
    return {check.name: check.advice for check in result.checks if check.verdict == "warn"}


@pytest.fixture(scope="module")
def mix():
    return ad_effect.fit(FRAME, campaigns=CHANNELS, method="fast")


def test_adstock_against_a_convolution():
    spend = np.random.default_rng(0).gamma(2, size=30)
    weights = np.convolve([0, 0.75, 0.25], 0.6 * 0.4 ** np.arange(30))
    np.testing.assert_allclose(adstock(spend, np.array([0.4]), np.array([1.25]))[0], np.convolve(spend, weights)[:30])


def test_only_spend_that_varies_is_a_channel():
    on = (FRAME.index % 9 == 0).astype(float)
    frame = FRAME.assign(flag=np.where(FRAME.index == 5, 0.4, on), flat=500 * np.roll(on, 3))
    campaigns = {"tv": "tv", "flag": "flag", "flat": "flat", "dates": "2024-03-06..2024-03-20"}
    result = quick(frame, campaigns=campaigns, draws=40)
    assert result.series.channels == ("tv",)
    assert result.payback(margin=0.5).cost.to_dict() == {"tv": FRAME.tv.sum(), "flat": frame.flat.sum()}
    assert quick(frame, campaigns=campaigns, channels=[], draws=40).series.channels == ()


def test_returns_use_the_spend_and_one_denominator(mix):
    table = mix.returns()
    np.testing.assert_allclose(table["return"] * FRAME[CHANNELS].sum(), table.lift)
    np.testing.assert_allclose(table.share, table.lift / FRAME.sales.sum())
    np.testing.assert_allclose(mix.returns(0.3)["return"], mix.payback(margin=0.3)["return"][CHANNELS])
    np.testing.assert_allclose(mix.campaigns().percent.sum(), mix.summary().loc["lift_percent", "mean"])
    assert table.lift_lower["print"] == 0
    assert not warnings(mix)


@pytest.mark.parametrize("log", [False, True])
def test_a_response_curve_meets_the_last_years_lift(log):
    result = quick(FRAME, log=log)
    curve = result.response("search")
    assert curve["mean"].is_monotonic_increasing and curve["mean"][0] == 0
    assert curve.spend[curve.today].item() == pytest.approx(FRAME.search.tail(52).mean())
    assert curve["mean"][curve.today].item() == pytest.approx(result.periods()["lift[search]"].tail(52).mean(), rel=0.1)
    slope = np.gradient(curve["mean"], curve.spend)[curve.today].item()
    assert result.returns().marginal["search"] == pytest.approx(slope, rel=0.02)


def test_a_budget_is_spent_whole_within_its_bounds(mix):
    found = mix.allocate(budget=200_000, periods=13)
    split = found.summary()
    np.testing.assert_allclose(split[["current", "planned"]].sum(), 200_000)
    assert (split.planned / split.current).between(0.5 - 1e-9, 1.5 + 1e-9).all()
    assert split.planned["print"] == pytest.approx(split.current["print"] / 2)
    assert found.gain.lower > 0 and found.probability_better > 0.95
    assert mix.allocate(bounds={"print": (30_000, 30_000)}).summary().planned["print"] == pytest.approx(30_000)
    assert mix.allocate(bounds=0).headline.startswith("Keep the present split")
    assert mix.allocate(budget=2e6).summary().beyond_seen.all()
    assert "beyond the spend" in mix.allocate(budget=2e6).trust


def test_rows_with_spend_and_no_sales_are_a_plan():
    result = quick(FRAME.assign(sales=FRAME.sales.mask(FRAME.index >= 150)))
    assert "taken as a plan for 6 weeks" in " ".join(result.notes)
    assert result.returns().spend["tv"] == FRAME.tv[:150].sum()
    table = result.forecast()
    assert table.date.tolist() == FRAME.date[150:].tolist()
    assert (np.abs(table["mean"] - FRAME.sales[150:].to_numpy()) < table.upper - table.lower).all()
    np.testing.assert_allclose(result.forecast(FRAME[153:])["mean"], table["mean"][3:])


def test_a_forecast_answers_to_spend_and_survives_saving(mix, tmp_path):
    mix.save(tmp_path / "mix.kikime")
    loaded, none = kikime.load(tmp_path / "mix.kikime"), dict.fromkeys(CHANNELS, 0)
    gap = loaded.forecast(none | {"search": 3000})["mean"] - mix.forecast(none)["mean"]
    assert len(gap) == 13
    assert gap.iloc[-1] == pytest.approx(11_000, rel=0.25)
    pd.testing.assert_frame_equal(loaded.allocate().summary(), mix.allocate().summary())


def test_a_daily_forecast_knows_closed_days_holidays_and_future_events():
    frame = ad_effect.simulate(periods=350)
    frame.loc[frame.date.isin(pd.to_datetime(["2025-03-03", "2025-06-03"])), "sales"] += 30
    frame.loc[frame.date.dt.day_of_week == 6, "sales"] = 0
    events = {"sale": "2025-03-03,2025-06-03,2026-01-13"}
    table = ad_effect.fit(frame, events=events, holidays="JP", method="fast").forecast().set_index("date")["mean"]
    assert ((table == 0) == (table.index.day_of_week == 6)).all()
    assert table["2026-01-13"] - table["2026-01-20"] == pytest.approx(30, abs=6)


def test_an_unknown_control_widens_a_forecast():
    weather = np.random.default_rng(0).normal(size=len(FRAME))
    result = quick(FRAME.assign(weather=weather, sales=FRAME.sales + 10_000 * weather), controls="weather")
    plan = dict.fromkeys(CHANNELS, 1000)
    known, unknown = (result.forecast(each).eval("upper - lower").mean() for each in (plan | {"weather": 0}, plan))
    assert known < 20_000 < 30_000 < unknown < 55_000


def test_it_says_when_the_data_cannot_tell():
    wobble = np.random.default_rng(0).normal(1, 0.03, len(FRAME))
    found = warnings(quick(FRAME.assign(radio=FRAME.tv / 2, pr=900 * wobble), campaigns=[*CHANNELS, "radio", "pr"]))
    assert "tv and radio" in found["channels apart"] and "To settle it, pause" in found["channels apart"]
    assert "Spend on pr hardly varies" in found["spend varies"]
    noisy = FRAME.sales + np.random.default_rng(1).normal(0, 80_000, len(FRAME))
    assert "prior's weight" in warnings(quick(FRAME.assign(sales=noisy)))


def test_a_forecast_that_fails_reaches_the_trust_line():
    result = quick(FRAME.assign(sales=FRAME.sales + 40_000 * (FRAME.index >= 144)))
    assert "A forecast of the last 13 weeks held only" in result.trust


def test_the_decision_names_a_channel_that_lost_money(mix):
    decision = lessons.decision(mix, None, 0.425, None, None)[0]
    assert "print to " in decision and "print very likely lost money" in decision and "42.5%" in decision


@pytest.mark.parametrize("kind", ["overview", "data", "zoom", "split", "response", "forecast", "cumulative"])
def test_plots(mix, kind):
    assert mix.plot(kind)._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda mix: mix.response("radio"), "channel cannot be 'radio'"),
        (lambda mix: mix.allocate(budget=-1), "budget must be"),
        (lambda mix: mix.allocate(bounds="wide"), "bounds must be"),
        (lambda mix: mix.allocate(1000, bounds={"tv": (2000, 3000)}), "The bounds allow"),
        (lambda mix: mix.forecast({"tv": 1}), "no column 'search'"),
        (lambda mix: mix.forecast(FRAME.tail(3)), "a plan starts after"),
        (lambda mix: mix.forecast(FRAME[:2].assign(date=["2026-01-05", "2026-02-02"])), "no row for 3 weeks"),
        (lambda mix: mix.forecast(dict.fromkeys(CHANNELS, -1)), "cannot be negative"),
        (lambda mix: mix.placebo(), "Give it a length"),
        (lambda _: quick(FRAME, experiments={"channel": "tv", "lift": 1}), "needs a channel, dates"),
        (lambda _: quick(FRAME, experiments={"channel": "tv", "dates": "2030-01", "lift": 1, "sd": 1}), "must lie"),
        (lambda _: quick(FRAME, experiments={"channel": "tv", "dates": "2024-01", "lift": 1, "sd": 0}), "above zero"),
        (lambda _: quick(FRAME, campaigns={f"tv{at}": "tv" for at in range(31)}), "31 channels"),
        (lambda _: quick(FRAME, controls="tv"), "cannot be told apart"),
    ],
)
def test_refusals(mix, call, message):
    with pytest.raises(InputError, match=message):
        call(mix)
