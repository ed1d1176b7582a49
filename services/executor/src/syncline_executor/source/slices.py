"""Names the slice of the source that a read has taken: a day, a region, a file.

Two reads are of one slice if every parameter that shapes them has the same value. A longer period never counts as
holding a shorter one, since a query may sum over it. The exception is a read that is known to select rows by their own
day: each day is then a slice, however the days were asked for.
"""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from syncline_common.specs.params import PLACEHOLDER, Params, Placeholder
from syncline_common.specs.source import Condition
from syncline_common.specs.transfer import Transfer
from syncline_connectors.fields import Field
from syncline_connectors.protocol import DaysRead, Reading
from syncline_executor.names import find_name
from syncline_executor.values.sql import literal

_BOUNDS = {"start_date": (">=",), "end_date": ("<", "<=")}


class Slice(NamedTuple):
    name: str
    days: DaysRead | None
    """Its field is the spool's column."""
    whole: bool
    """Whether a record that is not here has left it."""
    unread: range = range(0)
    """The spool's rows that are failed records' payloads."""

    @property
    def of_a_row(self) -> str:
        """SQL for the name of a staged row's slice."""
        if self.days is None:
            return literal(self.name)
        return f"{literal(f'{self.name}/')} || coalesce(CAST(TRY_CAST({self.days.field} AS DATE) AS VARCHAR), '?')"

    def covers(self, name: str) -> str:
        """SQL that tells whether this read has taken the slice of that name."""
        if self.days is None:
            return f"({name} = {literal(self.name)})"
        first, last = (literal(f"{self.name}/{day}") for day in self.days[1:])
        return f"({name} BETWEEN {first} AND {last})"


def slice_of(
    written: Transfer, file: str | None, params: Params, reading: Reading, fields: Sequence[Field], *, whole: bool
) -> Slice:
    """`written` is the task with its placeholders. `fields` are the spool's."""
    days, bounds = (reading.days, []) if reading.days else _filtered_days(written.source.filter, params, fields)
    names = [field.name for field in fields]
    own_day = days and not written.transform and find_name(days.field, names)
    bounding = {("source", "filter", number) for number in bounds} if own_day else set()
    shaping = {
        Placeholder.of(found)
        for place, text in written.templates.items()
        if place[0] in ("source", "transform", "where") and place not in bounding
        for found in PLACEHOLDER.finditer(text)
    }
    # A query's comment may hold a placeholder that has no value.
    values = {
        str(each): each.value(params)
        for each in shaping.union(map(Placeholder, reading.by_params))
        if each.name in params
    }
    told = json.dumps([file, values, None if own_day else days], sort_keys=True, default=str)
    name = hashlib.blake2b(told.encode(), digest_size=6).hexdigest()
    return Slice(name, days._replace(field=f"__f{names.index(own_day)}") if days and own_day else None, whole)


def _filtered_days(
    conditions: Sequence[Condition], params: Params, fields: Sequence[Field]
) -> tuple[DaysRead | None, list[int]]:
    """Where the filter holds a date field between start_date and end_date. Also gives those conditions' numbers."""
    dates = [field.name for field in fields if field.kind == "date" and not field.inferred]
    bounds: dict[str | None, dict[str, int]] = {}
    for number, condition in enumerate(conditions):
        found = PLACEHOLDER.fullmatch(str(condition.value))
        if found and not found["format"] and condition.op in _BOUNDS.get(found["name"], ()):
            bounds.setdefault(find_name(condition.field, dates), {})[found["name"]] = number
    for field, numbers in bounds.items():
        if field and numbers.keys() == _BOUNDS.keys():
            with suppress(ValueError):  # they have a time
                first, end = (date.fromisoformat(str(params[name])) for name in _BOUNDS)
                return DaysRead(field, first, end - timedelta(days=1)), list(numbers.values())
    return None, []
