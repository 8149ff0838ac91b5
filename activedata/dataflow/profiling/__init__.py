"""Critical paths: what a run was waiting for, whatever its engine.

A `Source` turns a log into activities. `whole`, `windows` and `live` turn those into profiles.
"""

from activedata.dataflow.profiling.activities import Activity, Source, Task
from activedata.dataflow.profiling.bottlenecks import PROFILE, Publisher
from activedata.dataflow.profiling.causes import Finding
from activedata.dataflow.profiling.profiles import Profile, Share, analyse, live, whole, windows
from activedata.dataflow.profiling.trace import Trace

__all__ = [
    "PROFILE",
    "Activity",
    "Finding",
    "Profile",
    "Publisher",
    "Share",
    "Source",
    "Task",
    "Trace",
    "analyse",
    "live",
    "whole",
    "windows",
]
