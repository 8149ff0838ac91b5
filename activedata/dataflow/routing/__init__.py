"""Locality routing, whatever the engine: keys that occur together are kept on one server.

`estimate` tells from a recorded stream what that would gain. To route a live one, an engine gives each task a `Member`
and one task a `Coordinator`, carries their messages, and does as their instructions say. `messages` has the theory.
"""

from activedata.dataflow.routing.coordinator import Coordinator, Decide
from activedata.dataflow.routing.estimate import Period, estimate
from activedata.dataflow.routing.member import Fate, Member, Resume
from activedata.dataflow.routing.messages import Send, decode, encode
from activedata.dataflow.routing.model import ROUTING, Step
from activedata.dataflow.routing.planner import Verdict
from activedata.dataflow.routing.process import PlannerProcess
from activedata.dataflow.routing.tables import key_of, label_of
from activedata.dataflow.routing.traffic import Quality

__all__ = [
    "ROUTING",
    "Coordinator",
    "Decide",
    "Fate",
    "Member",
    "Period",
    "PlannerProcess",
    "Quality",
    "Resume",
    "Send",
    "Step",
    "Verdict",
    "decode",
    "encode",
    "estimate",
    "key_of",
    "label_of",
]
