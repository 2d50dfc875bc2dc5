"""Made-up files in the shapes that analytics tools export."""

import json

import numpy as np
import pandas as pd
import pytest

from kikime import InputError, bounce_rate
from kikime.core.reading.calendars import days_off, public_holidays

RULE = "# " + "-" * 40 + "\n"
PREAMBLE = f"{RULE}# shop.test\n# Free form 1\n# 20260901-20260928\n{RULE}\n"
EXPLORE = PREAMBLE + (
    "Landing page + query string,Session source / medium,Device category,"
    "Date + hour (YYYYMMDDHH),Sessions,Engaged sessions\n"
    ",,,,50,21,Grand total\n"
    "/,bing / organic,desktop,2026090113,20,12\n"
    "/news/?utm_medium=mail&gclid=1,mail / email,mobile,2026090522,8,2\n"
    "/news,bing / organic,mobile,2026090508,7,3\n"
    '"/find?q=x,y#top",(direct) / (none),desktop,2026090201,5,4\n'
    "(not set),bing / organic,tablet,2026090215,4,0\n"
    "(other),(other),(other),(other),6,0\n"
)
JAPANESE = PREAMBLE + (
    "ランディング ページ,セッションの参照元 / メディア,新規 / 既存,セッション,直帰率\n,,,30,0.5,総計\n"
    "/,yahoo / organic,new,20,0.45\n/記事/1,bing / organic,established,6,0.5\n/記事/2,bing / organic,new,4,0.75\n"
)
SEGMENTS = (
    ",セグメント,すべてのユーザー,すべてのユーザー,購入者,購入者,合計,合計\n"
    "ランディング ページ,デバイス カテゴリ,"
    "セッション,エンゲージメント率,セッション,エンゲージメント率,セッション,エンゲージメント率\n"
    ",,16,0.5,4,1,16,0.5,総計\n/a,desktop,8,0.75,4,1,8,0.75\n/a,mobile,4,0.5,,,4,0.5\n/b,mobile,4,,,,4,\n"
)
UNIVERSAL = PREAMBLE + (
    'Landing Page,Source,Sessions,Bounce Rate\n/,bing,"2,400",50.25%\n/b,(direct),100,70.00%\n/c,bing,0,0.00%\n'
    ',,"2,500",51.04%\n\nDay Index,Sessions\n9/1/19,80\n'
)
BIGQUERY = (
    "session_key,session_start,landing_page,source,device_category,ga_session_number,session_engaged\n"
    "a,2026-09-01 04:00:00 UTC,https://shop.test/,bing,desktop,1,1\n"
    "b,2026-09-04 16:30:00 UTC,https://shop.test/a?x=1,,desktop,3,0\n"
    "c,2026-09-02 09:00:00 UTC,https://shop.test,t.co,mobile,1,\n"
    "d,2026-09-02 05:00:00 UTC,,bing,mobile,2,1\n"
)
API = {
    "dimensionHeaders": [{"name": "landingPage"}],
    "metricHeaders": [{"name": "sessions"}, {"name": "engagedSessions"}],
    "rows": [
        {"dimensionValues": [{"value": page}], "metricValues": [{"value": "9"}, {"value": "4"}]} for page in ("/", "/a")
    ],
    "rowCount": 30,
}


def fit(path, **options):
    return bounce_rate.fit(path, method="fast", **options)


def totals(result):
    return result.cells.trials.sum(), result.cells.events.sum()


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (EXPLORE, {}, (50, 29)),
        (JAPANESE, {}, (30, 15)),
        (SEGMENTS, {}, (16, 8)),
        (UNIVERSAL, {}, (2500, 1276)),
        (BIGQUERY, {}, (4, 2)),
        (
            f"{RULE}# All Users\nLanding page,Sessions,Bounce rate\n/,90,0.3333333333333333\n/a,5,1\n/b,5,0\n",
            {},
            (100, 35),
        ),
        (
            RULE.strip()
            + ",,\nSession default channel group,Sessions,Engagement rate\nDirect,9,0.666666667\nEmail,3,0\n",
            {},
            (12, 6),
        ),
        ("landingPage,sessionSource,sessions,bounceRate\n/,bing,10,0.2\n/a,t.co,10,0.9\n", {}, (20, 11)),
        ("name,total_entrances,bounce_rate\n/,200,1\n/a,100,0\n", {"groups": "name"}, (300, 2)),
        ("date,entry_page,visitors,entrances,bounces\n2026-09-01,/,7,9,4\n2026-09-02,/a,5,5,5\n", {}, (14, 9)),
        (
            "idVisit,visitorType,actions,referrerName\n1,new,1,\n2,returning,5,Bing\n3,new,2,\n",
            {"outcome": "actions"},
            (3, 1),
        ),
    ],
)
def test_exports_are_counted(write, text, options, expected):
    result = fit(write(text), **options)
    assert totals(result) == expected
    assert result.reliable


def test_matomo_in_utf16(write):
    path = write(
        "label,nb_visits,entry_nb_visits,bounce_rate\n/a,99,50,40 %\n/b,9,5,100 %\nOthers,30,10,50 %\n",
        encoding="utf-16",
    )
    result = fit(path, groups="label")
    assert totals(result) == (65, 30)
    assert set(result.ranking().index) == {"/a", "/b"}


def test_addresses_merge_and_placeholders_are_not_ranked(write):
    result = fit(write(EXPLORE))
    assert result.ranking("page").sessions.to_dict() == {"/": 20, "/news": 15, "/find?q=x,y#top": 5}
    assert "20.0% of the sessions" in " ".join(result.notes)
    posts = fit(write("page,sessions,bounces\n/?p=12,5,1\n/?p=13,5,2\n/?p=13&utm_source=x,5,3\n"))
    assert posts.ranking().sessions.to_dict() == {"/?p=12": 5, "/?p=13": 10}


def test_utc_times_need_a_zone(write):
    assert "timezone=" in " ".join(fit(write(BIGQUERY)).notes)
    with pytest.raises(InputError, match="timezone="):
        fit(write(BIGQUERY), time="session_start")
    cells = fit(write(BIGQUERY), timezone="Asia/Tokyo", covariates=["holiday", "daytime"]).cells
    assert (cells.trials @ cells.covariates).tolist() == [1, 2]  # Friday night is Saturday; 18:00 is not daytime.


def test_a_cut_off_file_is_flagged(write):
    assert "cut off" in fit(write(EXPLORE.replace(",50,21,", ",500,210,"))).trust
    assert "2 of 30 rows" in fit(write(json.dumps(API), "report.json")).trust


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Landing page,Sessions,Active users,Key events\n/,9,8,1\n/a,3,3,0\n", "add Bounce rate or Engaged sessions"),
        (
            "Nth day,Users\n0000,4\n\n# Start date: 20260901\nSession default channel group,Sessions\n",
            "Engaged sessions as values",
        ),
        ("name,visitors,bounce_rate\nBing,40,55\nDirect,9,70\n", "no count of sessions"),
        (EXPLORE.replace(",50,21,", ",25,10,"), "more than once"),
        (SEGMENTS.replace("デバイス カテゴリ", "イベント名"), "more than once"),
        (SEGMENTS.replace("すべてのユーザー", "会員"), "overlap"),
        ("Page path and screen class,Sessions,Bounce rate\n/,9,0.5\n/a,4,0.25\n", "more than once"),
        (BIGQUERY.replace("\nd,", "\na,"), "row 5.*more than once"),
        ("page,sessions,bounces\n/,9,5\n/a,4,6\n", "row 3.*more than 'sessions'"),
        ("No data available", "no rows"),
    ],
)
def test_wrong_exports_are_refused(write, text, message):
    with pytest.raises(InputError, match=message):
        fit(write(text))


def counted(data, **options):
    result = bounce_rate.fit(data, method="fast", draws=100, **options)
    return result.cells.trials.sum(), result.cells.events.sum(), result


def test_a_per_cent_sign_in_the_name_sets_the_scale(write):
    rows = "\n/a,10000,0.9\n/b,20000,0.3\n/c,10000,0.5\n"
    assert counted(write("page,impressions,CTR (%)" + rows))[:2] == (40_000, 200)
    for header in ("page,impressions,CTR", "page,sessions,Bounce rate (%)"):
        with pytest.raises(InputError, match=r"could be 90% or 0\.9%"):
            counted(write(header + rows))


@pytest.mark.parametrize("views", ["表示回数", "Views", "Impressions"])
def test_views_are_no_sessions(write, views):
    with pytest.raises(InputError, match="session"):
        counted(write(f"ランディング ページ,{views},エンゲージのあったセッション数\n/,300,48\n/a,90,10\n"))


def test_sessions_follow_from_engaged_sessions_and_their_rate(write):
    sessions, bounces, result = counted(
        write("Landing page,Engaged sessions,Engagement rate\n/,48,0.48\n/a,1,0.333333\n/b,0,0\n/c,0,0\n")
    )
    assert (sessions, bounces) == (105, 56)
    assert "2 rows with none engaged" in result.trust


def response(write, dimension, **more):
    def cells(*each):
        return [{"value": str(value)} for value in each]

    rows = [{"dimensionValues": cells(page, at), "metricValues": cells(90, 40)} for page in ("/", "/a") for at in "xyz"]
    header = {"dimensionHeaders": [{"name": "landingPage"}, {"name": dimension}]}
    header["metricHeaders"] = [{"name": "sessions"}, {"name": "engagedSessions"}]
    return write(json.dumps(header | {"rows": rows} | more), "a.json")


def test_api_responses_that_count_sessions_again_or_are_sampled(write):
    totals = [
        {"dimensionValues": [{"value": "RESERVED_TOTAL"}] * 2, "metricValues": [{"value": "180"}, {"value": "80"}]}
    ]
    for path, message in [
        (lambda: response(write, "pageTitle"), "more than once"),
        (lambda: response(write, "customEvent:word", totals=totals), "total is 180"),
        (lambda: response(write, "dateRange"), "date ranges"),
    ]:
        with pytest.raises(InputError, match=message):
            counted(path())
    sampled = {"samplingMetadatas": [{"samplesReadCount": "10", "samplingSpaceSize": "40"}]}
    assert "sampled: GA4 read 25%" in counted(response(write, "sessionSource", metadata=sampled))[2].trust


@pytest.mark.parametrize("name", ["ga_session_id", "session_id"])
def test_a_session_is_a_user_and_an_id(name):
    frame = pd.DataFrame({"user_pseudo_id": range(60), name: [1, 2, 3] * 20, "page": ["/", "/a"] * 30})
    frame["bounced"] = frame.index % 4 == 0
    assert counted(frame)[:2] == (60, 15)
    with pytest.raises(InputError, match="more than once"):
        counted(pd.concat([frame] * 3))


def test_an_export_at_a_tools_cap_may_be_cut_off(write):
    rows = [f"/p{at % 50},s{at // 50},{3 + at % 5},{at % 3}\n" for at in range(5000)]
    assert "may be cut off" in counted(write("page,source,sessions,bounces\n" + "".join(rows)))[2].trust
    assert "cut off" not in counted(write("page,source,sessions,bounces\n" + "".join(rows[1:])))[2].trust


def test_minutes_a_visit_logs_entry_page_and_a_zone_that_is_not_used(write):
    rows = "".join(f"/p{at % 2},{1 + at % 3},202606{1 + at % 9:02}{at % 24:02}05\n" for at in range(90))
    result = counted(write("actionDetails_0_url,actions,dateHourMinute\n" + rows), timezone="Asia/Tokyo")[2]
    assert (list(result.groups), result.cells.columns) == (["page"], ("holiday", "daytime"))
    assert "The timezone was not used" in " ".join(result.notes)


@pytest.mark.parametrize(
    ("country", "off", "working"),
    [
        ("IL", ["2025-07-04"], ["2025-07-06"]),
        ("CN", ["2025-10-06"], ["2025-09-28"]),
        ("GB", ["2025-04-21", "2025-08-25"], ["2025-08-26"]),
        ("JP", ["2025-12-31", "2025-01-02", "2025-01-03"], ["2025-01-06"]),
        (None, ["2025-07-05"], ["2025-07-04"]),
    ],
)
def test_days_off(country, off, working):
    days = np.array(off + working, "datetime64[D]")
    assert days_off(days, country).tolist() == [True] * len(off) + [False] * len(working)


def test_sundays_are_no_holidays_in_sweden():
    assert public_holidays(np.arange("2025-01", "2026-01", dtype="datetime64[D]"), "SE").sum() < 20
