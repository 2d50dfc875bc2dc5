import subprocess
import sys

import ibis
import numpy as np
import pandas as pd
import pytest
import sqlglot

from kikime import InputError, ad_effect, bounce_rate, ga4, recommender
from kikime.ga4 import steps

KEYS = ["page", "referrer", "desktop", "returning", "date"]


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    folder = tmp_path_factory.mktemp("events [1]")
    return folder, ga4.simulate(folder, sessions=6000, days=30, timezone="America/New_York")


def assert_sessions(found, truth):
    found = found.assign(desktop=found.device == "desktop", returning=found["new / returning"] == "returning")
    counted = found.groupby(KEYS)[["sessions", "bounces"]].sum()
    expected = truth.sessions.groupby(KEYS).bounced.agg(sessions="size", bounces="sum")
    assert counted.to_dict() == expected.to_dict()


@pytest.mark.parametrize(
    ("schema", "kind"), [("current", "parquet"), ("2021", "parquet"), ("current", "json.gz"), ("2021", "json")]
)
def test_simulated_events_give_exactly_the_truth(tmp_path, schema, kind):
    truth = ga4.simulate(tmp_path, seed=1, sessions=1500, days=6, schema=schema, kind=kind)
    found = ga4.sessions(tmp_path)
    assert_sessions(found, truth)
    assert "1 intraday file" in found.attrs["notes"][1] and "consent" in found.attrs["notes"][-1]
    assert sorted(ga4.views(tmp_path).itertuples(index=False)) == sorted(truth.views.itertuples(index=False))
    pd.testing.assert_frame_equal(ga4.sales(tmp_path), truth.sales, check_dtype=False)


def test_a_zone_follows_summer_time(export):
    folder, truth = export
    assert_sessions(ga4.sessions(folder, timezone="America/New_York"), truth)
    pd.testing.assert_frame_equal(ga4.sales(folder, "America/New_York"), truth.sales, check_dtype=False)
    assert not np.allclose(ga4.sales(folder, "Asia/Tokyo").sales[:20], truth.sales.sales[:20])


def test_two_schemas_and_two_formats_in_one_list(tmp_path):
    options = {"seed": 2, "sessions": 900, "days": 3}
    for name, schema, kind in [("a", "2021", "parquet"), ("b", "current", "parquet"), ("c", "current", "json")]:
        truth = ga4.simulate(tmp_path / name, schema=schema, kind=kind, **options)
    assert_sessions(
        ga4.sessions([tmp_path / "a/*01.parquet", tmp_path / "b/events_20260302.parquet", tmp_path / "c/*03.json"]),
        truth,
    )


def test_an_ibis_table_with_events_twice_gives_the_same(export):
    folder, truth = export
    events = pd.concat(map(pd.read_parquet, [*folder.iterdir()] * 2))
    assert_sessions(ga4.sessions(events), truth)
    table = ibis.duckdb.connect().read_parquet([str(file).replace("[", "[[]") for file in folder.iterdir()])
    assert len(ga4.views(table)) == len(truth.views)
    assert ga4.sales(table).orders.sum() == truth.sales.orders.sum()


def flattened(folder):
    events = (
        steps.flatten(ibis.memtable(pd.concat(map(pd.read_parquet, folder.glob("events_2*"))))).to_pyarrow().to_pandas()
    )
    names = {
        "name": "event_name",
        "time": "event_timestamp",
        "date": "event_date",
        "user": "user_pseudo_id",
        "session": "ga_session_id",
    }
    names |= {
        "number": "ga_session_number",
        "engaged": "session_engaged",
        "address": "page_location",
        "device": "device_category",
    }
    return events.rename(columns=names)


def test_events_flattened_to_csv(export, tmp_path):
    folder, truth = export
    events = flattened(folder)
    events.to_csv(tmp_path / "events.csv", index=False)
    assert_sessions(ga4.sessions(tmp_path / "events.csv"), truth)
    assert bounce_rate.fit(tmp_path / "events.csv", method="fast").cells.events.sum() == truth.sessions.bounced.sum()
    for options in ({}, {"outcome": "session_engaged"}):
        with pytest.raises(InputError, match="session_start events alone"):
            bounce_rate.fit(
                events[events.event_name == "session_start"].assign(session_engaged=lambda rows: rows.index % 6 == 0),
                **options,
            )
    with pytest.raises(InputError, match="no column 'ga_session_id'"):
        bounce_rate.fit(events.drop(columns="ga_session_id"))


def test_one_download_answers_all_three_questions(export):
    folder, truth = export
    drivers = bounce_rate.fit(folder, timezone="America/New_York", method="fast")
    assert drivers.cells.trials.sum() == len(truth.sessions)
    assert set(drivers.cells.columns) == {"holiday", "desktop", "daytime", "returning"}
    assert "consent" in " ".join(drivers.notes)
    lift = ad_effect.fit(folder, campaigns={"tv": "2026-03-20..2026-03-24"}, method="fast")
    np.testing.assert_allclose(lift.series.sales, truth.sales.sales)
    assert len(recommender.fit(folder).log.users) == truth.views.user.nunique()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("notes.txt", "x" * 200, "holds no GA4 events"),
        ("events_1.json", '{"event_name": "a"}\n{"event_', "Cannot read"),
    ],
)
def test_a_stray_or_broken_file_is_named(tmp_path, write, name, text, message):
    ga4.simulate(tmp_path, sessions=50, days=2)
    write(text, name)
    with pytest.raises(InputError, match=message) as refused:
        ga4.sessions(tmp_path)
    assert name in str(refused.value)


@pytest.mark.parametrize("table", ["sessions", "views", "sales"])
@pytest.mark.parametrize("timezone", [None, "Europe/Berlin"])
def test_the_bigquery_query_parses(table, timezone):
    query = sqlglot.parse_one(ga4.sql(table, "shop.analytics_1.events_*", timezone), read="bigquery")
    assert ("shop", "analytics_1", "events_*") in {
        (each.catalog, each.db, each.name) for each in query.find_all(sqlglot.exp.Table)
    }


def test_the_query_to_download_gives_a_file_for_the_study(export):
    folder, truth = export
    events = steps.flatten(ibis.memtable(pd.concat(map(pd.read_parquet, folder.iterdir()))))
    counts = steps.for_download("sessions", steps.sessions(events, "America/New_York")).to_pyarrow().to_pandas()
    cells = bounce_rate.fit(counts, method="fast").cells
    assert (cells.trials.sum(), cells.sizes["page"], len(cells.columns)) == (
        len(truth.sessions),
        truth.sessions.page.nunique(),
        4,
    )


def test_other_files_start_no_engine():
    code = "import sys; from kikime import bounce_rate as b; b.fit(b.simulate(sessions=99), method='fast')"
    code += "; print('ibis' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
