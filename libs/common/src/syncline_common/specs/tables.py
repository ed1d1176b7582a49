"""One task for many tables. Each becomes a transfer of its own when a run has listed them."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BaseModel, Field, create_model, model_validator

from syncline_common.specs import params
from syncline_common.specs.basics import TaskBasics
from syncline_common.specs.destination import Destination
from syncline_common.specs.lookups import Lookup
from syncline_common.specs.source import Consume, Source
from syncline_common.specs.transfer import Transfer
from syncline_common.specs.values import Id, Name, Names, Spec

MOST_TABLES = 10_000
_OF_ONE_TABLE = {
    *("key", "record", "transform", "where", "mapping", "reverse_mapping", "conflict", "children", "checks"),
    *("delete_when", "field_groups", "mask", "unmask", "exclude_fields", "trace_fields", "assertions"),
    *("write_back", "searchable", "lookups"),
}
"""The keys of a transfer that name fields, and so cannot hold for all tables."""
_OF_ONE_SOURCE = {
    "types",
    "columns",
    "filter",
    "cursor",
    "bookmark",
    "version",
    "modified_at",
    "consume",
    "bad_rows",
    "only",
}
_HANDED_DOWN = {"managers", "params", "start_date", "end_date", "debug_params", "timeout", "resource_size"}
_ENDS = {"source", "destination"}


def _keys_of(model: type[BaseModel], name: str, but: Collection[str]) -> type[Spec]:
    """A model of the other's keys in which none has a default, so that one which is given can outrank the task's."""
    fields: dict[str, Any] = {}
    for key, about in model.model_fields.items():
        if key not in but:
            kind: Any = bool | Consume if key == "consume" else about.annotation
            checked: Any = Annotated[(kind, *about.metadata)] if about.metadata else kind
            fields[key] = checked | None, Field(None, description=about.description)
    # It has no source text, and searching all callers' for its docstrings took a tenth of a second of every start.
    made: type[Spec] = create_model(name, __base__=Spec, __cls_kwargs__={"use_attribute_docstrings": False}, **fields)
    made.model_config["use_attribute_docstrings"] = True
    return made


if TYPE_CHECKING:

    class _Rules(Spec): ...

    class _SharedRules(Spec): ...

    class _SharedSource(Spec): ...

    class TableSource(Spec): ...

    class TableDestination(Spec): ...
else:
    _Rules = _keys_of(Transfer, "Rules", {*TaskBasics.model_fields, *_ENDS})
    _SharedRules = _keys_of(Transfer, "SharedRules", {*TaskBasics.model_fields, *_ENDS, *_OF_ONE_TABLE})
    _SharedSource = _keys_of(Source, "SharedSource", {"channel", "object", "query", *_OF_ONE_SOURCE})
    TableSource = _keys_of(Source, "TableSource", {"channel", "object", "capture", "max_log_size"})
    TableDestination = _keys_of(Destination, "TableDestination", {"channel"})


class TableRules(_Rules):
    """What differs for one table."""

    source: TableSource | None = None
    destination: TableDestination | None = None

    @property
    def given(self) -> dict[str, Any]:
        return _given(self) | {end: _given(part) for end in _ENDS if (part := getattr(self, end))}


class TablesSource(_SharedSource):
    channel: Id
    objects: Names = Field(min_length=1, max_length=MOST_TABLES)
    """The tables, collections or files to copy: names, or patterns with `*`. A view comes only by its name."""
    exclude: Names = Field([], max_length=MOST_TABLES)
    """Names or patterns of those to leave out."""


class TablesDestination(Spec):
    model_config = Spec.model_config | {"serialize_by_alias": True}

    channel: Id
    create_table: bool = False
    """Make the tables, and keep them in step with the source's."""
    in_schema: Annotated[str, Field(min_length=1, max_length=128, pattern=r"^[^.\x00]*$")] | None = Field(
        None, alias="schema"
    )
    """The schema that gets the tables."""
    prefix: Annotated[str, Field(max_length=50, pattern=r"^[^.\x00]*$")] = ""
    """What stands before each table's name."""


class Tables(_SharedRules, TaskBasics):
    source: TablesSource
    destination: TablesDestination
    objects: dict[Name, TableRules] = Field({}, max_length=MOST_TABLES)
    """Any key of a transfer, for one table."""

    def mask_of(self, table: str) -> list[str]:
        """By its name alone, which `objects` may give in another case, with its schema or without a suffix."""
        own = table.casefold()
        alike = [
            it
            for it in self.objects
            if own == it.casefold().partition(".")[2] or f"{own}.".startswith(f"{it.casefold()}.")
        ]
        named = [table] if table in self.objects else alike
        return [field for name in named for field in self.objects[name].given.get("mask", ())]

    def transfer_of(self, table: str, into: str, rules: TableRules | None, **keys: Any) -> dict[str, Any]:
        """A table's transfer, as a file would hold it. `keys` come from the table itself, and yield to `rules`."""
        own = rules.given if rules else {}
        source = _given(self.source, but={"objects", "exclude"}) | own.pop("source", {})
        if source.keys() & {"query", "cursor", "consume"}:  # such a table is read in its own way
            source = {key: value for key, value in source.items() if key not in ("capture", "max_log_size")}
        destination = {"channel": self.destination.channel, "object": into}
        shared = _given(self, but={*TaskBasics.model_fields.keys() - _HANDED_DOWN, *_ENDS, "objects"})
        creates = {"create_table": self.destination.create_table}
        return {"id": self.id, **shared, **keys, **own} | {
            "source": source | ({} if "query" in source else {"object": table}),
            "destination": destination | creates | own.get("destination", {}),
        }

    @property
    def lookups(self) -> dict[tuple[str, str], Lookup]:
        """By table and name."""
        given = {table: getattr(rules, "lookups", None) or {} for table, rules in self.objects.items()}
        return {(table, name): lookup for table, named in given.items() for name, lookup in named.items()}

    @property
    def templates(self) -> Mapping[tuple[str | int, ...], str]:
        """Every text in which `{{ name }}` is a parameter, by its place in the task."""
        given: dict[tuple[str | int, ...], object] = {
            ("objects", name, key): it for name, rules in self.objects.items() for key, it in rules.given.items()
        }
        places = {**given, ("on_missing",): _given(self).get("on_missing")}
        return {place: str(it) for place, it in places.items() if params.names_in(str(it))}

    @model_validator(mode="before")
    @classmethod
    def _field_keys_are_for_one_table(cls, written: Any) -> Any:
        for key in sorted(_OF_ONE_TABLE & written.keys()) if isinstance(written, dict) else ():
            raise ValueError(
                f'"{key}" is about one table. Put it under "objects", as in objects: {{orders: {{{key}: …}}}}'
            )
        return written

    @model_validator(mode="after")
    def _is_not_looped(self) -> Self:
        if self.loop_by:
            raise ValueError("a task with source.objects takes no loop. Invoke it from a job that has one")
        return self


def _given(spec: BaseModel, but: Collection[str] = ()) -> dict[str, Any]:
    dumped = spec.model_dump(mode="json", exclude_unset=True, exclude=set(but))
    return {key: value for key, value in dumped.items() if value is not None}
