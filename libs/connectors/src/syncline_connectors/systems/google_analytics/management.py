"""A property's custom dimensions and metrics, key events and audiences. There are a few hundred at most."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

from syncline_connectors.business.listed import Attribute, ListedStore
from syncline_connectors.kit.google.api import confirmed
from syncline_connectors.kit.google.reports import column_name
from syncline_connectors.kit.records.matching import Record
from syncline_connectors.kit.records.writer import Calls, Item, Write
from syncline_connectors.kit.reports.report import Column, Report
from syncline_connectors.protocol import Answer
from syncline_connectors.systems.google_analytics.property import Property


@dataclass(frozen=True)
class Collection:
    """A list's `fetch`."""

    name: str
    version: str = "v1beta"
    archived: bool = True
    """Its records are archived, and not deleted. Neither can be undone."""

    def path(self, site: Property) -> str:
        return f"{self.version}/{site.name}/{self.name}"

    def __call__(self, site: Property, _: object = None) -> Iterator[list[Record]]:
        return site.admin.listed(self.path(site), self.name, {"pageSize": 200})


def _list(collection: Collection, *columns: Column) -> Report[Property]:
    own_id = Column("id", "integer", "Its id.", "name", convert=lambda name: name.rpartition("/")[2])
    name = column_name(collection.name)
    return Report(name, f"The property's {name.replace('_', ' ')}.", [own_id, *columns], ["id"], collection)


_PARAMETER = Attribute(
    "parameter_name", "text", "The parameter that it shows.", "parameterName", required=True, fixed=True
)
_DISPLAY_NAME = Attribute("display_name", "text", "Its name in Analytics.", "displayName", required=True)
_DESCRIPTION = partial(Attribute, "description", "text", "What it is for.")
_UNITS = (
    "STANDARD",
    "CURRENCY",
    "FEET",
    "METERS",
    "KILOMETERS",
    "MILES",
    "MILLISECONDS",
    "SECONDS",
    "MINUTES",
    "HOURS",
)


def _choice(name: str, path: str, *choices: str, fixed: bool = False, required: bool = True) -> Attribute:
    return Attribute(name, "text", f"{' or '.join(choices)}.", path, required=required, fixed=fixed, choices=choices)


LISTS = [
    _list(
        Collection("customDimensions"),
        _PARAMETER,
        _choice("scope", "scope", "EVENT", "USER", "ITEM", fixed=True),
        _DISPLAY_NAME,
        _DESCRIPTION(),
        Attribute(
            "disallow_ads_personalization",
            "boolean",
            "Keeps a user's dimension from ads.",
            "disallowAdsPersonalization",
            default=False,
        ),
    ),
    _list(
        Collection("customMetrics"),
        _PARAMETER,
        _choice("scope", "scope", "EVENT", fixed=True),
        _DISPLAY_NAME,
        _DESCRIPTION(),
        _choice("measurement_unit", "measurementUnit", *_UNITS),
        Attribute(
            "restricted_metric_type",
            "json",
            "For CURRENCY: a list of COST_DATA and REVENUE_DATA.",
            "restrictedMetricType",
        ),
    ),
    _list(
        Collection("keyEvents", archived=False),
        Attribute("event_name", "text", "The event that counts.", "eventName", required=True, fixed=True),
        _choice("counting_method", "countingMethod", "ONCE_PER_EVENT", "ONCE_PER_SESSION"),
        Attribute("default_value", "float", "For an event that has no value.", "defaultValue.numericValue"),
        Attribute("default_currency", "text", "Of that value, as in ISO 4217.", "defaultValue.currencyCode"),
        Column("created_at", "timestamptz", "When it was made.", "createTime"),
    ),
    _list(
        Collection("audiences", "v1alpha"),
        _DISPLAY_NAME,
        _DESCRIPTION(required=True),
        Attribute(
            "membership_duration_days",
            "integer",
            "How long a user stays.",
            "membershipDurationDays",
            required=True,
            fixed=True,
        ),
        Attribute(
            "filter_clauses",
            "json",
            "Who belongs, as the Admin API spells it.",
            "filterClauses",
            required=True,
            fixed=True,
        ),
        _choice(
            "exclusion_duration_mode",
            "exclusionDurationMode",
            "EXCLUDE_TEMPORARILY",
            "EXCLUDE_PERMANENTLY",
            fixed=True,
            required=False,
        ),
        Attribute("event_trigger", "json", "An event to log when a user joins.", "eventTrigger"),
        Column("created_at", "timestamptz", "When it was made.", "createTime"),
    ),
]


def _is_empty(value: object) -> bool:
    return all(map(_is_empty, value.values())) if isinstance(value, dict) else value is None


class Definitions(ListedStore):
    size = find_size = 100_000

    def __init__(self, site: Property, report: Report[Property]) -> None:
        super().__init__(report, concurrency=1)
        assert isinstance(report.fetch, Collection)
        self._site, self._collection = site, report.fetch

    def search(self, wanted: Sequence[Record]) -> Iterable[Record]:
        return chain.from_iterable(map(self.rows, self._collection(self._site)))

    def get(self, links: Sequence[str], fields: Sequence[str]) -> Iterable[Record]:
        return self.search(())

    def calls(self, write: Write, items: Sequence[Item]) -> Calls:
        return Calls(partial(self.send, write))

    def send(self, write: Write, items: Sequence[Item]) -> Sequence[Answer]:
        (item,), call, path = items, self._site.admin.write, self._collection.path(self._site)
        if write == "delete":
            own = f"{path}/{item.link}"
            reply = call("POST", f"{own}:archive", {}) if self._collection.archived else call("DELETE", own)
            return [Answer("absent" if reply.meaning == "absent" else "removed")]
        if isinstance(values := self.values(item.record), Answer):
            return [values]
        whole = self.body(values, item.record)
        # A field that is in the mask and not in the body is cleared.
        body = {name: value for name, value in whole.items() if not _is_empty(value)}
        if write == "create":
            return [confirmed(call("POST", path, body), item, "name")]
        mask = {"updateMask": ",".join(map(column_name, whole))}
        return [confirmed(call("PATCH", f"{path}/{item.link}", body, mask), item, "name")]
