"""Which of a source's tables a task copies, and the transfer of each. Only `listed` reaches a channel."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import translate
from importlib.metadata import version
from typing import Any

from pydantic import ValidationError

from syncline_common.codes import RunCode
from syncline_common.names import folded
from syncline_common.service.faults import in_words
from syncline_common.specs import expressions
from syncline_common.specs.functions import called_by, in_python
from syncline_common.specs.source import Source
from syncline_common.specs.tables import MOST_TABLES, TableRules, Tables
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.run_models import Error
from syncline_common.tables.order import Table, parents_first
from syncline_common.tables.parts import TableRole, table_task_id
from syncline_connectors.capabilities import Listable
from syncline_connectors.definitions import ColumnDefinition, Constraint, ForeignKey, TableDefinition
from syncline_connectors.errors import InvalidTask, ObjectNotFound
from syncline_connectors.kit import formats
from syncline_connectors.protocol import Connection
from syncline_connectors.structure import Defining
from syncline_executor.source.unchanged import follows_from_the_source

FILES = "files"
"""The dialect of a file."""
_KEEP_SCHEMAS = ("postgres", "snowflake")
_SUFFIXES = re.compile(r"(\.[A-Za-z0-9]+)?(\.(gz|bz2|xz|zst|zip))?$", re.IGNORECASE)
_NARROWING = {"where", "delete_when", "transform", "mapping"}
_HIDING = {"exclude_fields", "mask", "mapping", "where", "source"}
_RELEASE = version("syncline")


@dataclass(frozen=True)
class Chosen:
    table: Table
    """For `order.advance`. With an error, it has no transfer."""
    definition: TableDefinition
    """With only the foreign keys that can hold in the copy."""
    transfer: Transfer | None = None
    role: TableRole | None = None


@dataclass(frozen=True)
class Choice:
    tables: list[Chosen]
    """Parents first."""
    warnings: list[str] = field(default_factory=list)


def listed(source: Connection, spec: Tables) -> list[TableDefinition]:
    if isinstance(source, Defining):
        return list(source.definitions())
    if isinstance(source, Listable):
        globs = dict.fromkeys(["*", *(pattern for pattern in spec.source.objects if "/" in pattern)])
        found = (name for glob in globs for name in source.matching(Source(channel=spec.source.channel, object=glob)))
        any_suffix = getattr(spec.source, "format", None)
        names = [name for name in found if any_suffix or formats.is_known(name) or name in spec.source.objects]
        return [TableDefinition(name, FILES, ()) for name in dict.fromkeys(names)]
    return [
        TableDefinition(
            each.name,
            "",
            tuple(ColumnDefinition(column) for column in each.fields),
            constraints=(Constraint("primary key", "", tuple(each.primary_key)),),
        )
        for each in source.objects()
    ]


def choose(
    spec: Tables,
    listing: Sequence[TableDefinition],
    destination_type: str,
    *,
    same_system: bool = False,
    written: Mapping[str, Transfer] | None = None,
) -> Choice:
    """`written` has the transfers that have written before, by their tables' names."""
    written, names, warnings = written or {}, _Names(listing), list[str]()
    tables, lacking = _selected(spec, names, warnings)
    rules, unmatched = _rules(spec, names, tables, written, warnings)
    into = {name: _destination(spec, each, rules.get(name), destination_type) for name, each in tables.items()}
    if same_system:
        copies = {copy for name in tables for copy in names.spelled(into[name]) if copy != name}
        tables = {name: each for name, each in tables.items() if name not in copies}
    if not tables:
        raise ObjectNotFound(f"source.objects selects nothing in {spec.source.channel}. {names.offer()}")
    if len(tables) > MOST_TABLES:
        raise InvalidTask(f"source.objects selects {len(tables):,} tables, and a task takes {MOST_TABLES:,}. Split it.")
    sharing, chosen = Counter(into[name].casefold() for name in tables), {}
    inherited = {parent for each in listing if each.kind == "inheriting" for parent in each.inherits}
    for name, each in tables.items():
        try:
            if sharing[into[name].casefold()] > 1 or (same_system and name in names.spelled(into[name])):
                raise InvalidTask(
                    f'"{into[name]}" in the destination is also the name of a source table, or of another copy. '
                    f"Set destination.schema, destination.prefix, or objects.{name}.destination.object."
                )
            if unmatched and name not in written:
                raise InvalidTask(
                    f'It is new, and may be "{unmatched}" under another name, whose rules keep data out of the copy. '
                    f"Rename or remove objects.{unmatched}."
                )
            chosen[name] = _chosen(
                spec, each, into[name], rules.get(name), written.get(name), inherited=name in inherited
            )
        except InvalidTask as fault:
            chosen[name] = Chosen(Table(name=name, error=Error(code=fault.code, message=str(fault))), each)
    ordered = _related(chosen, rules, warnings)
    for name in lacking:
        if not _is_among(name, written):
            error = Error(code=RunCode.OBJECT_NOT_FOUND, message=f'The source has no "{name}". {names.offer()}')
            ordered.append(Chosen(Table(name=name, error=error), TableDefinition(name, "", ())))
    return Choice(ordered, warnings)


def short_name(table: TableDefinition) -> str:
    return _SUFFIXES.sub("", table.name, count=1) if table.dialect == FILES else table.name


class _Names:
    """Letter case counts only between names that differ in nothing else."""

    def __init__(self, listing: Sequence[TableDefinition]) -> None:
        self.tables = {each.name: each for each in listing}
        self._spelled: dict[str, dict[str, None]] = {}
        for each in listing:
            for spelling in self._spellings(each):
                self._spelled.setdefault(spelling.casefold(), {})[each.name] = None

    def spelled(self, name: str) -> list[str]:
        return [name] if name in self.tables else list(self._spelled.get(name.casefold(), ()))

    def matching(self, pattern: str) -> list[str]:
        if not _is_pattern(pattern) or pattern in self.tables:
            return []
        fits = re.compile(translate(pattern), re.IGNORECASE).match
        return [name for name, each in self.tables.items() if any(map(fits, (*self._spellings(each), each.bare_name)))]

    def offer(self) -> str:
        names = list(self.tables)
        return f"It has: {', '.join(names[:20])}{', …' if names[20:] else '.'}" if names else "It has no tables."

    @staticmethod
    def _spellings(table: TableDefinition) -> list[str]:
        return [table.name, f"{table.schema}.{table.bare_name}" if table.schema else short_name(table)]


def _is_pattern(text: str) -> bool:
    return "*" in text or "?" in text


def _is_among(name: str, known: Collection[str]) -> bool:
    """Of tables that are no longer listed."""
    spellings = (name.casefold(), name.casefold().partition(".")[2])
    return any(
        each.casefold() in spellings or _SUFFIXES.sub("", each, count=1).casefold() in spellings for each in known
    )


def _selected(spec: Tables, names: _Names, warnings: list[str]) -> tuple[dict[str, TableDefinition], list[str]]:
    """And the names that the source lacks."""
    wanted, lacking = set[str](), []
    for text in spec.source.objects:
        named = names.spelled(text)
        wanted.update(named, (n for n in names.matching(text) if names.tables[n].kind not in ("view", "partition")))
        lacking += [] if named or _is_pattern(text) else [text]
    excluded = {name for text in spec.source.exclude for name in (*names.spelled(text), *names.matching(text))}
    wanted -= excluded

    def is_in_its_parent(table: TableDefinition) -> bool:
        above = (names.tables[name] for name in table.inherits if name in names.tables)
        return table.kind == "partition" and any(each.name in wanted or is_in_its_parent(each) for each in above)

    for name in sorted(excluded):
        if is_in_its_parent(names.tables[name]):
            warnings.append(f"{name} is excluded, but is a partition, whose rows come with its table. Use a filter.")
    return {n: each for n, each in names.tables.items() if n in wanted and not is_in_its_parent(each)}, lacking


def _rules(
    spec: Tables, names: _Names, tables: Collection[str], written: Collection[str], warnings: list[str]
) -> tuple[dict[str, TableRules], str | None]:
    """By table. Also the name of one that is gone, and had rules without which its successor would leak."""
    rules: dict[str, TableRules] = {}
    unmatched = None
    for text, given in spec.objects.items():
        meant = names.spelled(text)
        if not meant and not _is_among(text, written):
            # A mistyped name would copy what its rules were to keep out.
            raise InvalidTask(
                f'objects names "{text}", which the source lacks, so nothing was written. {names.offer()}'
            )
        if rules.keys() & set(meant):
            raise InvalidTask(f'objects names {meant[0]} twice, once as "{text}". Join the two.')
        if not any(name in tables for name in meant):
            warnings.append(f"objects.{text} has no effect, because that is not among the tables that are copied.")
        if not meant and _HIDING & given.given.keys():
            unmatched = text
        rules |= dict.fromkeys(meant, given)
    return rules, unmatched


def _destination(spec: Tables, table: TableDefinition, rules: TableRules | None, destination_type: str) -> str:
    """Where the source's schemas cannot stay apart, a table has its schema's name before its own."""
    schema, name = spec.destination.in_schema, short_name(table)
    if own := (rules.given.get("destination", {}).get("object") if rules else None):
        return f"{schema}.{own}" if schema and "." not in own else str(own)
    if table.bare_name != table.name and schema is None and destination_type in _KEEP_SCHEMAS:
        schema, name = table.schema, table.bare_name
    name = spec.destination.prefix + re.sub(r"[./]", "_", name)
    return f"{schema}.{name}" if schema else name


def _key(table: TableDefinition, own: Mapping[str, Any], before: Transfer | None) -> list[str]:
    """A table keeps the key that its ledger is made of, for as long as that tells its rows apart."""
    if "key" in own:
        return list(own["key"])
    left_out = set(map(folded, own.get("exclude_fields", ())))
    usable = [
        list(names)
        for names in ([] if "transform" in own else table.unique)
        if (names == table.primary_key or not table.allows_null(names)) and left_out.isdisjoint(map(folded, names))
    ]
    return before.key if before and (not before.key or before.key in usable) else next(iter(usable), [])


def _chosen(
    spec: Tables,
    table: TableDefinition,
    into: str,
    rules: TableRules | None,
    before: Transfer | None,
    *,
    inherited: bool,
) -> Chosen:
    task_id = table_task_id(spec.id, short_name(table))
    written = spec.transfer_of(table.name, into, rules, id=task_id)
    written["key"], written["destination"]["object"] = _key(table, rules.given if rules else {}, before), into
    if inherited and "object" in written["source"]:
        written["source"].setdefault("only", True)
    mirrors = False
    if not written["key"]:
        on_missing = written.pop("on_missing", "keep")
        written["destination"].setdefault("action", "append")
        if (mirrors := on_missing != "keep") and (on_missing != "delete" or written["source"].get("cursor")):
            raise InvalidTask(f"It has no key, which this on_missing needs. Name one in objects.{table.name}.key.")
    try:
        transfer = Transfer.model_validate(written)
    except ValidationError as error:
        faults = "; ".join(in_words(fault) for fault in error.errors(include_input=False))
        raise InvalidTask(f"Its transfer is not valid: {faults}. Correct that under objects.{table.name}.") from None
    if before and (before.key, before.destination.object) != (transfer.key, into):
        raise InvalidTask(
            f"It was written to {before.destination.object} by the key [{', '.join(before.key)}], and would now go to "
            f"{into} by [{', '.join(transfer.key)}]. To load it afresh, drop its copy, and delete the task {task_id}."
        )
    role = TableRole(name=table.name, shape=_shape(transfer, table, mirrors), mirrors=mirrors)
    removes = mirrors or transfer.on_missing == "delete"
    return Chosen(Table(name=table.name, task=task_id, destination=into, removes=removes), table, transfer, role)


def _shape(transfer: Transfer, table: TableDefinition, mirrors: bool) -> str:
    renews = transfer.renew or any(group.renew for group in transfer.field_groups.values())
    apart = transfer.source.query or transfer.transform or transfer.children or transfer.assertions
    if renews or apart or in_python(called_by(transfer)) or not follows_from_the_source(transfer):
        return ""
    given = [_RELEASE, transfer.model_dump(mode="json", exclude_unset=True), repr(table), mirrors]
    return hashlib.sha256(json.dumps(given).encode()).hexdigest()[:32]


def _related(chosen: Mapping[str, Chosen], rules: Mapping[str, TableRules], warnings: list[str]) -> list[Chosen]:
    """With their parents, and in their order."""
    by_record = {each.transfer.record_type: name for name, each in chosen.items() if each.transfer}
    related, parents = {}, dict[str, dict[str, bool]]()
    for name, each in chosen.items():
        table, kept, parents[name] = each.definition, [], {}
        for key in table.foreign_keys:
            if why := _cannot_hold(key, rules.get(name), chosen.get(key.parent), rules.get(key.parent)):
                warnings.append(f"The foreign key {key.name} of {name} is not copied, because {why}.")
            else:
                kept.append(key)
            if key.parent in chosen:
                parents[name][key.parent] = parents[name].get(key.parent, False) or not table.allows_null(key.columns)
        for text in each.transfer.expression_texts.values() if each.transfer else ():
            referred = (by_record.get(use.record) for use in expressions.parse(text).references)
            parents[name] |= dict.fromkeys(filter(None, referred), True)
        with_parents = each.table.model_copy(update={"parents": list(parents[name])})
        related[name] = replace(each, table=with_parents, definition=replace(table, foreign_keys=tuple(kept)))
    return [related[name] for name in parents_first(parents)]


def _cannot_hold(key: ForeignKey, own: TableRules | None, parent: Chosen | None, its: TableRules | None) -> str | None:
    mine, theirs = (rules.given if rules else {} for rules in (own, its))
    if parent is None:
        return f"{key.parent} is not"
    if parent.transfer and not parent.transfer.key:
        return f"{key.parent} has no key"
    if _NARROWING & theirs.keys() or {"filter", "query"} & theirs.get("source", {}).keys():
        return f"the rules for {key.parent} choose or reshape its rows"
    if {"mapping", "transform"} & mine.keys():
        return "the table's rules reshape its rows"
    for given, columns in ((mine, key.columns), (theirs, key.parent_columns)):
        if set(map(folded, given.get("exclude_fields", ()))) & set(map(folded, columns)):
            return "one of its columns is excluded"
    return None
