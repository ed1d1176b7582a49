"""A task's own GAQL query as a report. Google's catalogue of fields gives the types."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from syncline_common.specs import params
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Kind
from syncline_connectors.kit.google.api import records_in
from syncline_connectors.kit.google.reports import EMPTY
from syncline_connectors.kit.records.matching import Record
from syncline_connectors.kit.reports.days import days_of
from syncline_connectors.kit.reports.report import Asked, Column, Report, micros
from syncline_connectors.systems.google_ads.account import Account, between, json_path, literal

_KINDS: dict[str, Kind] = {"BOOLEAN": "boolean", "DOUBLE": "float", "FLOAT": "float", "MESSAGE": "json"}
_KINDS |= {"INT32": "integer", "INT64": "integer", "UINT64": "decimal"}
_DAYS = frozenset({"segments.date", "segments.week", "segments.month", "segments.quarter"})
"""Google gives the type DATE to times of day as well."""
_MICROS = re.compile(
    r".*_micros|metrics\.(average_(cost|cp[cem])|active_view_cpm|trueview_average_cpv"
    r"|cost_per_(all_conversions|(current_model_attributed_|platform_comparable_)?conversion))"
)
"""Averages of cost are in micros too, although their names do not say so."""
_NOT_SET: dict[Kind, object] = {"text": EMPTY, "integer": 0, "boolean": False}
_SHAPE = re.compile(
    r"\s*SELECT\s+(?P<fields>[\w.]+(\s*,\s*[\w.]+)*)\s+FROM\s+(?P<resource>\w+)"
    r"(?P<where>\s+WHERE\s.*?)?(?<!\s)(?P<rest>\s+(ORDER\s+BY|LIMIT|PARAMETERS)\s.*)?\s*",
    re.IGNORECASE | re.DOTALL | re.ASCII,
)
_QUOTED = re.compile(r"""'(?:\\.|[^'\\])*+'?|"(?:\\.|[^"\\])*+"?""", re.DOTALL)


class Query(NamedTuple):
    fields: list[str]
    resource: str
    head: str
    """Up to the end of its conditions."""
    rest: str
    filters: bool
    dated: bool
    """It has a condition of its own on the days."""
    limited: bool

    @classmethod
    def parse(cls, text: str) -> "Query":
        found = _SHAPE.fullmatch(_QUOTED.sub(lambda quoted: "'" * len(quoted[0]), text))
        if not found:
            raise InvalidTask("source.query is not GAQL. Write SELECT campaign.id, metrics.clicks FROM campaign.")
        end = found.end("where") if found["where"] else found.end("resource")
        dated = any(field in (found["where"] or "") for field in (*_DAYS, "segments.year"))
        limited = "LIMIT" in (found["rest"] or "").upper().split()
        fields = list(dict.fromkeys(re.split(r"\s*,\s*", found["fields"])))
        return cls(fields, found["resource"], text[:end], text[end:], bool(found["where"]), dated, limited)

    def narrowed(self, condition: str) -> str:
        return f"{self.head} {'AND' if self.filters else 'WHERE'} {condition}{self.rest}"


def report_of(account: Account, text: str) -> Report[Account]:
    query = Query.parse(text)
    own = f"{query.resource}.resource_name"  # Google sends it unasked
    known = _catalogue(account, query.fields) | {own: {"dataType": "RESOURCE_NAME"}}
    if unknown := [field for field in query.fields if field not in known]:
        raise InvalidTask(f"source.query selects {unknown[0]}, which Google Ads {account.own.version} does not have.")
    columns = {field: _column(field, known[field], query) for field in [*query.fields, own]}
    key = [columns[field].name for field in columns if field == own or field.startswith("segments.")]

    def fetch(account: Account, asked: Asked) -> Iterator[list[Record]]:
        written, given = text, asked.request.params
        if given.get("start_date") is not None and not query.dated:
            if "segments.date" in columns:
                written = query.narrowed(between(asked.period or days_of(given, "The query")))
            elif any(field.startswith("metrics.") for field in columns):
                raise InvalidTask(
                    "source.query would give the figures of all time, whatever the task's dates. Select segments.date, "
                    "or add a condition such as segments.date >= {{ start_date }}."
                )
        bound, _ = params.sql(written, given, lambda _, value: literal(value), backslashes=True)
        return account.search(bound)

    # Only a query that gives all of the task's days can tell that a row has left one.
    day = "segments_date" if "segments.date" in columns and not (query.dated or query.limited) else None
    return Report("The query", "", list(columns.values()), key, fetch, day=day, dates_optional=True, made_once=True)


def _catalogue(account: Account, fields: list[str]) -> dict[str, Record]:
    query = f"SELECT name, data_type, is_repeated WHERE name IN ({', '.join(map(literal, fields))})"
    pages = account.pages(f"{account.own.version}/googleAdsFields:search", {"query": query})
    return {str(field.get("name")): field for page in pages for field in records_in(page, "results")}


def _column(field: str, about: Record, query: Query) -> Column:
    name, path = field.replace(".", "_"), json_path(field)
    kind = "date" if field in _DAYS else _KINDS.get(about.get("dataType", ""), "text")
    kind = "json" if about.get("isRepeated") else kind
    if _MICROS.fullmatch(field) and kind in ("integer", "float"):
        name = name if field.removesuffix("_micros") in query.fields else name.removesuffix("_micros")
        return micros(name, f"{field} of Google Ads, divided by a million.", path)
    default = _NOT_SET.get(kind) if field.startswith("segments.") else None
    return Column(name, kind, f"{field} of Google Ads.", path, default=default)
