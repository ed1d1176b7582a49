"""Takes writes back where only the traces know what a counterpart had: the values that the task last sent to it."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import pyarrow as pa

from syncline_common.bus.outcomes import State
from syncline_common.codes import RecordCode
from syncline_common.specs.policies import Disable
from syncline_connectors.errors import InvalidTask, QuotaExhausted
from syncline_connectors.fields import Field
from syncline_connectors.kit.records.lists import paired
from syncline_connectors.kit.records.matching import holds
from syncline_connectors.protocol import LINK, Answer, OverQuota
from syncline_connectors.structure import Adopting
from syncline_executor.engine import lent, table, types_of
from syncline_executor.ledger.entry import Entry
from syncline_executor.ledger.kept import About
from syncline_executor.mapping.mapper import field_of
from syncline_executor.values import ISO, to_field
from syncline_executor.values.comparison import cells, loosely
from syncline_executor.values.masking import Masking
from syncline_executor.write.change import Failure
from syncline_executor.write.proof import Prover
from syncline_executor.write.undo.books import BY_SOMEONE, Books, Undone, cannot, items_of

Values = dict[str, Any]
_UNKNOWN = cannot("Its old values are not known: the task had not sent it before, or its trace no longer has them.")
_MASKED = cannot("Its trace has the old value of a masked field only as a hash.")


class Written(NamedTuple):
    """What the run did with one record."""

    was: Entry
    state: State
    link: str | None
    content: int


class Wish(NamedTuple):
    state: State
    """What the undo is to do."""
    left: Values
    """What the run left in the counterpart."""
    wanted: Values = {}
    """All that the task had sent before."""

    @property
    def fields(self) -> tuple[str, ...]:
        """Those to write."""
        return tuple(name for name, value in self.wanted.items() if name not in self.left or self.left[name] != value)


def sent_by(history: Sequence[Mapping[str, Any]], content: int) -> Values | None:
    """The values that had last been written when the record had this content."""
    sent = (
        each["written"] for each in history if each["number"] <= content and each["written"] and "error" not in each
    )
    values = json.loads(next(sent, "null"))
    return None if values is None or "$cut" in values else values


def wish_for(written: Written, history: Sequence[Mapping[str, Any]], disabling: Values) -> Wish | Failure:
    was, state, link, content = written
    left = sent_by(history, content) or {}
    if state == "created":
        return Wish("removed", left) if link else cannot("What was sent cannot be taken back from this destination.")
    if (old := sent_by(history, was.content) if was.link else None) is None:
        return _UNKNOWN
    if state == "removed" and link is None:
        wish = Wish("created", {}, old)
    else:
        wish = Wish("modified", old | disabling if state == "removed" else left, old)
        if unknown := wish.left.keys() - old.keys():
            return cannot(
                f"The task had not sent its {', '.join(sorted(unknown))} before, so no trace has the old value."
            )
        if not wish.left or (state == "modified" and was.status == "removed"):
            return _UNKNOWN
    return _MASKED if any(_is_masked(old[name]) for name in wish.fields) else wish


def _is_masked(value: object) -> bool:
    return Masking.is_hash(value) if isinstance(value, str) else '"masked:' in json.dumps(value)


def has_items(held: object, sent: object) -> bool:
    """In any order, since an API keeps one of its own."""
    theirs, ours = items_of(held), items_of(sent)
    return len(theirs) == len(ours) and None not in paired(ours, theirs, lambda _: 0, lambda our, it: holds(it, our))


@dataclass
class Traced:
    prover: Prover
    books: Books
    about: About
    types: pa.Table | None
    """Of what the run wrote."""

    def __post_init__(self) -> None:
        for name, (parent, fields, key) in self.about.lists.items():
            cast(Adopting, self.prover.writer).adopt(name, parent, fields, *([key] if key else []))

    def take_back(self, records: Mapping[str, Written]) -> dict[str, Undone | Failure]:
        on_missing = self.books.spec.on_missing
        disabling = dict(on_missing.disable) if isinstance(on_missing, Disable) else {}
        histories, results = self.books.context.installation.histories(records), dict[str, Undone | Failure]()
        alike: dict[object, dict[str, Wish]] = {}
        for key, written in records.items():
            if isinstance(wish := wish_for(written, histories.get(key, ()), disabling), Failure):
                results[key] = wish
            else:
                known = tuple(name for name, value in wish.left.items() if not _is_masked(value))
                alike.setdefault((wish.state, wish.fields, known), {})[key] = wish
        for wishes in alike.values():
            try:
                results |= self._grant(wishes, records)
            except InvalidTask as fault:
                results |= dict.fromkeys(wishes, cannot(str(fault)))
        return results

    def _grant(self, wishes: dict[str, Wish], records: Mapping[str, Written]) -> dict[str, Undone | Failure]:
        """They all ask for the same kind of write."""

        def undone(key: str, link: str | None, *, wrote: bool = True) -> Undone:
            wish, was = wishes[key], records[key].was
            return Undone(was._replace(link=link or was.link), self.about, wish.state, wish.left, wish.wanted, wrote)

        first, results = next(iter(wishes.values())), dict[str, Undone | Failure]()
        links = {key: link for key in wishes if (link := records[key].link)}
        if first.state == "created":
            witnesses = self._typed([wish.wanted for wish in wishes.values()], self.books.spec.match_fields)
            can_find = witnesses.num_columns and self.prover.writer.description.can_find
            found = zip(wishes, self.prover.writer.find(witnesses), strict=True) if can_find else ()
            there = {key: each[0] for key, each in found if isinstance(each, list | tuple) and len(each) == 1}
            back = self._having(there, wishes, lambda wish: wish.wanted)
            results |= {
                key: undone(key, link, wrote=False) if back.get(key) else BY_SOMEONE for key, link in there.items()
            }
        else:
            as_left = self._having(links, wishes, lambda wish: wish.left)
            differing = {key: link for key, link in links.items() if as_left.get(key) is False}
            back = self._having(differing, wishes, lambda wish: wish.wanted) if first.state == "modified" else {}
            for key, link in links.items():
                if not as_left.get(key):
                    is_back = back.get(key) or (first.state == "removed" and key not in as_left)
                    results[key] = undone(key, link, wrote=False) if is_back else BY_SOMEONE
        going = [key for key in wishes if key not in results]
        if self.books.dry_run or not going or not (first.fields or first.state == "removed"):
            return results | {key: undone(key, links.get(key)) for key in going}
        for key, answer in zip(going, self._write(first, going, wishes, links), strict=True):
            is_through = answer.effect in ("created", "modified", "equal", "removed")
            results[key] = undone(key, answer.link or links.get(key)) if is_through else self._failure(answer)
        return results

    def _write(self, like: Wish, keys: list[str], wishes: dict[str, Wish], links: dict[str, str]) -> Sequence[Answer]:
        context, entries = self.books.context, self.books.entries
        witnesses = [entries[key].witness if key in entries else None for key in keys]
        rows = self._typed([wishes[key].wanted for key in keys], like.fields)
        context.check_lease()
        if like.state == "created":
            self.books.report.warn(
                "Removed records come back with new ids, and with only the fields that the task sends."
            )
            return self.prover.writer.create(rows, [context.vault.keyed_hash(context.run.id, key) for key in keys])
        these = [links[key] for key in keys]
        return (
            self.prover.delete(these, witnesses)
            if like.state == "removed"
            else self.prover.update(these, rows, witnesses)
        )

    def _having(
        self, links: Mapping[str, str], wishes: Mapping[str, Wish], values: Callable[[Wish], Values]
    ) -> dict[str, bool]:
        """For each counterpart that is there, whether it has these values. A system that shows none is trusted."""
        writer, engine = self.prover.writer, self.prover.engine
        if not (links and writer.description.can_fetch):
            return dict.fromkeys(links, True)
        expected = [values(wishes[key]) for key in links]
        known = [name for name in expected[0] if not any(_is_masked(each.get(name)) for each in expected)]
        names, lists = [n for n in known if n not in self.about.lists], [n for n in known if n in self.about.lists]
        fields = [self._field(name) for name in names]
        batch = writer.fetch(list(dict.fromkeys(links.values())), [*(field.name for field in fields), *lists])
        held = dict(zip(batch.rows[LINK].to_pylist(), cells(engine, batch.rows, fields), strict=True))
        items = {row[LINK]: row for row in batch.rows.select([LINK, *lists]).to_pylist()}
        wanted = cells(engine, self._typed(expected, names), fields) if names else [{}] * len(links)
        return {
            key: all(loosely(cell) == loosely(held[link][name]) for name, cell in row.items())
            and all(has_items(items[link][name], sent.get(name)) for name in lists)
            for (key, link), row, sent in zip(links.items(), wanted, expected, strict=True)
            if link in held
        }

    def _field(self, name: str) -> Field:
        if name in self.about.lists:
            return Field(name=name, kind="any")
        return field_of(self.prover.writer.description, name, "mapping")

    def _typed(self, rows: Sequence[Values], names: Sequence[str]) -> pa.Table:
        columns = [self._column(self._field(name), [row.get(name) for row in rows]) for name in names]
        return pa.table([column for _, column in columns], pa.schema([field for field, _ in columns]))

    def _column(self, field: Field, values: list[Any]) -> tuple[pa.Field, pa.ChunkedArray]:
        """A trace has decimals and times as text, so a field of any kind takes the type that the run wrote."""
        engine, types = self.prover.engine, self.types
        known = types.select([field.name]) if types is not None and field.name in types.column_names else None
        marks = known.field(0).metadata if known is not None else None
        if field.kind == "any" and known is None:
            try:
                return pa.field(field.name, (plain := pa.chunked_array([values])).type), plain
            except pa.ArrowException:
                raise InvalidTask(f"The traces do not tell the type of {field.name}.") from None
        is_json = field.as_marked(marks).kind == "json"
        texts = [it if it is None or (isinstance(it, str) and not is_json) else json.dumps(it) for it in values]
        with lent(engine, "traced", pa.table({"given": pa.array(texts, pa.string()), "n": pa.arange(0, len(texts))})):
            if field.kind == "any" and known is not None:
                with lent(engine, "known", known.rename_columns(["it"])):
                    of = types_of(engine, "FROM known")["it"]
                value = f"TRY_CAST({'given::JSON' if pa.types.is_nested(known.field(0).type) else 'given'} AS {of})"
            else:
                value = to_field(engine, "traced", "given", field, ISO).value
            column = table(engine, f"SELECT {value} FROM traced ORDER BY n").column(0)
        if column.null_count > texts.count(None):
            raise InvalidTask(f"An old value of {field.name} cannot be sent as its trace has it.")
        return pa.field(field.name, column.type, metadata=marks), column

    def _failure(self, answer: Answer) -> Failure:
        if isinstance(answer.refusal, OverQuota):
            raise QuotaExhausted(answer.refusal.message)
        if answer.effect in ("absent", "changed"):
            return BY_SOMEONE
        said = "" if answer.refusal is None or self.about.masked else f" It said: {answer.refusal.message}"
        if answer.effect == "refused":
            return cannot(f"The destination refuses to have it as it was.{said}")
        return Failure(RecordCode.DESTINATION_UNAVAILABLE, f"It was not confirmed. Undo the run again.{said}")
