"""Results that are kept up to date: pipelines over files here, and continuous workflows in `channels`."""

from activedata.handlers.rerun.model import RESULT, RUNNER
from activedata.handlers.rerun.pipeline import Pipeline
from activedata.handlers.rerun.report import Report, TaskRun

__all__ = ["RESULT", "RUNNER", "Pipeline", "Report", "TaskRun"]
