"""A user's program, on executors in processes of their own. It takes a URL and a folder, and prints its culprits."""

import json
import shutil
import sys
from operator import add
from pathlib import Path

import pyspark

import activedata
from activedata.adapters.spark import Job, track
from tests.spark import session

url, folder = sys.argv[1], Path(sys.argv[2])
settings = {
    "spark_eventLog_enabled": "true",
    "spark_eventLog_dir": folder,
    "spark_executor_extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
}
with activedata.connect(url) as ad, session(folder, "local-cluster[2,1,1024]", **settings) as spark:
    track(ad, spark, tasks=True)
    sc, source = spark.sparkContext, str(folder / "words.txt")
    executors_files = Path(pyspark.__file__).with_name("work") / sc.applicationId  # no setting moves them
    sc.textFile(source, 2).map(str.upper).saveAsTextFile(str(folder / "loud"))
    with Job(ad, sc, "wordcount", on_crash="skip") as job:
        pairs = job.text_file(source).map(lambda line: (line.split()[0], int(line.split()[1])))
        counts = dict(pairs.reduceByKey(add).collect())
    print(json.dumps({"counts": counts, "culprits": [[each.record, each.file, each.line] for each in job.culprits]}))
shutil.rmtree(executors_files, ignore_errors=True)
