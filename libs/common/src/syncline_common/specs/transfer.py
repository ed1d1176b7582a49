"""A transfer moves one object from a source to a destination."""

from collections.abc import Collection, Iterable
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from syncline_common.names import folded
from syncline_common.specs import expressions, params, previous
from syncline_common.specs.basics import TaskBasics
from syncline_common.specs.children import Children
from syncline_common.specs.children import Constant as Constant
from syncline_common.specs.destination import UNLINKED, Destination
from syncline_common.specs.lookup_names import Scope
from syncline_common.specs.lookups import Lookups, members_used, scope_of
from syncline_common.specs.parameters import Expression
from syncline_common.specs.policies import (
    ChangeGuard,
    ConflictRule,
    Disable,
    FailurePolicy,
    FieldGroup,
    Guard,
    MinRows,
    QueryAssertion,
    Renewal,
)
from syncline_common.specs.source import Source
from syncline_common.specs.transform import Transform, tables_in
from syncline_common.specs.values import Duration, Name, Names, between
from syncline_common.specs.write_back import faults as write_back_faults


class Transfer(TaskBasics):
    source: Source
    destination: Destination
    key: Names = []
    """The source fields that identify a record. Default: the source's own key, if it has one. `append` and `replace`
    need none: a row's content is then its key."""
    record: Name | None = None
    """The record type. Default: the destination object's name."""
    lookups: Lookups = {}
    """Rows from elsewhere, by a name under which expressions and the transform can use them."""
    transform: Transform | None = None
    """Reshapes the source. The key and the mapping then speak of its result."""
    where: Expression | None = None
    mapping: dict[Name, Expression | Constant] | None = Field(None, min_length=1)
    """An expression for each destination field. Omitted: fields of the same name."""
    reverse_mapping: dict[Name, Expression | Constant] | None = Field(None, min_length=1)
    """In a sync: an expression over the destination's fields for each source field. Omitted: the renames, reversed."""
    conflict: ConflictRule = "fail"
    """In a sync: which side wins when both have changed one field."""
    children: dict[Name, Children] = {}
    """The lists that go to further tables, child resources or fields, by their names there."""
    write_back: dict[Name, Expression | Constant] = {}
    """Source fields that get the record's outcome: expressions over `link`, `state`, `error`, `synced_at` and the
    mapped values."""
    checks: list[Expression] = []
    """Conditions on the values about to be written. `previous.FIELD` is what the counterpart has now."""
    duplicates: Literal["fail", "first", "last"] = "fail"
    on_missing: Literal["keep", "delete"] | Disable = "keep"
    delete_when: Expression | None = None
    removal_guard: Guard = Guard()
    change_guard: ChangeGuard = ChangeGuard()
    """Stops a run that would empty one field in many records, or change too many."""
    on_mapping_change: Literal["resend", "changed_only"] = "resend"
    on_schema_change: Literal["apply", "fail"] = "apply"
    """With `create_table`: whether the destination follows a change of the source's columns, or the run stops."""
    renew: Renewal | None = None
    renew_limit: int = Field(1_000, ge=1)
    """The most records that one scheduled run renews."""
    field_groups: dict[Name, FieldGroup] = {}
    chunk_size: int = Field(5_000, ge=1, le=100_000)
    retries: int = Field(3, ge=0, le=20)
    """How often a chunk's unconfirmed records are sent again after a passing fault."""
    retry_failures: FailurePolicy = FailurePolicy()
    max_attempts: int | None = Field(None, ge=1)
    """After this many failures a record is set aside for a person."""
    keep_undo: Annotated[Duration, between("0s", "365d")] = timedelta(days=7)
    """How long a run can be undone, for which all that it overwrote or removed is kept. `0s` keeps nothing."""
    mask: Names = []
    """Fields that traces, errors and samples hold only as a keyed hash."""
    unmask: Names = []
    """Fields that a channel masks by default, as personal data, and that traces may show."""
    exclude_fields: Names = []
    """Source fields that are not read, and reach neither the destination nor a trace."""
    trace_fields: Names = []
    """Source fields that traces keep although the task does not use them."""
    searchable: Names = Field([], max_length=20)
    """Fields of the source or the destination by whose values a search finds a record, beside the match fields."""
    keep_removed_for: Annotated[Duration, between("1s", "36500d")] | None = None
    """How long the trace of a removed record is kept. Unset: for good."""
    debug: bool = False
    """Keep a run's first records as read and as written."""
    assertions: list[MinRows | QueryAssertion] = []
    _personal: tuple[str, ...] = PrivateAttr(())
    _secret_keys: bool = PrivateAttr(False)

    @property
    def lacks_key(self) -> bool:
        """A run then takes the source's."""
        return not self.key and self.destination.action not in UNLINKED

    def with_key(self, key: Iterable[str]) -> Self:
        """Raises ValidationError if the rest of the task does not suit it."""
        keyed = self.model_validate(self.model_dump(mode="json", exclude_unset=True) | {"key": list(key)})
        keyed._personal = self._personal
        return keyed

    @property
    def personal(self) -> tuple[str, ...]:
        """What is masked beyond `mask`. These names may be no fields at all."""
        return self._personal

    @property
    def secret_keys(self) -> bool:
        """It has no key, and the digests that stand for one are keyed."""
        return self._secret_keys

    def with_secret_keys(self) -> Self:
        secret = self.model_copy()
        secret._secret_keys = True
        return secret

    def masking(self, read: Collection[str], written: Collection[str]) -> Self:
        """With the personal fields of its source and of its destination."""
        shown, mapped = set(map(folded, self.unmask)), set(map(folded, self.mapping or written))
        mapped.update(map(folded, previous.fields_in(self.checks)))
        names, masked = [*read, *(name for name in written if folded(name) in mapped)], self.model_copy()
        masked._personal = tuple(sorted(name for name in names if folded(name) not in shown))
        return masked

    @property
    def record_type(self) -> str:
        return self.record or self.destination.object

    @property
    def searchable_in_source(self) -> list[str]:
        """Those of `searchable` that are not the mapping's own."""
        mapped = set(map(folded, [*(self.mapping or ()), *self.children]))
        return [name for name in self.searchable if folded(name) not in mapped]

    @property
    def expression_texts(self) -> dict[str, str]:
        """Every expression, by its place in the task."""
        places = {f"mapping.{name}": value for name, value in (self.mapping or {}).items()}
        places |= {f"reverse_mapping.{name}": value for name, value in (self.reverse_mapping or {}).items()}
        places |= {f"write_back.{name}": value for name, value in self.write_back.items()}
        places |= {f"checks.{number}": check for number, check in enumerate(self.checks)}
        places |= {".".join(place): given for place, given in self._children_places.items()}
        places |= {".".join(place): text for place, text in self._matched_on.items()}
        optional = {"where": self.where, "delete_when": self.delete_when}
        return {place: text for place, text in (places | optional).items() if isinstance(text, str)}

    @property
    def _matched_on(self) -> dict[tuple[str, ...], str]:
        return {("lookups", n, "on", field): text for n, it in self.lookups.items() for field, text in it.on.items()}

    @property
    def scope(self) -> Scope:
        return scope_of(self.lookups, self.key)

    @property
    def transform_tables(self) -> list[str]:
        """The lookups that the transform reads."""
        select = self.transform if self.lookups and isinstance(self.transform, str) else None
        return [name for name in self.lookups if select and name.lower() in tables_in(select)]

    @property
    def looked_up(self) -> dict[str, list[str]]:
        """The lookups that each record is matched with, and their fields that the task uses."""
        if not self.lookups:
            return {}
        used = members_used(self.lookups, self.scope, self.expression_texts, self.trace_fields)
        # The fields that have matched tell a trace which row it was.
        return {
            name: list(dict.fromkeys([*fields, *(() if self.lookups[name].many else self.lookups[name].on)]))
            for name, fields in used.items()
            if fields or name not in self.transform_tables
        }

    @property
    def _children_places(self) -> dict[tuple[str, ...], str | Constant]:
        places: dict[tuple[str, ...], str | Constant] = {}
        for table, child in self.children.items():
            places["children", table, "items"] = child.items
            places |= {("children", table, "mapping", name): given for name, given in (child.mapping or {}).items()}
        return places

    def own_fields(self, names: Iterable[str]) -> list[str]:
        """Those of a source's fields that are neither excluded, written back, nor the lists of `children`."""
        lists = {folded(name) for child in self.children.values() for name in expressions.parse(child.items).columns}
        kept = {folded(name) for name in self.match_fields}
        left_out = (lists - kept).union(map(folded, [*self.exclude_fields, *self.write_back]))
        return [name for name in names if folded(name) not in left_out]

    @property
    def templates(self) -> dict[tuple[str | int, ...], str]:
        """Every text in which `{{ name }}` is a parameter, by its place in the task."""
        source = self.source
        places: dict[tuple[str | int, ...], object] = {
            ("source", "object"): source.object,
            ("source", "query"): source.query,
            ("destination", "object"): self.destination.object,
            ("transform",): self.transform,
            ("where",): self.where,
            ("delete_when",): self.delete_when,
            ("on_missing",): self.on_missing,
        }
        places |= {("source", "filter", number): condition.value for number, condition in enumerate(source.filter)}
        places |= {("mapping", name): given for name, given in (self.mapping or {}).items()}
        places |= {(*place,): given for place, given in self._children_places.items()}
        places |= {("checks", number): check for number, check in enumerate(self.checks)}
        places |= {(*place,): text for place, text in self._matched_on.items()}
        for name, lookup in self.lookups.items():
            places |= {("lookups", name, "object"): lookup.object, ("lookups", name, "query"): lookup.query}
            places |= {("lookups", name, "filter", number): each.value for number, each in enumerate(lookup.filter)}
        places |= {("assertions", number): getattr(one, "query", None) for number, one in enumerate(self.assertions)}
        return {place: str(given) for place, given in places.items() if params.names_in(str(given))}

    @property
    def read_params(self) -> set[str]:
        """The parameters that shape what is read or selected."""
        shaping = [text for place, text in self.templates.items() if place[0] in ("source", "transform", "where")]
        return {name for text in shaping for name in params.names_in(text)}

    @property
    def reads_a_part(self) -> bool:
        """Such a read is not complete: a record that it lacks may still be in the source."""
        return bool(self.read_params or self.loop_by)

    @property
    def keeps_payloads(self) -> bool:
        """Whether a failed record is stored, since the next read may lack it."""
        replaces = self.destination.action == "replace"
        return bool(self.source.incremental or self.source.consume) or (self.reads_a_part and not replaces)

    @property
    def retries_apart(self) -> bool:
        """Whether stored records are tried after the read, each with the parameters that it was read with."""
        by_params = self.loop_by or any(place[0] not in ("source", "assertions") for place in self.templates)
        return bool(by_params) and self.keeps_payloads and not (self.source.incremental or self.source.consume)

    @property
    def match_fields(self) -> list[str]:
        """Empty when nothing finds an existing counterpart, which only `create`, `append` and `replace` allow."""
        if self.destination.action in UNLINKED:
            return []
        if self.destination.match is not None:
            return self.destination.match
        if self.mapping is None:
            return self.key
        renamed = {
            column.casefold(): field
            for field, value in reversed(self.mapping.items())
            if isinstance(value, str) and (column := expressions.parse(value).plain_column)
        }
        found = [renamed.get(part.casefold()) for part in self.key]
        return [field for field in found if field] if all(found) else []

    @model_validator(mode="after")
    def _suits_the_action(self) -> Self:
        action = self.destination.action
        if action in UNLINKED and (self.destination.match is not None or self.field_groups):
            raise ValueError(f'the action "{action}" looks for no counterpart, so it takes no match or field_groups')
        if self.children and action not in ("create", "upsert", "update"):
            raise ValueError("children go only with the actions create, upsert and update")
        if action == "append" and (self.on_missing != "keep" or self.delete_when):
            raise ValueError('what was appended cannot be taken back, so "append" takes no on_missing or delete_when')
        source = self.source
        if action == "replace" and (source.incremental or source.consume or isinstance(self.on_missing, Disable)):
            raise ValueError(
                'the action "replace" keeps only the records of its last read, so it does not go with a cursor, '
                "a bookmark, a consumed source or on_missing.disable"
            )
        return self

    @model_validator(mode="after")
    def _has_records_to_change(self) -> Self:
        action = self.destination.action
        if self.change_guard.changed_percent is not None and action in ("create", "link", "delete"):
            raise ValueError(f'the action "{action}" changes no record, so it takes no change_guard.changed_percent')
        return self

    @model_validator(mode="after")
    def _can_write_back(self) -> Self:
        if self.write_back and (fault := next(write_back_faults(self), None)):
            raise ValueError(fault)
        return self

    @model_validator(mode="after")
    def _lookups_are_joined(self) -> Self:
        for name, lookup in self.lookups.items():
            if not lookup.on and name not in self.transform_tables:
                raise ValueError(
                    f'the lookup {name} needs "on", such as {{code: currency}}: its field, and what that must equal'
                )
        return self

    @model_validator(mode="after")
    def _schema_can_change(self) -> Self:
        if self.on_schema_change == "fail" and not self.destination.create_table:
            raise ValueError("on_schema_change is about the table that create_table makes. Add create_table: true")
        return self

    @model_validator(mode="after")
    def _match_is_mapped(self) -> Self:
        if self.key and not self.match_fields and self.destination.action not in ("create", *UNLINKED):
            raise ValueError(
                "the key is not mapped to a field as it is, so nothing finds an existing record. "
                'Name the fields that do in "destination.match"'
            )
        grouped = [field for group in self.field_groups.values() for field in group.fields]
        for field in [*self.match_fields, *grouped]:
            if self.mapping is not None and field not in self.mapping:
                raise ValueError(f'"{field}" is named in match or field_groups, but the mapping does not set it')
        for field in grouped:
            if grouped.count(field) > 1 or field in self.match_fields:
                raise ValueError(f'"{field}" can be in one field group only, and not if it is a match field')
        return self

    @model_validator(mode="after")
    def _key_is_not_masked(self) -> Self:
        if {name.casefold() for name in self.mask} & {name.casefold() for name in self.key}:
            raise ValueError("a key field cannot be masked, because a record's trace is found by its key")
        return self

    @model_validator(mode="after")
    def _excluded_fields_are_not_used(self) -> Self:
        if not self.exclude_fields:
            return self
        if self.destination.action == "sync" or self.transform:
            raise ValueError("a sync or a transform takes no exclude_fields. Name the fields that are wanted instead")
        source = self.source
        used = [*self.key, *self.trace_fields, *source.types, source.version, source.cursor and source.cursor.field]
        used += self.searchable_in_source
        used += [] if self.mapping else self.match_fields
        for place, text in self.expression_texts.items():
            of_an_item = place.startswith("children.") and not place.endswith(".items")
            used += () if of_an_item or place.startswith("write_back.") else self.scope.source_columns(text)
        for name in self.exclude_fields:
            if folded(name) in map(folded, filter(None, used)):
                raise ValueError(f'"{name}" is in exclude_fields, but the task uses it. Remove it from one of the two')
        return self

    @model_validator(mode="after")
    def _removals_can_act(self) -> Self:
        if self.on_missing != "keep" and self.source.incremental:
            raise ValueError(
                f"on_missing needs a complete read, and a {self.source.incremental} reads only what changed. "
                'Remove one of them, or use "delete_when"'
            )
        if self.source.consume and (self.on_missing != "keep" or self.renew):
            raise ValueError("on_missing and renew need a complete read, and a consumed source gives each item once")
        if self.destination.action in ("delete", "link") and (self.on_missing != "keep" or self.delete_when):
            raise ValueError(f'on_missing and delete_when do not go with the action "{self.destination.action}"')
        return self

    @model_validator(mode="after")
    def _parameters_suit_the_ledger(self) -> Self:
        if self.on_missing != "keep" and self.reads_a_part and self.destination.action == "replace":
            raise ValueError('the action "replace" writes just what each read gives. Remove on_missing')
        if ("destination", "object") in self.templates and self.destination.action not in UNLINKED:
            raise ValueError(
                "destination.object takes parameters only with the actions append and replace, "
                "because the task's links lead into one object"
            )
        return self

    @model_validator(mode="after")
    def _can_be_captured(self) -> Self:
        if self.source.capture and self.destination.action == "sync":
            raise ValueError("a sync compares both sides in full, so it takes no capture")
        if self.source.capture and self.reads_a_part:
            raise ValueError("capture follows all of a table, so it takes no loop, and no parameter in what is read")
        return self

    @model_validator(mode="after")
    def _can_be_looped(self) -> Self:
        if self.loop_by and (position := self.source.incremental):
            raise ValueError(f"a loop's slices say what is read, so it takes no {position}. Remove one of them")
        if self.loop_by == "file" and self.source.object is None:
            raise ValueError('"loop_by: file" goes over the files that source.object matches, so it takes no query')
        if self.loop_by and self.destination.action == "replace" and ("destination", "object") not in self.templates:
            raise ValueError(
                "each slice would replace what the last one wrote. "
                'Put a parameter in destination.object, as in "orders-{{ loop_index }}.csv"'
            )
        return self

    @model_validator(mode="after")
    def _transform_sees_every_row(self) -> Self:
        if self.source.bad_rows == "skip" and not self.transform:
            raise ValueError("source.bad_rows goes with a transform. Without one, a bad row always fails alone")
        if self.transform and (self.source.incremental or self.source.consume):
            raise ValueError(
                "a transform may combine any rows, so it does not go with a cursor, a bookmark or a consumed source. "
                "Narrow the read with source.filter instead"
            )
        return self
