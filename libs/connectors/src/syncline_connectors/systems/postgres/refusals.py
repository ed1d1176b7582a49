"""Tells an error that a row caused from one that any row would meet, and finds the field to blame."""

import re
from collections.abc import Mapping

import psycopg

from syncline_common.codes import RecordCode
from syncline_connectors.protocol import Orphan, Refusal, Taken
from syncline_connectors.systems.postgres.catalog import Relation
from syncline_connectors.systems.postgres.session import is_temporary

_OF_THE_TASK = ("0A", "25", "28", "3D", "3F", "42", "55")
"""Unsupported, read-only, authorisation, missing database or schema, syntax or privilege, and an object's state."""
_ROW_SECURITY, _RAISED_BY_A_TRIGGER = "ExecWithCheckOptions", "exec_stmt_raise"
"""Row security shares its code with a missing privilege, and a trigger may use any. Messages are translated."""


_TAKEN = ("23505", "23P01")
"""A unique or an exclusion constraint."""


def is_about_a_row(error: psycopg.Error) -> bool:
    if error.sqlstate is None or is_temporary(error):
        return False
    source = error.diag.source_function or ""
    # The input functions of some types, such as tsvector_in, call a bad value a syntax error.
    bad_value = error.sqlstate == "42601" and error.diag.statement_position is None and not error.diag.internal_query
    return source in (_ROW_SECURITY, _RAISED_BY_A_TRIGGER) or bad_value or not error.sqlstate.startswith(_OF_THE_TASK)


def refusal_for(error: psycopg.Error, relation: Relation, row: Mapping[str, str | None]) -> Refusal:
    report = error.diag
    message = report.message_primary or ""
    # The detail of these is the whole failing row, with columns that the task has no business showing.
    if report.message_detail and error.sqlstate not in ("23502", "23514", "44000"):
        message += f": {report.message_detail}"
    suspects = [
        name
        for name, value in row.items()
        if message.endswith(f'"{value}"') or (report.datatype_name or "") == relation.columns[name].domain
    ]
    if error.sqlstate in _TAKEN:  # An index on an expression is named only in the detail: Key (lower(mail))=(…)
        indexed = re.findall(r"\w+", (report.message_detail or "").partition(")=(")[0])
        suspects = [name for name in row if name in indexed]
    field = (
        report.column_name
        or relation.constrained.get(report.constraint_name or "")
        or (suspects[0] if len(suspects) == 1 else None)
    )
    code = RecordCode.INVALID_VALUE if isinstance(error, psycopg.DataError) else RecordCode.REFUSED
    if error.sqlstate in ("23503", "23001"):
        return Orphan(message, field, code)
    return (Taken if error.sqlstate in _TAKEN else Refusal)(message, field, code)
