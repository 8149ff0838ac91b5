"""What locality routing gains on a year of real flights."""

import json
import subprocess
import sys
from pathlib import Path

FLIGHTS = Path(__file__).parents[3] / "shared/data/streams/nycflights13.csv.gz"


def flights(folder):
    """Locality and imbalance, and then the same for hashing."""
    options = "--keys", "tailnum,dest", "--servers", "6", "--every", "28000", "--json"
    found = json.loads(subprocess.check_output([sys.executable, "-m", "activedata", "route", FLIGHTS, *options]))
    return found["locality"], found["imbalance"], found["hashing"]["locality"], found["hashing"]["imbalance"]
