"""Runs a query. A Look's is run inline too, without its row limit, pivot and totals, so that each row is a record."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from pydantic import TypeAdapter, ValidationError

from syncline_common.specs.source import Source
from syncline_connectors.errors import UnreadableSource
from syncline_connectors.fields import Description
from syncline_connectors.json_records import at, dump
from syncline_connectors.kit.http.paging import records_in
from syncline_connectors.kit.http.session import Request, Session, required
from syncline_connectors.kit.names import object_named
from syncline_connectors.kit.records.batches import BATCH_ROWS
from syncline_connectors.kit.reports.connection import ReportConnection
from syncline_connectors.kit.reports.report import Asked, Report
from syncline_connectors.shared import Shared
from syncline_connectors.systems.looker.queries import ROW_ID, LookerField, Plan, Saved, plan_of
from syncline_connectors.systems.looker.settings import LOOK_ID, LookerSettings, Query

DAYS_A_QUERY = 31
_FIELDS = TypeAdapter(list[LookerField])


@contextmanager
def connect(settings: LookerSettings, shared: Shared) -> Iterator["LookerConnection"]:
    with closing(Session(settings.http("/api/4.0"), shared)) as session:
        session.reach()
        yield LookerConnection(session, settings)


class LookerConnection(ReportConnection[Session]):
    def __init__(self, session: Session, settings: LookerSettings) -> None:
        super().__init__(session, [], lambda api: api.json("GET", "user", {"fields": "id"}))
        self._settings = settings

    def objects(self) -> list[Description]:
        """A Look's fields would cost two calls each, so only `describe` has them."""
        listed = required(self.api.send(Request("GET", self.api.url("looks", {"fields": "id,title"}))))
        looks = [(f"looks/{look.get('id')}", look.get("title")) for look in records_in(listed, None)]
        own = [self.describe(name) for name in self._settings.queries]
        return [*own, *(Description(name=name, description=title, fields=[]) for name, title in looks)]

    def report_for(self, source: Source) -> Report[Session]:
        queries = self._settings.queries
        if look := re.fullmatch(f"looks/({LOOK_ID})", source.object or ""):
            name, query = look[0], Query(look=look[1])
        else:
            name = object_named(source.object, [*queries, "looks/ID"], "The channel")
            query = queries[object_named(name, queries, "The channel")]
        if name not in self.reports:
            try:
                self.reports[name] = self._report(name, query)
            except ValidationError:
                raise UnreadableSource(
                    f"Looker does not describe {name} as its API 4.0 should. Check the url."
                ) from None
        return self.reports[name]

    def _report(self, name: str, query: Query) -> Report[Session]:
        look = self.api.json("GET", f"looks/{query.look}", {"fields": "title,query"}) if query.look else {}
        inline = {"model": query.model, "view": query.explore, "fields": query.fields}
        saved = Saved.model_validate(at(look, "query") if query.look else inline)
        saved.filters = (saved.filters or {}) | query.filters
        saved.query_timezone = self._settings.timezone or saved.query_timezone
        path = "lookml_models/{}/explores/{}".format(*map(_segment, (saved.model, saved.view)))
        groups = at(self.api.json("GET", path, {"fields": "fields"}), "fields")
        offered = [
            field.model_copy(update={"measure": group == "measures"})
            for group in ("dimensions", "measures", "filters", "parameters")
            for field in _FIELDS.validate_python((groups.get(group) or []) if isinstance(groups, dict) else None)
        ]
        plan = plan_of(name, saved, offered, query.day)
        return Report(
            name,
            look.get("title") or f"A query on {saved.view}.",
            [ROW_ID, *(field.column for field in plan.fields)],
            [ROW_ID.name],
            partial(_run, name, plan),
            day=plan.day.column.name if plan.day else None,
            days_a_call=DAYS_A_QUERY,
            made_once=True,
        )


def _segment(name: str) -> str:
    if not re.fullmatch(r"[\w-]+", name):
        raise UnreadableSource("The Look names a model or an Explore that cannot be one. Check it in Looker.")
    return name


def _run(name: str, plan: Plan, session: Session, asked: Asked) -> Iterator[list[Any]]:
    options = {"apply_formatting": "false", "cache": "false", "force_production": "true", "server_table_calcs": "true"}
    body = dump(plan.for_days(asked.period)).encode()
    reply = required(session.send(Request("POST", session.url("queries/run/json", options), body, reads=True)))
    rows = records_in(reply, None)
    for row in rows:
        # A query that fails in the database has been answered with 200 already.
        if not isinstance(row, dict) or "looker_error" in row:
            raise UnreadableSource(f"Looker could not run {name}: {reply.quote(row)}")
        if lacking := [field.name for field in plan.fields if field.name not in row]:
            raise UnreadableSource(f"Looker left {lacking[0]} out of {name}. Check that the key's user may see it.")
    if len(rows) in plan.caps:
        asked.lacks(
            f"{name} gave exactly {len(rows):,} rows, so Looker has probably cut it. Give the key's user "
            "download_without_limit, remove any table calculation, or read fewer days at a time with loop_by."
        )
    for start in range(0, len(rows), BATCH_ROWS):
        yield [row | {ROW_ID.name: plan.row_id(row)} for row in rows[start : start + BATCH_ROWS]]
