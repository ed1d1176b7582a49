"""An expression's calls of Python functions, and the fault that a record has if one of them fails."""

from collections.abc import Collection, Iterable

from syncline_common.specs import expressions
from syncline_common.specs.functions import in_python
from syncline_executor.functions.library import FAILURE, TICKET, code_in, signatures_in
from syncline_executor.mapping.faults import Fault
from syncline_executor.mapping.operands import Operands
from syncline_executor.mapping.query import Query
from syncline_executor.values.digests import digest_of, salt_of


def names_in(sql: str) -> list[str]:
    return in_python(expressions.called(f"SELECT {sql}"))


def with_tickets(column: str, operands: Operands, sql: str, names: Collection[str]) -> str:
    """The ticket has the code's digest in it, and so the salt of the rows' digests has too."""
    query, numbers = operands.query, (operand.column for operand in operands.by_name.values())
    inputs = list(dict.fromkeys([*numbers, *operands.others.values(), *query.names_in([sql])]))
    typed = dict(zip(inputs, query.types(*inputs), strict=True))
    query.add({f"{column}_ticket": digest_of(typed, salt_of(code_in(query.engine), column, sql))})
    return expressions.with_argument(sql, names, TICKET, f"{column}_ticket")


def unless_failed(column: str, operands: Operands, attempt: str) -> str:
    """SQL for the attempt, or NULL if a call has failed. That call gave NULL, and the expression went on."""
    operands.query.add({f"{column}_called": attempt}, names=operands.others)
    operands.query.add({f"{column}_failure": f"{FAILURE}({column}_ticket, hash({column}_called))"})
    return f"CASE WHEN {column}_failure IS NULL THEN {column}_called END"


def faults(columns: Iterable[str], failed: Fault, *, discreet: bool) -> list[Fault]:
    """For each column, the expression's own fault with its cause added."""
    causes = (f"{column}_failure[{2 if discreet else 1}]" for column in columns)
    return [
        failed._replace(condition=f"{cause} IS NOT NULL", message=f"concat({failed.message}, ' ', {cause}, '.')")
        for cause in causes
    ]


def with_usage(message: str, query: Query, sql: str) -> str:
    """For an expression that may not suit its functions."""
    signatures = signatures_in(query.engine, names_in(sql))
    message = message.replace(f"Macro {TICKET}_", "").replace("Macro ", "")
    return f"{message} It calls {' and '.join(signatures)}." if signatures else message
