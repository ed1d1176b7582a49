"""Builds a task's mapper, after the tables and columns that `create_table` asks for."""

from collections.abc import Callable

from syncline_common.specs.transfer import Transfer
from syncline_connectors.fields import Field
from syncline_executor.mapping.children import ChildMapper
from syncline_executor.mapping.columns import as_declared, column_for, origin_of
from syncline_executor.mapping.mapper import Mapper
from syncline_executor.mapping.values import Values
from syncline_executor.names import find_name, require_name
from syncline_executor.schema.design import Written
from syncline_executor.schema.target import Target


def shaped_mapper(spec: Transfer, new_values: Callable[[], Values], writer: Target, *, in_full: bool) -> Mapper:
    values, creates = new_values(), spec.destination.create_table
    if creates:
        _grow(spec, new_values(), writer, in_full)
    return mapper_with_children(spec, values, writer, creates=creates, in_full=in_full)


def mapper_with_children(spec: Transfer, values: Values, writer: Target, *, creates: bool, in_full: bool) -> Mapper:
    children = {
        name: ChildMapper(name, child, writer, creates, in_full).mapped(values) for name, child in spec.children.items()
    }
    return Mapper(spec, values, writer.description, children)


def _grow(spec: Transfer, values: Values, target: Target, in_full: bool) -> None:
    """A trial mapping, into a table that would take any field, finds new columns' types and any fault in the task."""
    table = target.description
    if table.open_ended:
        return target.grow([], spec.match_fields, values.notation, has_all=False)
    held, names = [field.name for field in table.fields], spec.mapping or spec.own_fields(values.fields)
    spelled = {name: find_name(name, held, names) for name in names}
    new: dict[str, Field] = {}
    if not (all(spelled.values()) and all(find_name(name, values.fields) for name in spec.key)):
        # Without a mapping, a field whose column is computed is passed over, and is no fault.
        fields = table.fields if spec.mapping else [f.model_copy(update={"writable": True}) for f in table.fields]
        trial = Mapper(spec, values, table.model_copy(update={"open_ended": True, "fields": fields}))
        new = {n: column_for(n, value, values, spec.mapping) for n, value in trial.mapped.items() if n not in held}
    elif target.shaper is None or target.shaper.is_prepared:
        return None
    columns = {name: spelled[name] or find_name(name, new, names) or name for name in names}
    comments = {
        require_name(name, [*columns.values(), *held], place="destination.comments", owner="the mapping"): comment
        for name, comment in spec.destination.comments.items()
    }
    written = []
    for name, column in columns.items():
        origin = origin_of(name, values, spec.mapping)
        field = new.get(column) or as_declared(column, origin, values)
        typed = origin is not None and any(find_name(each, values.fields) == origin for each in spec.source.types)
        written.append(Written(field, origin, typed, comments.get(column)))
    key = [find_name(name, list(columns.values()), names) or name for name in spec.match_fields]
    return target.grow(written, key, values.notation, has_all=in_full or spec.mapping is not None)
