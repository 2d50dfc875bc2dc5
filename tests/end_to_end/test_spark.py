from pathlib import Path

import ibis
import pandas as pd
import pytest

from kikime import ga4

pytestmark = pytest.mark.spark


@pytest.fixture(scope="module")
def spark():
    import pyspark

    with pytest.MonkeyPatch.context() as patch:
        for name, value in {
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_HOME": Path(pyspark.__file__).parent,
            "SPARK_SCALA_VERSION": "2.13",
        }.items():
            patch.setenv(name, str(value))
        builder = pyspark.sql.SparkSession.builder.master("local-cluster[2,1,1024]")
        settings = {
            "driver.bindAddress": "127.0.0.1",
            "driver.host": "127.0.0.1",
            "ui.enabled": False,
            "sql.shuffle.partitions": 4,
        }
        session = builder.config(map={f"spark.{name}": value for name, value in settings.items()}).getOrCreate()
        yield session
        session.stop()


@pytest.mark.parametrize("schema", ["current", "2021"])
def test_spark_counts_as_duckdb_does(spark, tmp_path, schema):
    ga4.simulate(tmp_path, sessions=5000, days=12, schema=schema, timezone="America/New_York")
    events = ibis.pyspark.connect(spark).read_parquet(str(tmp_path))
    for table, options in [
        (ga4.sessions, {}),
        (ga4.sessions, {"timezone": "America/New_York"}),
        (ga4.sales, {}),
        (ga4.views, {}),
    ]:
        on_spark, local = (
            found.sort_values(list(found), ignore_index=True)
            for found in (table(events, **options), table(tmp_path, **options))
        )
        pd.testing.assert_frame_equal(on_spark, local, check_dtype=False)
    assert spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() == 3  # Two workers and the driver.
