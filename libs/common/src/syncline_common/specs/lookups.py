"""Rows from elsewhere that a transfer's expressions, or its transform, can use."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, create_model, model_validator

from syncline_common.specs import expressions
from syncline_common.specs.lookup_names import Scope, lookups_in
from syncline_common.specs.parameters import Expression, SqlText
from syncline_common.specs.source import Condition, Source, TypeName
from syncline_common.specs.transform import SOURCE
from syncline_common.specs.values import Id, Name, Names, Scalar, Spec, as_list

MOST_LOOKUPS = 20
MOST_VALUES = 10_000
NOTATION = ("types", "decimal", "date_format")
MATCHING = ("on", "optional", "many", "order_by", "fields")
_RESERVED = (SOURCE, "main", "previous")
_OF_A_FILE = (
    *("format", "delimiter", "quote", "escape", "encoding", "columns", "footer_rows", "sheet", "member", "min_age"),
    "records_path",
)
_OF_A_CHANNEL = ("channel", "object", "query", "only", "filter", *_OF_A_FILE)

if TYPE_CHECKING:

    class _AsInASource(Spec): ...
else:
    _AsInASource = create_model(
        "AsInASource",
        __base__=Spec,
        __cls_kwargs__={"use_attribute_docstrings": False},
        **{
            key: (about.annotation, about)
            for key, about in Source.model_fields.items()
            if key in ("only", "decimal", "date_format", *_OF_A_FILE)
        },
    )
    _AsInASource.model_config["use_attribute_docstrings"] = True


def _same_names(given: object) -> object:
    names = as_list(given)
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return {name: '"{}"'.format(name.replace('"', '""')) for name in names}
    return given


_Pairs = dict[Name, Expression]


class Lookup(_AsInASource):
    channel: Id | None = None
    object: Name | None = None
    """A file, table, view or resource."""
    query: SqlText | None = None
    """A SELECT to read instead of an object."""
    values: list[dict[Name, Scalar]] | None = Field(None, min_length=1, max_length=MOST_VALUES)
    """The rows themselves, instead of a channel."""
    on: Annotated[_Pairs, BeforeValidator(_same_names, json_schema_input_type=_Pairs | Name | list[Name])] = {}
    """For each of its fields that has to match, an expression on the record. A name alone: both have that field."""
    optional: bool = False
    """Without a match its fields are NULL, and the record does not fail."""
    many: bool = False
    """It gives all matches, as a list."""
    order_by: Names = []
    """With `many`: the fields that sort the list. Default: a file's own order, or else all fields."""
    fields: Names = []
    """What a row holds where it is used as a whole. Default: all fields."""
    types: dict[Name, TypeName] = {}
    """Types for fields that arrive as text, for use in expressions."""
    filter: list[Condition] = []
    """Conditions joined by AND, run in the channel."""

    def as_source(self, name: str) -> Source:
        given = {key: getattr(self, key) for key in self.model_fields_set & {*_OF_A_CHANNEL, *NOTATION}}
        return Source(**given | ({} if self.channel else {"channel": "values", "object": name}))

    @model_validator(mode="before")
    @classmethod
    def _on_is_no_boolean(cls, written: Any) -> Any:
        """A program that reads YAML 1.1 has made the key `on` true."""
        if not isinstance(written, dict) or "on" in written:
            return written
        return {"on" if key in (True, "true", "True") else key: value for key, value in written.items()}

    @model_validator(mode="after")
    def _has_rows(self) -> Self:
        if (self.values is None) == (self.channel is None):
            raise ValueError('give either "channel", with "object" or "query", or "values"')
        given = self.model_dump(exclude_defaults=True)
        if self.values and (other := next((key for key in _OF_A_CHANNEL if key in given), None)):
            raise ValueError(f'"values" are not read from a channel, so they take no "{other}"')
        if self.order_by and not self.many:
            raise ValueError('"order_by" sorts the list that "many: true" gives. Add that, or remove it')
        if not self.on and (other := next((key for key in ("optional", "many", "fields") if key in given), None)):
            raise ValueError(f'"{other}" is about the rows that match a record, so it needs "on"')
        try:
            self.as_source("values")
        except ValidationError as error:
            raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
        return self


def in_order(lookups: Mapping[str, Lookup]) -> list[str]:
    """Each after those that its `on` uses. Raises CycleError."""
    needs = {
        name: sorted({other for text in lookup.on.values() for other in lookups_in(text, scope_in(name, lookups))})
        for name, lookup in lookups.items()
    }
    return list(TopologicalSorter(needs).static_order())


def scope_in(name: str, lookups: Mapping[str, Lookup]) -> Scope:
    """For that lookup's `on`, where a name alone is always the source's field."""
    return Scope(tuple(other for other, lookup in lookups.items() if other != name and lookup.on))


def scope_of(lookups: Mapping[str, Lookup], key: list[str]) -> Scope:
    """For the task's other expressions. A lookup may have the name of the field that it is matched on."""
    taken = {name.casefold() for name in key}
    for name, lookup in lookups.items():
        for text in lookup.on.values():
            taken.update(map(str.casefold, expressions.parse(scope_in(name, lookups).flattened(text)).columns))
    joined = {name: lookup for name, lookup in lookups.items() if lookup.on}
    alone = (name for name in joined if name.casefold() not in taken)
    return Scope(tuple(joined), tuple((name, None if joined[name].many else min(joined[name].on)) for name in alone))


def members_used(
    lookups: Mapping[str, Lookup], scope: Scope, texts: Mapping[str, str], traced: list[str]
) -> dict[str, list[str]]:
    """By lookup, the fields that these expressions, given by their place in the task, use."""
    used: dict[str, dict[str, None]] = {name: {} for name in scope.names}
    scoped = [(scope, traced)]
    for place, text in texts.items():
        if place.startswith("lookups."):
            own = scope_in(place.split(".")[1], lookups)
            scoped.append((own, list(own.columns(text))))
        elif not place.startswith(("children.", "write_back.")) or place.endswith(".items"):
            scoped.append((scope, list(scope.columns(text))))
    for own, columns in scoped:
        for name, field in filter(None, map(own.split, columns)):
            used[name][field] = None
    return {name: list(fields) for name, fields in used.items()}


def _well_named(lookups: dict[str, Lookup]) -> dict[str, Lookup]:
    if len(lookups) > MOST_LOOKUPS:
        raise ValueError(f"a task can have at most {MOST_LOOKUPS} lookups")
    for name in lookups:
        if not (name.isascii() and name.isidentifier() and name[0] != "_") or name.lower() in _RESERVED:
            raise ValueError(
                f'"{name}" cannot name a lookup. Use letters, digits and "_", with a letter first, '
                f"and none of {', '.join(_RESERVED)}"
            )
    if len({name.lower() for name in lookups}) < len(lookups):
        raise ValueError("two lookups have names that differ only in letter case. Rename one")
    try:
        in_order(lookups)
    except CycleError as error:
        circle = " and ".join(sorted(set(error.args[1])))
        raise ValueError(f'{circle} use each other in "on", so none can be looked up first') from None
    return lookups


Lookups = Annotated[dict[Name, Lookup], AfterValidator(_well_named)]
