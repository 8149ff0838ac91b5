"""OpenLineage, in and out: `Recorder(ad).record(read(path))`, and `events(ad)`."""

from activedata.adapters.openlineage.export import events
from activedata.adapters.openlineage.reader import Found, read
from activedata.adapters.openlineage.recorder import Recorded, Recorder

__all__ = ["Found", "Recorded", "Recorder", "events", "read"]
