"""A file in a project's `tests/`."""

from typing import Annotated, Any

from pydantic import Field

from syncline_common.specs.parameters import ParamValues
from syncline_common.specs.values import Id, Name, Names, Spec


class CaseSpec(Spec):
    task: Id
    given: list[Annotated[dict[str, Any], Field(min_length=1)]] = Field(min_length=1)
    """The source's records."""
    expect: list[Any]
    """For each: the written fields, `skipped`, `removed`, or `{failed: CODE}`."""
    previous: list[Annotated[dict[str, Any], Field(min_length=1)]] = []
    """The records that the destination has already. They are found by the task's match fields."""
    params: ParamValues = {}
    refs: dict[Name, dict[str, Name]] = {}
    """By record type, the id that each key is linked to."""
    lookups: dict[Name, list[dict[str, Any]]] = {}
    """The rows of each lookup. One that has `values` in its task needs none."""
    key: Names = []
    """For a task that takes its source's own key. Default: the first field that is given."""
    ignore: Names = []
    """Written fields that are not compared."""
