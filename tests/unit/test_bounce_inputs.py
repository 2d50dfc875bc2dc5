import numpy as np
import pandas as pd
import pytest
from scipy import special

from kikime import InputError, bounce_rate
from kikime.bounce_rate.results.comparison import area, roc

SESSIONS = bounce_rate.simulate(sessions=4000, pages=60, referrers=10, sd_page=1.0)
SESSIONS["browser"] = np.array(["edge", "safari", "chrome"])[np.arange(4000) % 3]


def fit(frame=SESSIONS, **options):
    return bounce_rate.fit(frame, method="fast", **options)


@pytest.fixture(scope="module")
def drivers():
    return fit()


@pytest.mark.parametrize(("yes", "no"), [("yes", "no"), ("TRUE", "FALSE"), (True, False), (1, None)])
def test_ways_to_write_the_outcome(drivers, yes, no):
    result = fit(SESSIONS.assign(bounced=SESSIONS.bounced.map({1: yes, 0: no})).iloc[::-1])
    pd.testing.assert_frame_equal(result.summary(), drivers.summary())
    assert f"{SESSIONS.bounced.mean():.1%}" in result.headline


def test_counts_and_a_pages_table_give_the_same_fit_as_sessions(drivers):
    keys = ["page", "referrer", "holiday", "desktop", "daytime", "returning"]
    counts = SESSIONS.groupby(keys).bounced.agg(sessions="size", bounces="sum").reset_index()
    pages = SESSIONS[["page", "bookmarks", "lines"]].drop_duplicates().assign(title=lambda rows: "About " + rows.page)
    result = fit(counts, pages=pages.assign(page=pages.page + "/"))
    pd.testing.assert_frame_equal(result.summary(), drivers.summary())
    np.testing.assert_allclose(result.predict(SESSIONS[keys]), drivers.predict(SESSIONS), atol=1e-6)


def test_clicks_are_named_and_the_harmful_end_comes_first(drivers):
    clicks = fit(SESSIONS.drop(columns="bounced").assign(clicks=1 - SESSIONS.bounced, impressions=1))
    assert "rate of clicks" in clicks.headline
    assert clicks.ranking().index[0] == drivers.ranking().index[0]
    assert clicks.summary().loc["returning", "mean"] == pytest.approx(
        -drivers.summary().loc["returning", "mean"], abs=0.01
    )


def test_a_new_page_is_averaged_over_the_population(drivers):
    row = SESSIONS.head(1).assign(
        page="/new", referrer="new.example", bookmarks=0, lines=0, holiday=0, desktop=0, daytime=0, returning=0
    )
    samples, rng = drivers.samples, np.random.default_rng(0)
    logits = samples["intercept"] + rng.normal(0, np.hypot(samples["sd[page]"], samples["sd[referrer]"]), (50, 4000))
    assert drivers.predict(row)[0] == pytest.approx(special.expit(logits).mean(), abs=0.004)
    assert special.expit(samples["intercept"].mean()) - drivers.predict(row)[0] > 0.02


def test_predict_on_some_levels_and_on_an_unknown_one():
    result = fit(covariates=["browser", "desktop"], groups=["page", "referrer", "page:referrer"])
    safari = (SESSIONS.browser == "safari").to_numpy()
    np.testing.assert_allclose(result.predict(SESSIONS[safari]), result.predict(SESSIONS)[safari], atol=1e-7)
    with pytest.raises(InputError, match="'lynx'"):
        result.predict(SESSIONS.head(2).assign(browser="lynx"))


def test_a_separating_covariate_and_one_in_the_millions(drivers):
    result = fit(SESSIONS.assign(leak=SESSIONS.bounced), covariates=["leak"])
    assert result.reliable
    assert 5 < result.summary().loc["leak", "mean"] < 25
    scaled = fit(SESSIONS.assign(lines=5e6 + 1e6 * SESSIONS.lines)).summary().loc["lines"]
    np.testing.assert_allclose(scaled * 1e6, drivers.summary().loc["lines"], rtol=1e-3)


def test_what_cannot_vary_is_left_out_and_said():
    result = fit(SESSIONS.assign(referrer="only", holiday=0))
    assert not {"holiday", "sd[referrer]"} & set(result.summary().index)
    assert "group 'referrer', which has only one level" in " ".join(result.notes)
    assert "'holiday', which is constant" in " ".join(result.notes)
    assert fit(SESSIONS.assign(referrer="only", page="/")).groups == {}


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (
            {"mobile": 1 - SESSIONS.desktop},
            {"covariates": ["lines", "desktop", "mobile"]},
            "'mobile' follows exactly from 'desktop',",
        ),
        ({"lines": np.nan}, {}, "'lines' is empty in every row"),
        ({"lines": SESSIONS.lines.mask(SESSIONS.index == 7)}, {}, "'lines', row 7"),
        ({"bounced": SESSIONS.bounced.mask(SESSIONS.index == 3)}, {}, "row 3.*unknown"),
        ({"visits": 1 + np.arange(4000) % 8}, {}, "'visits' looks like a count"),
        ({"left": SESSIONS.bounced}, {"outcome": "left"}, "outcome_kind"),
        ({"Key events": 1}, {"covariates": "Key events"}, "how a bounce is defined"),
        ({}, {"covariates": "desktp"}, "Did you mean 'desktop'"),
        (
            {"other": np.arange(4000) % 3500, "page": np.arange(4000) * 7 // 8},
            {"groups": ["page", "other"]},
            "limit is 3,000",
        ),
    ],
)
def test_what_has_no_answer_is_refused_by_name(change, options, message):
    with pytest.raises(InputError, match=message):
        fit(SESSIONS.assign(**change), **options)


def test_tiny_pages_are_shrunk_and_do_not_top_the_ranking():
    result = fit(bounce_rate.simulate(sessions=6000, pages=5000))
    rates = result.rates("page")
    tiny = rates[rates.sessions <= 2]
    assert result.reliable
    assert len(tiny) > len(rates) / 2
    assert tiny.rate.std() < tiny.raw_rate.std() / 2
    assert result.ranking("page").sessions.head(10).min() > 2


def test_the_ranking_and_points_match_a_direct_calculation(drivers):
    mean, ranking = drivers.summary()["mean"], drivers.ranking("page")
    assert ranking.probability_worst_ten.sum() == pytest.approx(10)
    on, off = (drivers.predict(SESSIONS.assign(returning=value)).mean() for value in (1, 0))
    assert drivers.effects().loc["returning", "points"] == pytest.approx(100 * (on - off), abs=0.2)
    own = SESSIONS[SESSIONS.page == ranking.index[0]]
    typical = SESSIONS.drop_duplicates("page")[["bookmarks", "lines"]].mean()
    effect = drivers.rates().deviation[ranking.index[0]] + (own[typical.index] - typical) @ mean[typical.index]
    rate = drivers.predict(own)
    assert ranking.excess.iloc[0] == pytest.approx((rate - special.expit(special.logit(rate) - effect)).sum(), rel=0.05)


def test_groups_help_on_held_out_sessions(drivers):
    full, flat = drivers.compare().loc["with groups"], drivers.compare().loc["without groups"]
    assert full.auc > flat.auc + 0.05
    assert full.log_loss < flat.log_loss
    assert area(roc(np.array([0.9, 0.5, 0.5]), np.array([1, 1, 0]), np.array([0, 0, 1]))) == 0.75


@pytest.mark.parametrize("kind", ["ranking", "rates", "coefficients", "points", "roc", "calibration", "trace"])
def test_plots_draw(drivers, kind):
    assert drivers.plot(kind)._repr_png_().startswith(b"\x89PNG")


def test_every_way_to_give_the_time_gives_the_same_covariates():
    stamps = pd.Series(pd.date_range("2026-01-01", periods=4000, freq="17min"))
    bare, days = SESSIONS.drop(columns=["holiday", "daytime"]), stamps.dt.normalize()
    result = fit(bare.assign(time=stamps))
    for columns in [
        {"time": stamps.dt.tz_localize("Europe/London")},
        {"date": days.dt.tz_localize("UTC"), "hour": stamps.dt.hour},
        {"date": stamps.dt.date, "time": stamps.dt.strftime("%I:%M %p")},
    ]:
        pd.testing.assert_frame_equal(fit(bare.assign(**columns)).summary(), result.summary())
    with pytest.raises(InputError, match="daytime"):
        result.predict(bare.assign(time=stamps.dt.strftime("%Y-%m-%d")))
