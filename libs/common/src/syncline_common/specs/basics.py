"""What transfers and jobs both have."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictInt, model_validator

from syncline_common.specs.notifications import Notify
from syncline_common.specs.parameters import (
    DATES,
    IN_A_LOOP,
    IN_A_TIME_LOOP,
    MAX_SLICES,
    DateText,
    DebugValues,
    ParamValues,
)
from syncline_common.specs.schedule import Schedule
from syncline_common.specs.times import Moment
from syncline_common.specs.values import Duration, Id, Name, Names, Scalar, Spec, as_list, between
from syncline_common.specs.webhook import Webhook
from syncline_common.time.dates import UNITS, Unit

SIZES = (0, 1, 2, 4, 8, 16, 32, 64, 128, 256)


def known_size(size: int) -> int:
    if size not in SIZES:
        raise ValueError(f"this must be one of {', '.join(map(str, SIZES))}")
    return size


class TaskBasics(Spec):
    id: Id
    name: Name | None = None
    """A name for people."""
    renamed_from: Id | None = None
    """The task's former id. Its ledger, traces and runs follow it."""
    managers: Names = []
    """The names of the operators' tokens that may edit, run and invoke it. Empty: every operator."""
    params: ParamValues = {}
    """The task's parameters, with their static values."""
    start_date: DateText | None = None
    end_date: DateText | None = None
    """Without a time, it includes that day."""
    debug_params: DebugValues = {}
    """Values for a development run, such as those that a parent would pass."""
    loop_by: Literal[Unit, "list", "file"] | None = None
    """Runs the task once for each slice of the time from start_date to end_date, each item, or each file."""
    loop_list: Annotated[list[Scalar], Field(max_length=MAX_SLICES)] | Name | None = None
    """The items for `loop_by: list`, or a text such as "{{ regions }}" that holds them between commas."""
    schedule: Schedule = "manual"
    enabled: bool = True
    """False stops the schedule, retries and webhook calls. The task can still be started and invoked."""
    not_before: Moment | None = None
    """Until then the task counts as disabled. Without an offset it is in the workspace's time zone."""
    depends_on: Annotated[list[Id], Field(max_length=100), BeforeValidator(as_list, Id | list[Id])] = []
    """A scheduled run goes ahead only if each of these tasks has finished since this one last ran."""
    timeout: Annotated[Duration, between("1s", "30d")] = timedelta(hours=6)
    """A run that takes longer is stopped, and fails."""
    resource_size: Annotated[StrictInt, AfterValidator(known_size)] = 0
    """So many CPUs (0 is a quarter), and 8 GiB for each."""
    webhook: Webhook | None = None
    notify: Notify = Notify()
    verify: Literal["nightly"] | None = None
    """Compares the destination with the source every night, and writes nothing. Not for a job."""

    def static_params(self, development: bool = False) -> dict[str, Scalar]:
        period = {name: getattr(self, name) for name in DATES if getattr(self, name)}
        return self.params | period | (self.debug_params if development else {})

    @property
    def loop_params(self) -> frozenset[str]:
        """What its loop sets."""
        return frozenset() if self.loop_by is None else IN_A_LOOP.union(IN_A_TIME_LOOP if self.loop_by in UNITS else ())

    @model_validator(mode="after")
    def _loop_has_its_list(self) -> Self:
        if (self.loop_by == "list") != (self.loop_list is not None):
            raise ValueError('"loop_by: list" and "loop_list" go together')
        return self

    @model_validator(mode="after")
    def _dates_are_set_once(self) -> Self:
        for name in DATES:
            if getattr(self, name) and name in self.params:
                raise ValueError(f'"{name}" is set here and under params. Remove one')
        return self
