import numpy as np
import pandas as pd
import pytest

import kikime
from kikime import InputError, ad_effect

FRAME = ad_effect.simulate_regions(days=90, regions=10, treated=2, length=14)
TREATED = ["Region 1", "Region 2"]


def fit(frame=FRAME, **options):
    return ad_effect.fit(frame, **{"region": "region", "treated": TREATED, "method": "fast"} | options)


def test_it_is_the_fit_of_the_treated_sum_with_the_others_as_controls():
    wide = FRAME.pivot(index="date", columns="region", values="sales")
    table = wide.assign(sales=wide[TREATED].sum(axis=1), ad=FRAME.groupby("date").ad.max())
    by_hand = ad_effect.fit(table, controls=wide.columns.drop(TREATED), method="fast").summary().loc["lift"]
    result = fit(FRAME.sample(frac=1, random_state=0), treated=["region 1", "REGION 2"])
    assert result.summary().loc["lift", "mean"] == pytest.approx(by_hand["mean"], abs=0.25 * by_hand.sd)
    assert result.truth["lift"] == pytest.approx(FRAME.true_effect.sum())
    assert "treated regions" in repr(result.plot())


def test_without_treated_all_are_summed_and_the_headline_says_so():
    result = fit(treated=None)
    np.testing.assert_allclose(result.series.sales, FRAME.groupby("date").sales.sum())
    assert "All 10 regions are taken together" in result.headline


def test_an_absent_row_is_unknown_in_a_large_region_and_zero_in_a_small_one():
    small = FRAME[FRAME.region == "Region 1"].assign(region="Village", sales=np.random.default_rng(0).poisson(1, 90))
    frame = pd.concat([FRAME.drop(index=[100, 205]), small[small.sales > 0]])
    series = fit(frame, treated=[*TREATED, "Village"], log=True).series
    assert np.flatnonzero(np.isnan(series.sales)).tolist() == [10]
    np.testing.assert_array_equal(series.regions["Village"], small.sales)


def test_placebos_run_in_the_untreated_regions():
    trials = fit().placebo().summary()
    assert sorted(trials.regions) == sorted(set(FRAME.region) - set(TREATED))
    assert set(trials.start) == {f"{FRAME.date[FRAME.ad > 0].min():%F}"}
    assert trials["mean"].abs().mean() < FRAME.true_effect.sum() / 2


def test_a_plan_picks_the_region_that_the_others_predict_best(tmp_path):
    frame = ad_effect.simulate_regions(days=90, regions=5)
    frame["sales"] *= np.where(frame.region == "Region 4", 1, np.random.default_rng(0).normal(1, 0.15, len(frame)))
    plan = ad_effect.plan_test(frame, region="region", lengths=14)
    assert plan.treated == ("Region 4",)
    plan.save(tmp_path / "plan.kikime")
    assert kikime.load(tmp_path / "plan.kikime").headline == plan.headline
    assert plan.plot()._repr_png_()


def test_a_plan_without_regions_needs_a_larger_lift():
    frame = ad_effect.simulate_regions(days=90, regions=10)
    alone = ad_effect.plan_test(frame[frame.region == "Region 1"], lengths=14)
    compared = ad_effect.plan_test(frame, region="region", treated="Region 1", lengths=14)
    assert alone.treated == ()
    assert alone.summary().percent[0] > 1.3 * compared.summary().percent[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit(region=None, treated=None), "Give region='region'"),
        (lambda: fit(region=None), "treated needs the column"),
        (lambda: fit(treated="Regoin 3"), "Did you mean 'Region 3'"),
        (lambda: fit(pd.concat([FRAME, FRAME[:1]])), "two rows for one day"),
        (lambda: fit(FRAME.assign(region=FRAME.region.mask(FRAME.index == 4))), "every row needs a region"),
        (lambda: ad_effect.plan_test(FRAME, region="region", lengths=60), "needs 120 days of sales"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()
