"""What `write_back` sets, as further columns of a mapper's query."""

from collections.abc import Mapping
from dataclasses import replace

from syncline_common.specs import write_back
from syncline_common.specs.children import Constant
from syncline_common.specs.lookup_names import NO_LOOKUPS
from syncline_connectors.fields import Field
from syncline_executor.mapping.mapper import Mapper
from syncline_executor.mapping.value import Value
from syncline_executor.names import require_name
from syncline_executor.values.spelling import family

OUTCOMES = "written_back"
"""A table with the entries' columns below."""
COLUMNS = "key, link, state, status, error_message, transferred_at"
_SQL = {
    "link": "outcome.link",
    "state": "outcome.state",
    "error": "if(outcome.status = 'failed', outcome.error_message, NULL)",
    # Many columns hold no fraction of a second.
    "synced_at": "to_timestamp(outcome.transferred_at // 1000)",
}
_WITHOUT_ZONE = {"timestamp": "timezone('UTC', {})", "date": "CAST(timezone('UTC', {}) AS DATE)"}


def written_values(mapper: Mapper, fields: Mapping[str, Field]) -> dict[str, Value]:
    """By the source's own names. `fields` has them by the task's."""
    values, query = mapper.values, mapper.values.query
    columns = {name: values.new_column() for name in _SQL}
    join = f"LEFT JOIN {OUTCOMES} AS outcome ON outcome.key = below.__key"
    query.add({columns[name]: sql for name, sql in _SQL.items()}, join=join)

    def resolve(name: str, place: str) -> Value:
        if column := columns.get(name.lower()):
            return Value(column, query.types(column)[0])
        # What is wrong with a record is its `error`, and must not keep that from being written.
        mapped = require_name(name, mapper.mapped, place=place, owner="the mapping")
        value, kind = mapper.mapped[mapped], mapper.fields[mapped].kind
        value = value.typed or value
        value = values.as_decimal(mapped, value) if kind == "decimal" else values.as_kind(mapped, value, kind)
        return replace(value, faults=())

    written = {}
    for name, field in fields.items():
        given = mapper.spec.write_back[name]
        if isinstance(given, Constant):
            value = values.constant(given.value)
        else:
            # An outcome or a mapped field may have a lookup's name.
            scope, values.scope = values.scope, NO_LOOKUPS
            value = values.expression(given, f"write_back.{name}", resolve)
            values.scope = scope
        if family(value.type) == "timestamptz":
            value = _changed(mapper, value, _WITHOUT_ZONE.get(field.kind, "{}"))
        elif field.max_length and "error" in write_back.names_in(given) and str(value.type) == "VARCHAR":
            value = _changed(mapper, value, f"left({{}}, {field.max_length})")
        written[field.name] = replace(values.written(field, value), kind=value.kind if field.kind == "any" else None)
    return written


def _changed(mapper: Mapper, value: Value, template: str) -> Value:
    column = mapper.values.column_for(template.format(value.column))
    return replace(value, column=column, type=mapper.values.query.types(column)[0])
