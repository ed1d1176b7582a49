"""Which of a source's fields a task uses. Only those are asked for, and only those reach a trace or the ledger."""

from collections.abc import Callable, Iterable

from syncline_common.names import folded
from syncline_common.specs.lookup_names import NO_LOOKUPS, Scope
from syncline_common.specs.lookups import scope_in
from syncline_common.specs.transfer import Transfer
from syncline_connectors.fields import Description
from syncline_connectors.protocol import every_field

Uses = Callable[[str], bool]


def among(names: Iterable[str]) -> Uses:
    alike = set(map(folded, names))
    return lambda name: folded(name) in alike


def columns_of(texts: Iterable[object], scope: Scope = NO_LOOKUPS) -> list[str]:
    """The fields that these expressions read. A constant reads none."""
    return [column for text in texts if isinstance(text, str) for column in scope.source_columns(text)]


def checked_fields(spec: Transfer) -> list[str]:
    """In a check, a name means the source's field only if the mapping sets none of that name."""
    is_mapped = among(spec.mapping or ())
    return [name for name in columns_of(spec.checks, spec.scope) if not is_mapped(name)]


def matched_on(spec: Transfer) -> list[str]:
    """The source's fields that its lookups' `on` use."""
    return [
        c for name in spec.looked_up for c in columns_of(spec.lookups[name].on.values(), scope_in(name, spec.lookups))
    ]


def computed_from(spec: Transfer) -> list[str]:
    """The fields that the task names for its results, the key first."""
    texts = [*(spec.mapping or {}).values(), spec.where, spec.delete_when]
    texts += [child.items for child in spec.children.values()]
    source = spec.source
    return [
        *spec.key,
        *columns_of(texts, spec.scope),
        *matched_on(spec),
        *filter(None, [source.cursor.field if source.cursor else None, source.version]),
    ]


def needed(spec: Transfer, destination: Description) -> Uses:
    """The fields without which a record cannot be sent. Without a mapping, the destination's fields decide."""
    names, is_excluded = [*computed_from(spec), *checked_fields(spec)], among([*spec.exclude_fields, *spec.write_back])
    if spec.mapping is None:
        names += spec.match_fields
        if spec.destination.action not in ("link", "delete"):
            if destination.open_ended or spec.destination.create_table:
                is_named, leaves_out = among(names), spec.exclude_fields or spec.write_back
                return (lambda name: is_named(name) or not is_excluded(name)) if leaves_out else every_field
            names += [field.name for field in destination.fields if field.writable and not is_excluded(field.name)]
    return among(names)


def used(spec: Transfer, destination: Description) -> Uses:
    is_needed, is_traced = needed(spec, destination), among([*spec.trace_fields, *spec.searchable_in_source])
    return lambda name: is_needed(name) or is_traced(name)


def read(spec: Transfer, destination: Description) -> Uses:
    """The fields of `write_back` are read to see whether they have been emptied, and are no part of a record."""
    is_used, is_written = used(spec, destination), among(spec.write_back)
    return lambda name: is_used(name) or is_written(name)
