"""Line items and segments. Xandr takes one in a call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from typing import Any

from syncline_connectors.business.store import Store, blanked, packed
from syncline_connectors.fields import Description, Field, Kind
from syncline_connectors.json_records import at, spell
from syncline_connectors.kit.http.session import required
from syncline_connectors.kit.records.calls import refused, unconfirmed
from syncline_connectors.kit.records.matching import Record
from syncline_connectors.kit.records.writer import Item, Rejected, Write
from syncline_connectors.kit.reports.report import Asked, Column, Report
from syncline_connectors.protocol import Answer
from syncline_connectors.systems.xandr.api import PAGE, Xandr, objects_in

_METHODS = {"create": "POST", "update": "PUT", "delete": "DELETE"}
_INTERVALS = "budget_intervals"


@dataclass(frozen=True)
class Entity:
    name: str
    service: str
    fields: Sequence[Field]
    of_interval: Sequence[str] = ()
    """The fields that stand for those of its budget interval, if it has one. A sheet cannot hold a list of them."""

    @property
    def description(self) -> Description:
        about = f"The member's {self.name.replace('_', ' ')}."
        keys = {"primary_key": ["id"], "unique": [["id"]]}
        return Description(name=self.name, description=about, fields=list(self.fields), stable_ids=True, **keys)

    @property
    def report(self) -> Report[Xandr]:
        def records(api: Xandr, asked: Asked) -> Iterator[list[Record]]:
            return (list(map(self.incoming, page)) for page in api.listed(self.service))

        columns = [Column(field.name, field.kind, field.description or "") for field in self.fields]
        return Report(self.name, self.description.description or "", columns, ["id"], records)

    def incoming(self, record: Record) -> Record:
        intervals = record.get(_INTERVALS) or [record]
        own = {name: intervals[0].get(name) if len(intervals) == 1 else None for name in self.of_interval}
        whole = blanked(record | own)
        times = [field.name for field in self.fields if field.kind == "timestamp" and whole.get(field.name)]
        return whole | {name: str(whole[name]).replace(" ", "T") for name in times}

    def written(self, record: Record, present: Record | None) -> Record | Answer:
        """What a call carries, to make a new one or to change the one that is `present`."""
        record = {
            name: value.isoformat(" ") if isinstance(value, datetime) else value for name, value in record.items()
        }
        budget = {name: value for name, value in record.items() if name in self.of_interval}
        if not budget:
            return record
        name, intervals = next(iter(budget)), (present or {}).get(_INTERVALS) or []
        if _INTERVALS in record or len(intervals) > 1:
            return refused(f"{name} is for a line item with one budget interval. Map only {_INTERVALS} here.", name)
        if not intervals and (present or not record.get("insertion_orders")):
            return record
        # A list replaces the one that is there, so the interval goes whole.
        rest = {name: value for name, value in record.items() if name not in budget}
        return rest | {_INTERVALS: [(intervals[0] if intervals else {}) | budget]}


class Entities(Store):
    size, find_size = 1, 100_000

    def __init__(self, api: Xandr, entity: Entity) -> None:
        self._api, self._entity = api, entity
        self.description, self.concurrency = entity.description, api.settings.concurrency
        self._present: dict[str, Record] = {}
        """As `plan` has just read them."""

    def search(self, wanted: Sequence[Record]) -> Iterator[Record]:
        if "id" in wanted[0]:
            return self.get([spell(row["id"]) for row in wanted], ())
        return map(self._entity.incoming, chain.from_iterable(self._api.listed(self._entity.service)))

    def fetch(self, links: Sequence[str], fields: Sequence[str]) -> dict[str, Record]:
        """Reads take a hundred in a call, although writes take one."""
        wanted = set(links)
        self._present = {link: record for record in self.get(links, fields) if (link := self._link(record)) in wanted}
        return self._present

    def get(self, links: Sequence[str], fields: Sequence[str]) -> Iterator[Record]:
        for ids in packed(links, PAGE, 4000):
            reply = self._api.send(self._api.request("GET", self._entity.service, {"id": ",".join(ids)}))
            if reply.meaning != "absent":
                yield from map(self._entity.incoming, objects_in(required(reply), self._entity.service))
            elif len(ids) > 1:
                yield from chain.from_iterable(self.get([each], fields) for each in ids)

    def send(self, write: Write, items: Sequence[Item]) -> Sequence[Answer]:
        (item,), service = items, self._entity.service
        present = self._present[item.link] if item.link else None
        given = item.record if present else {name: value for name, value in item.record.items() if value is not None}
        if isinstance(record := self._entity.written(given, present), Answer):
            return [record]
        place = {"id": item.link, "advertiser_id": (present or record).get("advertiser_id")}
        params, body = {n: v for n, v in place.items() if v}, None if write == "delete" else {service: record}
        reply = self._api.send(self._api.request(_METHODS[write], service, params, body))
        if reply.meaning == "absent" and write == "delete":
            return [Answer("absent")]
        if reply.meaning != "ok":
            # A 404 may also be about something that the record refers to.
            raise Rejected(reply.explained("response.error"))
        link = item.link or at(reply.document, "response.id")
        if at(reply.document, "response.status") != "OK" or not isinstance(link, int | str):
            return [unconfirmed(f"The reply does not confirm this record. {reply.explained()}")]
        return [Answer("removed") if write == "delete" else Answer("modified" if present else "created", str(link))]


def _field(name: str, description: str, kind: Kind = "text", **limits: Any) -> Field:
    return Field(name=name, description=description, kind=kind, **limits)


_ID = _field("id", "Xandr's id.", "integer", writable=False)
_STATE = _field("state", "Either active or inactive.")
_MODIFIED = _field("last_modified", "When it was last changed.", "timestamp", writable=False)
_BUDGET = [
    _field("start_date", "When it starts, in its time zone.", "timestamp", scale=0),
    _field("end_date", "When it ends, in its time zone.", "timestamp", scale=0),
    _field("daily_budget", "The most to spend in a day, in its currency.", "decimal"),
    _field("lifetime_budget", "The most to spend in all, in its currency.", "decimal"),
    _field("daily_budget_imps", "The most impressions in a day.", "integer"),
    _field("lifetime_budget_imps", "The most impressions in all.", "integer"),
]
_LINE_ITEM = [
    _ID,
    _field("advertiser_id", "The advertiser that it belongs to.", "integer", required=True),
    _field("code", "Your own code for it.", max_length=100),
    _field("name", "Its name.", max_length=255, required=True),
    _STATE,
    _field("line_item_type", "Such as standard_v2, which is an augmented line item."),
    _field("currency", "Its currency, which cannot be changed.", max_length=3),
    _field("timezone", "The time zone of its dates and budgets."),
    *_BUDGET,
    _field("revenue_type", "How the advertiser pays, such as cpm."),
    _field("revenue_value", "How much the advertiser pays in that way.", "decimal"),
    _field("goal_type", "What it is optimised for, such as cpc."),
    _field("profile_id", "The profile that holds its targeting.", "integer"),
    _field("comments", "Notes on it."),
    _field("ad_types", 'The kind of its creatives, as a list such as ["banner"].', "json"),
    _field("insertion_orders", 'Its insertion orders, as a list such as [{"id": 7}].', "json"),
    _field("creatives", "Its creatives, in the same form.", "json"),
    _field(_INTERVALS, "All its periods, with their budgets.", "json"),
    _field("valuation", "Its goals and the limits of its bids.", "json"),
    _field("supply_strategies", "The kinds of inventory that it buys.", "json"),
    _MODIFIED,
]
_SEGMENT = [
    _ID,
    _field("code", "Your own code for it.", max_length=50),
    _field("short_name", "Its name.", max_length=255),
    _field("description", "What it holds.", max_length=500),
    _STATE,
    _field("advertiser_id", "The one advertiser that may use it. Empty: all may.", "integer"),
    _field("expire_minutes", "For how long a user stays in it.", "integer"),
    _MODIFIED,
]
ENTITIES = [
    Entity("line_items", "line-item", _LINE_ITEM, [field.name for field in _BUDGET]),
    Entity("segments", "segment", _SEGMENT),
]
