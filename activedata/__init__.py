"""Know where each piece of data is in its life, across every system that touches it, and run code when that changes."""

from activedata.client.batch import Batch
from activedata.client.claim import Claim
from activedata.client.client import Client, connect
from activedata.client.config import Config, stock_model
from activedata.client.copying import Copied, copy_store
from activedata.client.querying import Rows
from activedata.client.receipt import Receipt
from activedata.client.statistics import Occupancy, Statistics, Stays
from activedata.client.tracing import Relation, Step
from activedata.client.values import (
    DeadLetter,
    Drained,
    Event,
    Item,
    LifeCycle,
    Match,
    Members,
    Pruned,
    Registration,
    Status,
    Subscription,
    Token,
    Verified,
)
from activedata.errors import (
    ActiveDataError,
    AlreadyExists,
    BatchError,
    Claimed,
    Forbidden,
    InvalidInput,
    InvalidModel,
    InvalidQuery,
    InvalidStore,
    KeyReused,
    NotEnabled,
    OutcomeUnknown,
    QueryStopped,
    Refused,
    Runaway,
    Stale,
    TimedOut,
    Unavailable,
    UnknownItem,
    UnknownSubscription,
)
from activedata.net.copies import Copies
from activedata.net.model import Model, Transition
from activedata.net.tagger import Tagger
from activedata.service.tagging import Subject
from activedata.transport.interface import Check

__all__ = [
    "ActiveDataError",
    "AlreadyExists",
    "Batch",
    "BatchError",
    "Check",
    "Claim",
    "Claimed",
    "Client",
    "Config",
    "Copied",
    "Copies",
    "DeadLetter",
    "Drained",
    "Event",
    "Forbidden",
    "InvalidInput",
    "InvalidModel",
    "InvalidQuery",
    "InvalidStore",
    "Item",
    "KeyReused",
    "LifeCycle",
    "Match",
    "Members",
    "Model",
    "NotEnabled",
    "Occupancy",
    "OutcomeUnknown",
    "Pruned",
    "QueryStopped",
    "Receipt",
    "Refused",
    "Registration",
    "Relation",
    "Rows",
    "Runaway",
    "Stale",
    "Statistics",
    "Status",
    "Stays",
    "Step",
    "Subject",
    "Subscription",
    "Tagger",
    "TimedOut",
    "Token",
    "Transition",
    "Unavailable",
    "UnknownItem",
    "UnknownSubscription",
    "Verified",
    "connect",
    "copy_store",
    "stock_model",
]
