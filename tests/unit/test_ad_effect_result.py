import dataclasses

import arviz as az
import numpy as np
import pytest

from kikime import InputError, ad_effect
from kikime.ad_effect.results.plots import OVER_TIME


def test_periods_add_up_to_the_summary(classic):
    lift, periods = classic.summary().loc["lift"], classic.periods()
    assert periods.lift.sum() == pytest.approx(lift["mean"])
    ends = periods.iloc[-1][["cumulative_lower", "cumulative_upper"]].astype(float)
    np.testing.assert_allclose(ends, lift[["lower", "upper"]], rtol=1e-4)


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
    assert 0 < 3 * short.detectable < long.detectable
    with pytest.raises(InputError, match="before the first campaign"):
        classic.placebo(length=190)
