"""A transfer's rules for removals, renewals, retries and stopping a run."""

from datetime import timedelta
from typing import Literal

from pydantic import Field

from syncline_common.specs.parameters import SqlText
from syncline_common.specs.values import Duration, Name, Names, Scalar, Spec

Renewal = Literal["nightly"] | Duration
ConflictRule = Literal["fail", "source", "destination", "newest"]


class Disable(Spec):
    disable: dict[Name, Scalar] = Field(min_length=1)
    """The values that mark a counterpart as disabled."""


class FieldGroup(Spec):
    fields: Names = Field(min_length=1)
    renew: Renewal | None = None


class QueryAssertion(Spec):
    query: SqlText
    """A SELECT on the destination, whose first value must be true after the run."""


class MinRows(Spec):
    min_rows: int = Field(ge=1)
    """Checked before any write."""


class FailurePolicy(Spec):
    every_run_for: Duration = timedelta(days=1)
    """A failed record is tried on every run for this long."""
    then_every: Duration = timedelta(hours=2)
    limit: int = Field(10_000, ge=1)
    """The most failed records that one automatic run tries again."""


class Guard(Spec):
    """It stops a run that affects more than both of these."""

    percent: float = Field(25, ge=0, le=100)
    records: int = Field(5, ge=0)


class ChangeGuard(Guard):
    """`percent` and `records` are about one field being emptied."""

    changed_percent: float | None = Field(None, ge=0, le=100)
    """It also stops a run that would change more than this share of the records that are there."""
