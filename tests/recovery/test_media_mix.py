from itertools import product

import mix_accuracy
import numpy as np
import pandas as pd
import pytest
from media_mixes import KINDS, mix
from rates import assert_rate

from kikime import ad_effect

CHANNELS = ["tv", "search", "social", "print"]


def runs(part, kinds, seeds):
    return pd.DataFrame([part(*case) for case in product(kinds, range(seeds))], dtype=float)


def test_channels_under_other_curves_are_covered():
    cases = [mix(kind, seed) for kind, seed in product(KINDS, range(2))]
    found = pd.concat(mix_accuracy.errors(case, mix_accuracy.fitted(case)) for case in cases)
    assert_rate(found.covered, sound=0.9, faulty=0.55)
    assert found.bias.loc[["x1", "x3"]].abs().median() < 0.15


def test_budgets_and_forecasts_hold_up_under_the_true_curves():
    found = runs(mix_accuracy.decisions, KINDS, 1)
    assert found.gain.sum() > 0.5 * found["best gain"].sum()
    assert found["forecast covered"].mean() > 0.75
    assert found["forecast error"].mean() < found["naive error"].mean()


def test_an_experiment_pins_a_channel_that_is_never_off():
    case = mix("exponential", 0)
    truth = case.past.true_x0[case.past.date.dt.year == 2023].sum()
    test = {"channel": "x0", "dates": "2023-01-02..2023-12-31", "lift": truth, "sd": truth / 100}
    lift = mix_accuracy.fitted(case, experiments=test).campaigns("year").query("year == '2023'").iloc[0]
    assert lift.lift == pytest.approx(truth, rel=0.03)
    assert lift.upper - lift.lower < 0.05 * truth
    # Where effects multiply, an experiment measures what would be lost without this channel alone.
    year = mix_accuracy.fitted(case, experiments=test, log=True).periods().query("date.dt.year == 2023")
    effect = -np.log1p(-year.lift / year.sales) * year["lift[x0]"] / year.lift
    assert -np.expm1(-effect) @ year.sales == pytest.approx(truth, rel=0.04)


def test_a_channel_that_goes_with_lower_sales_gets_no_negative_return():
    frame = ad_effect.simulate_mix()
    frame["sales"] -= 1.5 * frame["print"]
    result = ad_effect.fit(frame, campaigns=CHANNELS, method="fast")
    assert result.reliable
    assert result.samples["lift[print]"].min() == 0
    assert result.returns().loc["print", "return"] < 0.1


def test_a_coefficient_that_drifts_is_followed():
    frame = ad_effect.simulate_mix()
    change = frame.true_tv * np.linspace(0.4, -0.4, len(frame))
    result = ad_effect.fit(frame.assign(sales=frame.sales + change), campaigns=CHANNELS, method="fast")
    years = result.campaigns("year").query("campaign == 'tv'")
    truth = (frame.true_tv + change).groupby(frame.date.dt.year).sum()
    np.testing.assert_allclose(years.lift, truth, rtol=0.2)


@pytest.mark.stan
def test_stan_and_fast_agree_on_channels_beside_a_campaign():
    frame = ad_effect.simulate_mix(weeks=90).eval("sales = sales - true_search")
    frame.loc[40:43, "sales"] += 9000
    campaigns = {
        "tv": "tv",
        "social": "social",
        "print": "print",
        "sale": f"{frame.date[40]:%F}..{frame.date[44] - pd.Timedelta(days=1):%F}",
    }
    stan, fast = (ad_effect.fit(frame, campaigns=campaigns, method=method) for method in ("stan", "fast"))
    assert stan.reliable and fast.reliable
    stan, fast = (each.summary().filter(regex=r"^lift\[", axis=0) for each in (stan, fast))
    # With 400 independent draws each, two means differ by 0.07 sd.
    assert ((stan["mean"] - fast["mean"]).abs() / stan.sd).max() < 0.25


def test_regional_tests_are_covered_and_seen():
    found = runs(mix_accuracy.regions, ["all"], 30)
    assert_rate(found.covered, sound=0.94, faulty=0.55)
    assert_rate(found.detected, sound=0.95, faulty=0.6)


def test_a_lift_that_is_called_detectable_is_mostly_detected():
    frame = ad_effect.simulate_regions(days=400, regions=8)
    plan = ad_effect.plan_test(frame[frame.date < "2026-07"], region="region", treated="Region 1", lengths=14)
    seen = []
    for start in pd.date_range("2026-07-01", periods=15, freq="14D"):
        rows = frame[frame.date.between(start - pd.Timedelta(days=163), start + pd.Timedelta(days=13))]
        on = (rows.date >= start) & (rows.region == "Region 1")
        for share in (1, 0.25):
            tested = rows.assign(ad=on, sales=rows.sales * (1 + on * share * plan.summary().percent[0] / 100))
            seen.append(
                ad_effect.fit(tested, region="region", treated="Region 1", method="fast").summary().lower["lift"] > 0
            )
    assert_rate(seen[::2], sound=0.8, faulty=0.2)
    assert_rate(~np.array(seen[1::2]), sound=0.88, faulty=0.3)
