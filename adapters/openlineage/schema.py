"""The parts of an OpenLineage event that lineage is made from. Whatever else it holds is passed over."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec

from activedata import InvalidInput
from activedata.errors import quote
from activedata.net.times import instant

OWN = "activedata"
"""The name of our facets, which say what the standard ones cannot, and the scheme of our namespaces."""

Text = Annotated[str, msgspec.Meta(min_length=1)]


class _Shape(msgspec.Struct, rename="camel"):
    pass


class Named(_Shape):
    namespace: Text
    name: Text


class Symlink(Named):
    type: str | None = None


class Symlinks(_Shape):
    identifiers: list[Symlink] | None = None


class InputField(Named):
    field: Text
    activedata_listed: bool = False
    """From an export: it is a folder's column, and the inputs name all that was read of the folder."""


class Origins(_Shape):
    input_fields: list[InputField] | None = None


class ColumnLineage(_Shape):
    fields: dict[Text, Origins] | None = None
    dataset: list[InputField] | None = None
    """What bears on every column, as the key of a join or a filter does."""


class SchemaField(_Shape):
    name: str | None = None


class Schema(_Shape):
    fields: list[SchemaField] | None = None


class StateChange(_Shape):
    lifecycle_state_change: str | None = None


class Identity(_Shape):
    model: str | None = None
    part_of: list[Named] | None = None
    listed: bool = False
    """Of a folder: whatever was read within it is an input by itself."""


class DatasetFacets(_Shape):
    symlinks: Symlinks | None = None
    column_lineage: ColumnLineage | None = None
    schema: Schema | None = None
    lifecycle_state_change: StateChange | None = None
    activedata: Identity | None = None


class Dataset(Named):
    facets: DatasetFacets | None = None


class RunId(_Shape):
    run_id: Annotated[str, msgspec.Meta(min_length=1, max_length=255)]


class Parent(_Shape):
    run: RunId
    job: Named


class Run(RunId):
    facets: dict[str, Any] | None = None


class Job(Named):
    facets: dict[str, Any] | None = None


class Event(_Shape):
    event_time: str
    event_type: str | None = None
    run: Run | None = None
    job: Job | None = None
    dataset: Dataset | None = None
    inputs: list[Dataset] | None = None
    outputs: list[Dataset] | None = None

    @property
    def time(self) -> int:
        """In microseconds. A time with no zone is in UTC, so that it means the same on every machine."""
        try:
            moment = datetime.fromisoformat(self.event_time.upper())
            return instant(moment if moment.tzinfo else moment.replace(tzinfo=UTC), "eventTime")
        except (ValueError, OverflowError):
            example = '"2031-05-17T09:30:00Z"'
            raise InvalidInput(f"eventTime must be a time such as {example}, not {quote(self.event_time)}.") from None

    @property
    def parent(self) -> Parent | None:
        facets = (self.run and self.run.facets) or {}
        try:  # early releases of the Airflow integration use the second name
            return msgspec.convert(facets.get("parent") or facets.get("parentRun"), Parent | None)
        except msgspec.ValidationError as error:
            raise InvalidInput(f"Its parent facet is malformed: {error}.") from None


def parse(document: object) -> Event:
    """Raises `InvalidInput`, which names the field."""
    try:
        event = msgspec.convert(document, Event)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InvalidInput(f"It is not an OpenLineage event: {error}.") from None
    if event.job is None and (event.run is not None or event.dataset is None):
        raise InvalidInput("It is not an OpenLineage event: it needs a run and its job, a job, or a dataset.")
    return event
