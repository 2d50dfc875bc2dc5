import numpy as np
import pandas as pd
import pytest

from kikime import InputError, bounce_rate

SITE = bounce_rate.simulate_change(sessions=30_000, pages=60)
PAGES = SITE.page[SITE.redesigned == 1].unique().tolist()
MONTHS = SITE.groupby([SITE.date.dt.month.rename("month"), "page", "referrer"], as_index=False)[
    ["sessions", "bounces", "redesigned"]
].sum()
MONTHS["redesigned"] = MONTHS.redesigned > 0
JUNE, JULY = (rows[["page", "referrer", "sessions", "bounces"]] for _, rows in MONTHS.groupby("month"))


def change(data, *more, **options):
    return bounce_rate.change(data, *more, **{"changed": PAGES, "method": "fast"} | options)


def ranges(earlier, later):
    return pd.concat([JULY.assign(dateRange=later), JUNE.assign(dateRange=earlier)])


def test_every_form_of_input_gives_one_answer(write):
    expected = change(JUNE, JULY).summary().loc["change"]
    stacked = "".join(
        f"# Start date: {day}\n{rows.to_csv(index=False)}\n" for day, rows in [(20260701, JULY), (20260601, JUNE)]
    )
    for result in [
        change(SITE, on="2026-07-01"),
        change(write(JUNE.to_csv(index=False), "a.csv"), write(JULY.to_csv(index=False), "b.csv")),
        change(ranges("Jun 1, 2026 - Jun 30, 2026", "Jul 1, 2026 - Jul 31, 2026")),
        change(ranges("date_range_1", "date_range_0"), "date_range_0"),
        change(write(stacked)),
        change(JUNE, JULY, changed=write("\n".join(f"https://shop.example{page}/" for page in PAGES), "pages.txt")),
    ]:
        np.testing.assert_allclose(result.summary().loc["change"], expected, atol=0.15 * expected.sd)
    assert result.headline.startswith("It worked")
    assert result.summary()["mean"]["saved"] == pytest.approx(
        -expected["mean"] / 100 * JULY.sessions[JULY.page.isin(PAGES)].sum(), rel=0.03
    )


def test_a_pattern():
    assert set(change(JUNE, JULY, changed="/post/1*").pages().query("changed").index) == {
        "/post/1",
        *(f"/post/1{n}" for n in range(10)),
    }


def test_a_move_is_split_into_mix_and_behaviour():
    more_social = JUNE.assign(
        **{name: JUNE[name] * np.where(JUNE.referrer == "t.co", 4, 1) for name in ("sessions", "bounces")}
    )
    rows = change(JUNE, more_social, changed=None).summary()["mean"]
    observed = 100 * (more_social.bounces.sum() / more_social.sessions.sum() - JUNE.bounces.sum() / JUNE.sessions.sum())
    assert rows["mix"] == pytest.approx(observed, abs=0.5) and observed > 3
    assert rows["mix"] + rows["behaviour"] == pytest.approx(rows["change"])
    broken = change(JUNE, JUNE.assign(bounces=JUNE.bounces.mask(JUNE.page == "/post/2", JUNE.sessions)), changed=None)
    assert broken.pages().index[0] == "/post/2" and "/post/2" in broken.decision
    assert all(broken.plot(kind)._repr_png_() for kind in ("change", "pages"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: change(JUNE), "needs two periods"),
        (lambda: change(ranges("date_range_1", "date_range_0")), "do not say which is later"),
        (lambda: change(SITE, on="2027-01-01"), "no sessions after"),
        (lambda: change(JUNE, on="2026-07-01"), "no column of dates"),
        (lambda: change(JUNE, JULY, changed="/psot/1"), "Did you mean '/post/1'"),
        (lambda: change(JUNE, JULY, changed="*"), "3 are needed"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("frame", "covariates"),
    [
        (SITE, ["redesigned"]),
        (MONTHS, ["redesigned"]),
        (MONTHS.assign(later=MONTHS.month == 7).drop(columns="month"), ["redesigned", "later"]),
    ],
)
def test_fit_finds_the_periods_that_a_redesign_rests_on(frame, covariates):
    result = bounce_rate.fit(frame, covariates=covariates, method="fast")
    assert result.cells.sizes["page:period"] == 120
    assert result.summary().sd["redesigned"] == pytest.approx(change(JUNE, JULY).summary().sd["log_odds"], rel=0.25)
    assert len(result.predict(frame)) == len(frame)


def test_a_large_shop_fits_with_a_deviation_for_each_pages_period():
    frame = bounce_rate.simulate_change(sessions=150_000, pages=6600)
    frame["period"] = frame.date.dt.month
    frame["page_period"] = frame.page + frame.period.astype(str)
    for groups in (["page", "referrer", "page:period"], ["page", "referrer", "page_period"]):
        result = bounce_rate.fit(frame, groups=groups, covariates="redesigned", method="fast", draws=400)
        assert result.reliable and result.summary()["mean"][f"sd[{groups[2]}]"] == pytest.approx(0.2, abs=0.06)


def test_a_dated_file_with_no_pages_shows_its_rate_over_time():
    daily = SITE.groupby("date", as_index=False)[["sessions", "bounces"]].sum()
    result = bounce_rate.fit(daily, method="fast")
    np.testing.assert_allclose(result.over_time().rate, daily.bounces / daily.sessions)
    assert "over time" in repr(result.plot())


def test_a_pages_excess_is_explained_and_pairs_are_ranked():
    frame = bounce_rate.simulate(sd_interaction=0.3)
    frame.loc[(frame.page == "/post/2") & (frame.referrer == "site2.example"), "bounced"] = 1
    result = bounce_rate.fit(frame, method="fast")
    parts = result.explain("/post/2/?utm_source=x")
    np.testing.assert_allclose(parts.groupby("by").excess.sum(), result.ranking().excess["/post/2"], rtol=1e-3)
    assert {"referrer", "device"} <= set(parts.by) and parts.part[0] == "site2.example"
    assert result.ranking("page:referrer").index[0] == "/post/2 × site2.example"


def test_only_the_adjustment_that_was_made_is_claimed():
    alone = bounce_rate.fit(JUNE.groupby("page", as_index=False)[["sessions", "bounces"]].sum(), method="fast")
    assert "with as many sessions" in alone.decision and "covariate" not in alone.headline + " ".join(alone.notes)
    assert "with the same mix of referrer (" in bounce_rate.fit(JUNE, method="fast").decision
