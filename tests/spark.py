"""Real Spark on loopback."""

import contextlib
import os
import shutil
import sys

import pytest

from tests.support import lacking


def require_java():
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        lacking("java is not installed")


@contextlib.contextmanager
def session(folder, master="local[2]", **settings):
    """It keeps its files in that folder. Underscores in the name of a setting stand for dots."""
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    require_java()
    if SparkContext._active_spark_context:  # Spark would hand it over, and the end of this block would stop it
        raise RuntimeError("Spark is already running in this process: use the `spark` fixture")
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    settings = {
        "spark_ui_enabled": "false",
        "spark_ui_showConsoleProgress": "false",
        "spark_log_level": "OFF",
        "spark_driver_host": "127.0.0.1",
        "spark_driver_bindAddress": "127.0.0.1",
        "spark_local_dir": folder / "local",
        "spark_sql_warehouse_dir": folder / "warehouse",
        "spark_sql_shuffle_partitions": 2,
        "spark_driver_extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        **settings,
    }
    builder = SparkSession.builder.master(master).appName("tests")
    with builder.config(
        map={name.replace("_", "."): str(value) for name, value in settings.items()}
    ).getOrCreate() as spark:
        yield spark


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """A process can have only one. Each task has two attempts, so whatever fails is retried, as on a cluster."""
    with session(tmp_path_factory.mktemp("spark"), "local[2,2]") as running:
        yield running


@pytest.fixture
def sc(spark):
    return spark.sparkContext
