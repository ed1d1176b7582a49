"""What a replaced object means for each record. Its link is the object's name, and only those in it have one."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from syncline_common.stores.run_items import FieldChange, Previewed
from syncline_connectors.protocol import Refusal
from syncline_executor.columns import Column, among, computed, differs, repeated, when, with_columns
from syncline_executor.engine import scalar
from syncline_executor.plan.changes import ChangeSet
from syncline_executor.ports.context import RunContext
from syncline_executor.write.change import Change, Failure, Result
from syncline_executor.write.chunk import Chunk

Repair = Literal["created", "modified"]
_ACTIONS: dict[str, Any] = {"created": "create", "modified": "modify", "removed": "remove"}


def with_left_out(plan: ChangeSet) -> ChangeSet:
    """An unchanged record may fail too, say by a new check. It has then left the object, and its trace must tell."""
    unexcused = "link IS NOT NULL AND held IS DISTINCT FROM 'ignored' AND status <> 'skipped'"
    linked = f"SELECT key FROM {plan.entries} WHERE {unexcused}"
    return plan.with_due(f"SELECT key FROM left_out WHERE key IN ({linked})")


def repair_of(plan: ChangeSet, name: str, *, exists: bool) -> Repair | None:
    """What unchanged records count as, if the object is written for its own sake and not for a record's change."""
    before = plan.ledger.head.replaced
    if not exists:
        return "created" if before and before.object == name else None
    changed = (
        f"FROM listed s FULL JOIN (FROM {plan.entries} WHERE link IS NOT NULL) l USING (key) "
        "WHERE s.print IS DISTINCT FROM l.fingerprint"
    )
    return None if scalar(plan.ledger.engine, f"SELECT EXISTS ({changed})") else "modified"


def with_repaired(plan: ChangeSet, repair: Repair) -> ChangeSet:
    """A restart or a renewal names its records. Any other repair is of them all."""
    named = repair == "modified" and plan.reasons.keys() & {"open", "renewal"}
    return plan if named else plan.with_due("SELECT key FROM listed")


class Replacing(NamedTuple):
    """What has become of the object."""

    name: str | None
    """None: the old object stays. Only failures are recorded then, and the rest remains due."""
    refusals: Mapping[str, Refusal] = {}
    repair: Repair | None = None

    def judge(self, chunk: Chunk, *, one_by_one: bool) -> None:
        """Settles each record, or gives it a result."""
        effects = self._effects(chunk)
        if self.name and len(chunk.plain) and not one_by_one:
            written = chunk.split(among("verdict", "send") & ~among("key", "", *self.refusals))
            linked = with_columns(written, link=repeated(self.name, pa.string(), len(written)))
            chunk.settle(linked, effects.take(written["index"]))
        chunk.take_all_apart()
        for change in chunk.changes:
            if change.result is None and (refusal := self.refusals.get(change.entry.key)):
                change.result = Result("failed", Failure(refusal.code, refusal.message, refusal.field))
            elif change.result is None:
                unsent: Any = "absent" if change.link is None else "removed"
                change.result = Result(effects[change.index].as_py() if change.verdict == "send" else unsent)
            if self.name is not None:
                change.link = self.name if change.result.effect in ("created", "modified", "equal") else None
        if self.name is None:
            chunk.changes = [change for change in chunk.changes if change.result and change.result.failure]

    def _effects(self, chunk: Chunk) -> Column:
        """For each record, if it is written."""
        if not len(chunk.before):
            return pa.nulls(0, pa.string())
        effect = when(
            (pc.field("link").is_null() | (self.repair == "created"), "created"),
            (differs("fingerprint", "now"), "modified"),
            otherwise=self.repair or "equal",
        )
        given = with_columns(chunk.before.select(["link", "fingerprint"]), now=chunk.mapped["fingerprint"])
        return computed(given, {"effect": effect})["effect"]


def previewed(context: RunContext, changes: Sequence[Change]) -> list[Previewed]:
    old = _last_written(context, changes)
    return [item for change in changes if (item := _previewed(change, old))]


def _last_written(context: RunContext, changes: Sequence[Change]) -> dict[str, dict[str, Any]]:
    """What the object holds of the modified records, by key. Its rows have no links, so the traces tell that."""
    modified = {c.entry.key: c.entry for c in changes if c.result and c.result.effect == "modified"}
    return {
        key: json.loads(sent[0])
        for key, history in context.installation.histories(modified).items()
        if history[0]["number"] == modified[key].content
        and (sent := [each["written"] for each in history if each["written"] and "error" not in each])
    }


def _previewed(change: Change, last_written: Mapping[str, Mapping[str, Any]]) -> Previewed | None:
    action = _ACTIONS.get(change.result.effect if change.result else "")
    if action is None:
        return None
    item = Previewed(key=change.entry.key, link=change.link, action=action)
    new = json.loads(change.written) if change.written and action != "remove" else {}
    old = last_written.get(item.key) if action == "modify" else {}
    if old is None or "$cut" in old:
        item.reason = "Its old values are not kept."
    else:
        differing = (field for field in new if action == "create" or new[field] != old.get(field))
        item.changes = [FieldChange(field=field, old=old.get(field), new=new[field]) for field in differing]
    if action == "modify" and not (item.changes or item.reason):
        item.reason = "It has not changed, but the object is written again."
    return item
