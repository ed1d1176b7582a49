"""Reads a task's lookups: all of their rows, or in a small run those with the keys that it needs.

A task that reads only what has changed also has to notice a change in a lookup, and then read all. Its ledger's head
notes the content that all records were mapped with. A run that meets another strikes the note before it writes, so
neither a crash nor a table that changes back can leave a record behind.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any

from syncline_common.codes import RunCode
from syncline_common.ids import new_uid
from syncline_common.specs import expressions
from syncline_common.specs.lookup_names import WHOLE
from syncline_common.specs.lookups import Lookup, in_order, scope_in
from syncline_common.specs.transfer import Transfer
from syncline_common.specs.transform import fields_of
from syncline_common.stores.ledger_heads import LookedUp
from syncline_connectors.capabilities import Queue, SignsTables
from syncline_connectors.errors import ConnectorError, InvalidTask, UnreadableSource
from syncline_connectors.json_records import Tabulator
from syncline_connectors.logs import Key
from syncline_connectors.protocol import Keys, Readable, Reading, ReadRequest, every_field
from syncline_executor.engine import lent, rows
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.mapping.lookups import Joiner, Rows
from syncline_executor.mapping.usage import among
from syncline_executor.mapping.values import Values
from syncline_executor.names import find_name
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.interruptions import RunFailed
from syncline_executor.ports.parameters import offer
from syncline_executor.ports.report import Report
from syncline_executor.source.file_ends import FileEnds
from syncline_executor.source.spool import Spool
from syncline_executor.source.stage import add_unread
from syncline_executor.values.digests import digest_of, salt_of

SMALL_RUN = 20_000
"""With more records, finding their keys costs about as much as it could save."""
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+")
_SOURCES_OPTION = re.compile(rf"\bsource\.(?=({'|'.join(Lookup.model_fields)})\b)")
"""A connector's advice names the options as a source has them."""


class Lookups:
    """Each is read once, for all the mappers of a run."""

    def __init__(self, context: RunContext, spec: Transfer, ledger: Ledger, report: Report, held: ExitStack) -> None:
        self._context, self._spec, self._ledger, self._report, self._held = context, spec, ledger, report, held
        self._follows, self._members = bool(spec.source.incremental or spec.source.capture), spec.looked_up
        joined = [name for name in in_order(spec.lookups) if name in self._members]
        self._joiners = [Joiner(name, n, spec.lookups[name], self._members[name]) for n, name in enumerate(joined)]
        self._rows: dict[str, Rows] = {}
        self._met: dict[str, LookedUp] = {}
        self._matched: dict[str, int] = {}
        self._readers: dict[str, tuple[Readable, Mapping[str, str], str]] = {}
        self.behind = False
        """Records may have been mapped with other rows, so a run has to map them all."""
        self.rows_read = 0

    def have_changed(self) -> bool:
        """If so, the run has to read all of its source."""
        names = [name for name, lookup in self._spec.lookups.items() if lookup.channel]
        for name in names:
            if self._known(name, small=True).keys is not None and not self._met[name].digest:
                self._read(name, None)
        changed = not all(self._noted(name).digest for name in names)
        self.behind = changed
        return changed and bool(self._ledger.head.segments)

    def join(self, values: Values, records: int) -> None:
        for joiner in self._joiners:
            name, values.scope = joiner.name, scope_in(joiner.name, self._spec.lookups)
            known = self._known(name, small=records <= SMALL_RUN)
            joiner.join(values, known, partial(self._fetch, name))
            if records:
                self._guard(name)
                if 0 < self._rows[name].count <= self._spec.change_guard.records:
                    self._matched[name] = max(joiner.matched(values), self._matched.get(name, 0))
        values.scope = self._spec.scope

    def tables(self) -> Iterator[tuple[str, Lookup, Rows]]:
        """Those that the transform names."""
        for name in self._spec.transform_tables:
            known = self._known(name, small=False)
            self._guard(name)
            yield name, self._spec.lookups[name], known

    def after(self, *, in_full: bool) -> dict[str, Any]:
        """For the ledger's head, once it has all that was read. `in_full`: that was the whole source."""
        notes = {name: self._noted(name) for name, lookup in self._spec.lookups.items() if lookup.channel}
        for name, met in self._met.items():
            known = self._rows[name]
            size = known.count if known.keys is None else max(known.count, notes[name].rows)
            earlier = notes[name].matched if size and not in_full else 0
            sizes = {"rows": size, "matched": max(self._matched.get(name, 0), earlier)}
            notes[name] = (met if self.behind else notes[name]).model_copy(update=sizes)
        return {"looked_up": notes} if notes != self._ledger.head.looked_up else {}

    def _noted(self, name: str) -> LookedUp:
        return self._ledger.head.looked_up.get(name) or LookedUp()

    def _known(self, name: str, *, small: bool) -> Rows:
        """A read by no key tells the fields, and whether the channel can read by key. If not, it has given all."""
        if name not in self._rows or not (small or self._rows[name].keys is None):
            self._read(name, frozenset() if small and self._can_ask_by_key(name) else None)
        return self._rows[name]

    def _can_ask_by_key(self, name: str) -> bool:
        lookup = self._spec.lookups[name]
        # A link may arrive during the run, and bring a new key.
        linked = any(expressions.parse(text).references for text in lookup.on.values())
        retyped = any(find_name(field, lookup.types) for field in lookup.on)
        return bool(lookup.channel) and not (linked or retyped or name in self._spec.transform_tables)

    def _fetch(self, name: str, keys: frozenset[Key] | None) -> Rows:
        """All rows, if the channel refuses a key that its column could never hold, or its table may have changed."""
        with suppress(*[ConnectorError] * bool(keys)):
            known = self._read(name, keys)
            if self._met[name].digest or not (self._follows and (self.behind or self._noted(name).digest)):
                return known
        return self._read(name, None)

    def _read(self, name: str, keys: frozenset[Key] | None) -> Rows:
        lookup, spool, wanted = self._spec.lookups[name], Spool(self._context.workdir / new_uid()), self._wanted(name)
        ends = FileEnds(self._ledger, f"lookups.{name}:")
        with self._reading(name, keys) as reading:
            for batch in reading.batches:
                self._context.checkpoint()
                if bad_rows := ends.sifted(batch).bad_rows:
                    raise UnreadableSource("{}: {}".format(*bad_rows[0]))
                spool.add(batch)
            if not reading.complete:
                raise UnreadableSource(" ".join(reading.warnings) or "A part of it is not there yet.")
        ends.remember()
        self._report.warn(*reading.warnings)
        if not spool.fields or (reading.open_ended and (reading.by_key or not spool.size)):
            held = [field.name for field in spool.fields]
            add_unread(spool, [field for field in wanted if not find_name(field, held, wanted)])
        if not lookup.fields and WHOLE not in self._members.get(name, ()):
            add_unread(spool, reading.unread)  # so that a message can offer them
        spool.flush()
        self.rows_read += spool.size
        known = Rows(
            spool, spool.fields, spool.size, reading.unread, reading.open_ended, keys if reading.by_key else None
        )
        self._rows[name] = known
        if lookup.channel:
            self._meet(name, known)
        return known

    def _wanted(self, name: str) -> list[str]:
        lookup = self._spec.lookups[name]
        members = (member for member in self._members.get(name, ()) if member != WHOLE)
        return list(dict.fromkeys([*lookup.on, *members, *lookup.fields, *lookup.order_by, *lookup.types]))

    def _request(self, name: str, keys: frozenset[Key] | None) -> ReadRequest:
        lookup, wanted, context = self._spec.lookups[name], self._wanted(name), self._context
        named = fields_of(self._spec.transform or "") if name in self._spec.transform_tables else set()
        takes_all = named is None or (WHOLE in self._members.get(name, ()) and not lookup.fields)
        uses = every_field if takes_all else among([*wanted, *(named or ())])
        asked = None if keys is None else Keys(list(lookup.on), sorted(keys))
        return ReadRequest(
            lookup.as_source(name), context.workdir, wanted, params=context.params, uses=uses, keys=asked
        )

    @contextmanager
    def _reading(self, name: str, keys: frozenset[Key] | None) -> Iterator[Reading]:
        lookup = self._spec.lookups[name]
        if lookup.channel is None:
            records = _with_decimals(lookup)
            yield Reading(iter([Tabulator().batch(records, f"lookups.{name}", range(1, len(records) + 1))]))
            return
        try:
            with self._reader(lookup.channel)[0].read(self._request(name, keys)) as reading:
                yield reading
        except ConnectorError as error:
            cause = _SOURCES_OPTION.sub(f"lookups.{name}.", str(error))
            error.args = (f"The lookup {name} cannot be read, so nothing was written. {cause}",)
            raise

    def _reader(self, channel_id: str) -> tuple[Readable, Mapping[str, str], str]:
        """A connection of its own, the signatures of what it has read, and its address."""
        if channel_id not in self._readers:
            context = self._context
            channel = context.installation.channel_named(channel_id)
            self._report.secrets += [secret for secret in channel.secrets if secret not in self._report.secrets]
            connection = self._held.enter_context(channel.connect(context))
            if not isinstance(connection, Readable) or isinstance(connection, Queue):
                raise InvalidTask(f"{channel_id} has no rows to look up.")
            offer(context.params, connection)
            signed = connection.sign_reads() if self._follows and isinstance(connection, SignsTables) else {}
            self._readers[channel_id] = connection, signed, channel.settings.address()
        return self._readers[channel_id]

    def _meet(self, name: str, known: Rows) -> None:
        """Compares what was read with the head's note. A read by key has only its table's signature to go by."""
        lookup, noted, before = self._spec.lookups[name], self._noted(name), self._met.get(name)
        if not self._follows:
            self._met[name] = LookedUp()
            return
        _, signed, address = self._reader(lookup.channel or "")
        signature = signed.get(lookup.object or "") or ""
        if signature:
            decisive = (signature, address, lookup.model_dump_json(), self._wanted(name), self._members.get(name))
            signature = hashlib.sha256(repr(decisive).encode()).hexdigest()[:24]
        if known.keys is None:
            digest = self._digest(name, known)
        else:
            digest = next((e.digest for e in (before, noted) if e and signature and e.signature == signature), "")
        met = self._met[name] = noted.model_copy(update={"signature": signature, "digest": digest})
        if noted.digest and digest and noted != met:
            note = met if digest == noted.digest else LookedUp(rows=noted.rows, matched=noted.matched)
            self._ledger.commit(looked_up=self._ledger.head.looked_up | {name: note})

    def _digest(self, name: str, known: Rows) -> str:
        """Of the fields that the task uses. The order of the rows counts only where a list keeps it."""
        engine, uses = self._ledger.engine, self._request(name, None).uses
        used = sorted((field.name, number) for number, field in enumerate(known.fields) if uses(field.name))
        with lent(engine, "looked_up", known.data) as table:
            relation = engine.sql(f"FROM {table}")
            types = dict(zip(relation.columns, relation.types, strict=True))
            columns = {each: types[each] for _, n in used for each in (f"__f{n}", f"__t{n}") if each in types}
            if self._spec.lookups[name].many:
                columns["if(__line IS NULL, NULL, __row)"] = types["__row"]
            row = digest_of(columns, salt_of([(field, known.fields[n].kind) for field, n in used]))
            ((count, total),) = rows(engine, f"SELECT count(*), sum(hash({row})) FROM {table}")
        return hashlib.sha256(f"{count} {total}".encode()).hexdigest()[:24]

    def _guard(self, name: str) -> None:
        """An empty table is most likely being reloaded. Even a small one can decide about many records."""
        known, noted, guard = self._rows[name], self._noted(name), self._spec.change_guard
        # In a transform, any row may count towards any record.
        matters = noted.rows if name in self._spec.transform_tables else max(noted.rows, noted.matched) > guard.records
        varies = any(place[:2] == ("lookups", name) for place in self._context.task.transfer.templates)
        if known.count or not matters or guard.percent == 100 or varies:
            return
        if known.keys is not None:
            with self._reading(name, None) as reading:
                if any(batch.rows.num_rows for batch in reading.batches):
                    return
            self._rows[name] = replace(known, keys=None)
        if not self._context.run.options.allow_changes:
            raise RunFailed(
                RunCode.CHANGE_GUARD,
                f"The lookup {name} is empty, and had rows in the last run, so nothing was written. "
                "If it is being reloaded, a later run goes through. If that is meant, run once with --allow-changes.",
            )


def _with_decimals(lookup: Lookup) -> list[dict[str, Any]]:
    """YAML gives 1.1 as a float and 1.10 as text. In a field that holds only numbers, both are exact decimals."""
    records, textual = lookup.values or [], {name for name, kind in lookup.types.items() if kind == "text"}
    for record in records:
        textual.update(name for name, it in record.items() if isinstance(it, str) and not _DECIMAL.fullmatch(it))
    return [
        {n: Decimal(str(it)) if isinstance(it, str | float) and n not in textual else it for n, it in record.items()}
        for record in records
    ]
