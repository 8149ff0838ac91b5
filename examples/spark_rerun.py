"""A Spark job that is rerun only for the input that changed.

Each day's sales are summed by Spark into a small result, and those results into a total. When one day's file is
corrected, Spark reads that file alone.

    python examples/spark_rerun.py FOLDER
"""

import json
import sys
from collections import Counter
from pathlib import Path

from pyspark.sql import SparkSession

import activedata
from activedata.adapters.spark import track
from activedata.handlers.rerun import Pipeline

SALES = {"monday": "tea,3\nrice,2\ntea,1\n", "tuesday": "rice,5\n", "wednesday": "tea,2\nsalt,1\n"}


def sum_day(source, target):
    sales = SparkSession.active().read.csv(str(source), schema="product string, sold int")
    target.write_text(json.dumps(dict(sales.groupBy("product").sum("sold").collect()), sort_keys=True))


def sum_week(sources, target):
    total = Counter()
    for source in sources:
        total.update(json.loads(source.read_text()))
    target.write_text(json.dumps(total, sort_keys=True))


def main(folder, spark):
    root = folder / "work"
    (root / "sales").mkdir(parents=True)
    for day, lines in SALES.items():
        (root / "sales" / f"{day}.csv").write_text(lines)

    with activedata.connect(folder / "activedata.db") as ad:
        tracker = track(ad, spark)
        pipe = Pipeline(ad, "sales", root=root)
        pipe.task(each="sales/*.csv", output="days/{stem}.json")(sum_day)
        pipe.task(gather="days/*.json", output="week.json")(sum_week)
        seen = set()

        def run(occasion):
            report = pipe.run()
            tracker.flush()
            runs = {item.id for item in ad.find("run", place="Completed")} - seen
            seen.update(runs)
            read = sorted(Path(id).name for run in runs for _, id, _ in ad.sources("run", run))
            print(f"{occasion}: {len(report.ran)} tasks ran, and Spark read {', '.join(read) or 'nothing'}.")
            print(f"  {(root / 'week.json').read_text()}")

        run("At first")
        run("With no change")
        (root / "sales" / "tuesday.csv").write_text("rice,50\n")
        run("With Tuesday corrected")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with SparkSession.builder.master("local[2]").appName("sales").getOrCreate() as session:
        main(Path(sys.argv[1]), session)
