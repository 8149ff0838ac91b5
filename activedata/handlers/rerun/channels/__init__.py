"""Continuous workflows: tasks that read only what is new in channels of records."""

from activedata.handlers.rerun.channels.channel import Channel
from activedata.handlers.rerun.channels.model import BLOCK, CHANNEL, RUN, TASK, WORKFLOW
from activedata.handlers.rerun.channels.runner import Report
from activedata.handlers.rerun.channels.task import ALL, NEW, OLD
from activedata.handlers.rerun.channels.workflow import Workflow

__all__ = ["ALL", "BLOCK", "CHANNEL", "NEW", "OLD", "RUN", "TASK", "WORKFLOW", "Channel", "Report", "Workflow"]
