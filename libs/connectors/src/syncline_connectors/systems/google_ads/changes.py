"""Changes budgets, bids and status. Google applies what it can, and tells the index of each operation that failed."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain

from syncline_connectors.business.listed import WHOLE, ListedStore
from syncline_connectors.errors import ObjectNotFound
from syncline_connectors.json_records import at
from syncline_connectors.kit.google import faults
from syncline_connectors.kit.records.calls import answered, refused, unconfirmed
from syncline_connectors.kit.records.links import LinkKey
from syncline_connectors.kit.records.matching import Record
from syncline_connectors.kit.records.writer import Item, Write
from syncline_connectors.kit.reports.report import Report
from syncline_connectors.protocol import Answer
from syncline_connectors.systems.google_ads.account import Account, field_of, literal
from syncline_connectors.systems.google_ads.reports import Selection

_TEMPORARY = frozenset({"CONCURRENT_MODIFICATION", "INTERNAL_ERROR", "TRANSIENT_ERROR", "DEADLINE_EXCEEDED"})


class Changes(ListedStore):
    size = find_size = 2000

    def __init__(self, account: Account, report: Report[Account]) -> None:
        super().__init__(report, concurrency=1)  # two calls at once collide on the account's locks
        assert isinstance(report.fetch, Selection)
        self._account, self._selection = account, report.fetch
        written = (self.columns[field.name] for field in self.description.fields if field.writable)
        self._resource_names = [f"{field_of(column).partition('.')[0]}.resource_name" for column in written]

    def search(self, wanted: Sequence[Record]) -> Iterable[Record]:
        """A control character, or an unknown word for a field such as match_type, would fail the whole query."""
        wanted = [row for row in wanted if not any(re.search(r"[\x00-\x1f]", str(value)) for value in row.values())]
        if not wanted:
            return ()
        askable = [name for name in wanted[0] if name.endswith(("_id", "_name")) or name == "keyword"]
        listed = {name: ", ".join(dict.fromkeys(literal(row[name]) for row in wanted)) for name in askable}
        conditions = (f"{field_of(self.columns[name])} IN ({values})" for name, values in listed.items())
        pages = self._account.search(self._selection.query(*conditions, more=self._resource_names))
        return chain.from_iterable(map(self.rows, pages))

    def get(self, links: Sequence[str], fields: Sequence[str]) -> Iterable[Record]:
        key = LinkKey(self.description, ())
        ids = [list(map(int, parts)) for parts in map(key.parts, links) if all(map(str.isdecimal, parts))]
        return self.search([dict(zip(key.names, parts, strict=True)) for parts in ids]) if ids else ()

    def changes(self, changed: Record, present: Record) -> Record | Answer:
        if "budget" in changed and present["shared_budget"] and self.description.name == "campaigns":
            return refused("The budget is shared, so other campaigns would change too. Set it in budgets.", "budget")
        return super().changes(changed, present)

    def send(self, write: Write, items: Sequence[Item]) -> Sequence[Answer]:
        answers = answered([self._operations(item.record) for item in items], self._mutate)
        return [
            a._replace(link=item.link) if a.effect == "modified" else a for a, item in zip(answers, items, strict=True)
        ]

    def _operations(self, record: Record) -> list[Record] | Answer:
        """One for each resource, as a campaign's budget is a resource of its own. A masked field that is not sent is
        cleared.
        """
        if isinstance(values := self.values(record), Answer):
            return values
        by_resource: dict[str, Record] = {}
        for path, value in values.items():
            resource, _, name = path.partition(".")
            by_resource.setdefault(resource, {})[name] = value
        operations = []
        for resource, changed in by_resource.items():
            update = {name: value for name, value in changed.items() if value is not None}
            update["resourceName"] = record[WHOLE].get(resource, {}).get("resourceName")
            operations.append({f"{resource}Operation": {"update": update, "updateMask": ",".join(changed)}})
        return operations

    def _mutate(self, groups: Sequence[list[Record]]) -> list[Answer]:
        operations = list(chain.from_iterable(groups))
        body = {"mutateOperations": operations, "partialFailure": True}
        reply = self._account.write("POST", f"{self._account.service}:mutate", body)
        if reply.meaning == "absent":
            raise ObjectNotFound(faults.explained(reply))
        results = faults.objects_at(reply.document, "mutateOperationResponses")
        if len(results) != len(operations):
            return [unconfirmed(f"The reply has no result for each record. {reply.explained()}")] * len(groups)
        errors = faults.details_of(at(reply.document, "partialFailureError"), "errors")
        by_index = {at(error, "location.fieldPathElements.0.index"): error for error in reversed(errors)}

        def answer(index: int) -> Answer:
            if not (error := by_index.get(index)):
                return Answer("modified") if results[index] else unconfirmed("Google Ads has not confirmed the change.")
            temporary = _TEMPORARY.intersection(error.get("errorCode", {}).values())
            return (unconfirmed if temporary else refused)(f"Google Ads: {reply.quote(faults.worded(error))}")

        each = map(answer, range(len(operations)))
        return [min([next(each) for _ in group], key=lambda one: one.effect == "modified") for group in groups]
