"""What `on_missing: disable` writes."""

from collections.abc import Mapping

import pyarrow as pa

from syncline_common.specs.values import Scalar
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Description
from syncline_executor.engine import Engine, rows, table
from syncline_executor.mapping.mapper import field_of
from syncline_executor.mapping.value import constant_sql
from syncline_executor.values.conversion import Notation
from syncline_executor.values.convert import to_field


def disabling_row(engine: Engine, marks: Mapping[str, Scalar], described: Description, notation: Notation) -> pa.Table:
    """The one row that `on_missing: disable` writes."""
    columns = {}
    for name, value in marks.items():
        field = field_of(described, name, "on_missing.disable")
        given = f"(SELECT {constant_sql(value)} AS given)"
        conversion = to_field(engine, given, "given", field, notation)
        ((fault,),) = rows(engine, f"SELECT {conversion.fault} FROM {given}")
        if fault:
            raise InvalidTask(f'on_missing.disable sets {name} to "{value}", which {fault}.')
        columns[field.name] = table(engine, f"SELECT {conversion.value} FROM {given}").column(0)
    return pa.table(columns)
