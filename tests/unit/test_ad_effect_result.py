import dataclasses

import arviz as az
import numpy as np
import pytest
from sales_calendars import shop
from sales_scenarios import borrowed_sales, every_fourth_week, slow_waves

from kikime import InputError, ad_effect
from kikime.ad_effect.results.plots import OVER_TIME
from kikime.core.writing import progress


def test_periods_add_up_to_the_summary(classic):
    lift, periods = classic.summary().loc["lift"], classic.periods()
    assert periods.lift.sum() == pytest.approx(lift["mean"])
    ends = periods.iloc[-1][["cumulative_lower", "cumulative_upper"]].astype(float)
    np.testing.assert_allclose(ends, lift[["lower", "upper"]], rtol=1e-4)
    for by in ("flight", "month", "quarter", "year"):
        assert classic.campaigns(by).lift.sum() == pytest.approx(lift["mean"])


def test_the_headline_owns_up_to_having_no_control(classic):
    assert "whatever else happened" in classic.headline
    assert f"{classic.summary().loc['lift', 'mean']:.0f}" in classic.headline


def test_payback(classic):
    lift = classic.samples["lift"]
    row = classic.payback(cost=0.4 * np.median(lift), margin=0.4).loc["total"]
    assert row["probability_break_even"] == pytest.approx(0.5, abs=0.01)
    assert row["return"] == pytest.approx(lift.mean() / np.median(lift))
    assert classic.payback(cost={"ad": 10}, margin=1).index.tolist() == ["ad", "total"]
    for cost, margin, message in [(10, 30, "30% is 0.3"), (0, 0.3, "above zero"), ({"add": 1}, 0.3, "mean 'ad'")]:
        with pytest.raises(InputError, match=message):
            classic.payback(cost=cost, margin=margin)


def test_arviz_reads_the_draws(classic):
    assert float(az.ess(classic.draws)["lift"]) > 400


def test_a_result_cannot_be_changed(classic):
    with pytest.raises(dataclasses.FrozenInstanceError):
        classic.method = "other"
    with pytest.raises(ValueError, match="read-only"):
        classic.samples["lift"][0] = 0


def test_an_unconverged_fit_gives_the_reason_and_no_answer():
    result = ad_effect.fit(ad_effect.simulate(), method="fast", draws=40)
    assert not result.reliable
    assert result.headline.startswith("No answer")


@pytest.mark.parametrize("kind", [kind for kind in OVER_TIME if kind != "data"])
def test_simulated_plots_show_the_truth_and_a_band(classic, kind):
    assert {"Truth", "95% band"} <= {text.get_text() for text in classic.plot(kind).legends[0].get_texts()}


def test_placebos_stay_in_the_past_and_longer_campaigns_need_more_lift(classic):
    short, long = classic.placebo(length=10, trials=4), classic.placebo(trials=4)
    assert long.summary()["end"].max() < "2025-07-20"
    assert 0 < 5**0.5 * short.detectable < long.detectable  # White noise alone would give that ratio.
    with pytest.raises(InputError, match="before the first campaign"):
        classic.placebo(length=190)


def fit(frame, **options):
    return ad_effect.fit(frame, method="fast", **frame.attrs.get("options", {}) | options)


def test_each_flight_gets_its_own_lift():
    frame, sizes = shop(0, effect=0).assign(ad=0), [100, 400, 0, 250]
    for start, size in zip([60, 120, 180, 240], sizes, strict=True):
        frame.loc[start : start + 6, ["sales", "ad"]] += [size, 1]
    flights = fit(frame).campaigns(by="flight")
    assert flights.start.tolist() == frame.date[[60, 120, 180, 240]].tolist()
    assert flights.periods.tolist() == [7] * 4
    assert ((flights.lift - 7 * np.array(sizes)).abs() < flights.upper - flights.lower).all()
    assert (flights.upper - flights.lower).max() < 700


def test_the_kind_of_after_effect_is_named_and_a_dip_gives_gross_and_net():
    borrowed = fit(borrowed_sales(0))
    rows = borrowed.summary()
    assert rows.loc["gross_lift", "mean"] == pytest.approx(1400, abs=3.5 * rows.loc["gross_lift", "sd"])
    assert "gross lift was" in borrowed.headline
    assert "borrowed from later sales" in borrowed.after_effects[0]
    lingering, plain = fit(ad_effect.simulate(effect=[30] * 50, carryover=0.8)), fit(shop(0, effect=600))
    assert [each.campaigns().after_effect["ad"] for each in (borrowed, lingering, plain)] == [
        "borrowed",
        "lingers",
        "none",
    ]
    assert "gross" not in lingering.headline + plain.headline


def test_the_placebos_verdict_is_part_of_the_trust_line():
    result = fit(slow_waves(0))
    assert result.placebo().checks[0].verdict == "warn"
    assert result.placebo().checks[0].advice in result.trust
    assert result.diagnostics().set_index("name").verdict["false alarms"] == "warn"


def test_placebos_fit_between_repeated_flights():
    trials = fit(every_fourth_week(0)).placebo().summary()
    assert len(trials) == 8
    assert trials["mean"].abs().median() < 2500 / 2


def test_a_long_fit_shows_progress_and_a_short_one_does_not(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 1e9)
    fit(shop(0))
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    fit(shop(0))
    assert "sweeps" in capsys.readouterr().err
