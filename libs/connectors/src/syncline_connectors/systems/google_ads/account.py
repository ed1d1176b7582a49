"""Calls to the Google Ads API, and how its query language, GAQL, is spelled."""

import re
from collections.abc import Iterable, Iterator

from syncline_connectors.json_records import spell
from syncline_connectors.kit.google.api import GoogleApi, records_in, scopes
from syncline_connectors.kit.records.matching import Record
from syncline_connectors.kit.reports.days import Days
from syncline_connectors.kit.reports.report import Column
from syncline_connectors.shared import Shared
from syncline_connectors.systems.google_ads.settings import AdsSettings

SCOPE = scopes("adwords", "datamanager")
"""Both APIs ask for both, so that they can share one token."""
_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r"})


def json_path(field: str) -> str:
    return re.sub(r"_(\w)", lambda found: found[1].upper(), field)


def field_of(column: Column) -> str:
    return re.sub(r"[A-Z]", lambda found: f"_{found[0].lower()}", column.path or "")


def literal(value: object) -> str:
    """GAQL has no bound parameters."""
    return f"'{value.translate(_ESCAPES)}'" if isinstance(value, str) else spell(value).upper()


def select(fields: Iterable[str], resource: str, *conditions: str) -> str:
    where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
    return f"SELECT {', '.join(dict.fromkeys(fields))} FROM {resource}{where}"


def between(days: Days) -> str:
    return f"segments.date BETWEEN '{days.first}' AND '{days.last}'"


class Account(GoogleApi):
    def __init__(self, settings: AdsSettings, shared: Shared) -> None:
        given = {"developer-token": settings.developer_token, "login-customer-id": settings.login_customer_id}
        super().__init__(settings, shared, SCOPE, headers={name: value for name, value in given.items() if value})
        self.own, self.service = settings, f"{settings.version}/customers/{settings.customer_id}/googleAds"

    def search(self, query: str) -> Iterator[list[Record]]:
        return (records_in(page, "results") for page in self.pages(f"{self.service}:search", {"query": query}))

    def test(self) -> None:
        list(self.search(select(["customer.id"], "customer")))
