"""Rules that make a query's columns from its Explore, and the query that is run from the one that was saved."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, Json

from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Kind
from syncline_connectors.json_records import dump
from syncline_connectors.kit.names import object_named
from syncline_connectors.kit.reports.days import Days
from syncline_connectors.kit.reports.report import Column

ROW_ID = Column("row_id", "text", "A hash of the row's dimensions, which identifies it even where some are empty.")
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("count", "count_distinct"), "integer"),
    **dict.fromkeys(("date", "date_date", "date_week"), "date"),
    **dict.fromkeys(("date_time", "date_second"), "timestamp"),
    "number": "decimal",
    "yesno": "boolean",
}


class LookerField(BaseModel):
    name: str
    type: str | None = None
    label: str | None = None
    description: str | None = None
    is_numeric: bool | None = None
    measure: bool | None = None
    dimension_group: str | None = None

    @property
    def column(self) -> Column:
        kind = _KINDS.get(self.type or "", "decimal" if self.is_numeric else "text")
        words = ": ".join(filter(None, (self.label, self.description))) or self.name
        return Column(self.name.replace(".", "_"), kind, words, self.name, convert=_yes if kind == "boolean" else None)


class _Dynamic(BaseModel):
    """A custom field, or a table calculation."""

    dimension: str | None = None
    measure: str | None = None
    table_calculation: str | None = None
    label: str | None = None
    is_disabled: bool | None = None
    type_hint: str | None = Field(None, alias="_type_hint")

    @property
    def field(self) -> LookerField:
        name = self.dimension or self.measure or self.table_calculation or ""
        # Its value is a date's text only for some of the types that share this hint.
        hint = self.type_hint if self.type_hint in ("number", "yesno") else None
        return LookerField(name=name, label=self.label, type=hint, measure=not self.dimension)


class Saved(BaseModel):
    """What decides a query's rows."""

    model: str
    view: str
    fields: list[str] | None = None
    pivots: list[str] | None = None
    filters: dict[str, Any] | None = None
    filter_expression: str | None = None
    sorts: list[str] | None = None
    limit: str | None = None
    dynamic_fields: str | None = None
    query_timezone: str | None = None


class _Dynamics(BaseModel):
    each: Json[list[_Dynamic]]


class Plan(NamedTuple):
    body: dict[str, Any]
    fields: list[LookerField]
    day: LookerField | None
    caps: set[int]
    """Numbers of rows at which Looker cuts a result without saying so."""

    def for_days(self, days: Days | None) -> dict[str, Any]:
        if not (days and self.day):
            return self.body
        period = f"{days.first:%Y/%m/%d} to {days.last + timedelta(days=1):%Y/%m/%d}"
        return self.body | {"filters": self.body["filters"] | {self.day.name: period}}

    def row_id(self, row: Mapping[str, Any]) -> str:
        """By the dimensions' names, so that it outlasts another order of them."""
        values = sorted((field.name, row[field.name]) for field in self.fields if not field.measure)
        return hashlib.blake2b(dump(values).encode(), digest_size=16).hexdigest()


def plan_of(name: str, saved: Saved, offered: Sequence[LookerField], day: str | None) -> Plan:
    """Looker passes over a field or filter that it does not know, so each is looked up in the Explore."""
    dynamic = [each for each in _Dynamics(each=saved.dynamic_fields or "[]").each if not each.is_disabled]
    calculations = [each.field for each in dynamic if each.table_calculation]
    known = {field.name: field for field in (*offered, *(each.field for each in dynamic))}

    def named(field: str) -> LookerField:
        return known[object_named(field, known, f"The Explore {saved.view}", called="field")]

    selected = [named(field) for field in saved.fields or ()]
    fields = list({field.name: field for field in (*selected, *calculations)}.values())
    own_day = named(day) if day else None
    if own_day and (own_day not in selected or own_day.measure or own_day.type not in ("date", "date_date")):
        raise InvalidTask(f'The day of {name} has to be a date among its dimensions, such as "orders.created_date".')
    if calculations and (saved.pivots or own_day):
        raise InvalidTask(
            f"{name} has table calculations, whose values depend on its {'pivot' if saved.pivots else 'dates'}. "
            "Read a Look without them, and calculate in the task's mapping."
        )
    for column, count in Counter([ROW_ID.name, *(field.column.name for field in fields)]).items():
        if count > 1:
            raise InvalidTask(f'Two fields of {name} would be called "{column}". Leave one out.')
    # The task's dates take the place of the Look's, which may stand on the same time's month or week.
    group = own_day and own_day.dimension_group
    filters = {named(field).name: rule for field, rule in (saved.filters or {}).items() if rule not in (None, "")}
    filters = {field: rule for field, rule in filters.items() if not group or known[field].dimension_group != group}
    kept = {"model", "view", "filter_expression", "dynamic_fields", "query_timezone", *["sorts"] * bool(calculations)}
    body = saved.model_dump(include=kept, exclude_none=True)
    body |= {"fields": [field.name for field in selected], "filters": filters, "limit": "-1"}
    own_cap = [int(saved.limit)] if calculations and saved.limit and saved.limit.isdecimal() else []
    return Plan(body, fields, own_day, {5_000, 100_000, *own_cap})


def _yes(given: object) -> bool:
    if given not in ("Yes", "No", True, False):
        raise ValueError("is neither Yes nor No")
    return given in ("Yes", True)
