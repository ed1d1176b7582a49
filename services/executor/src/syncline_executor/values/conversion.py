"""What a conversion is, and the shape that all of them share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from syncline_executor.values.sql import SPACE, case, let, literal, matches


class Notation(NamedTuple):
    """The task's `source.decimal` and `source.date_format`. What is None is settled from the column."""

    decimal: str | None = None
    date_format: str | None = None
    has_decimal_commas: Callable[[], bool] = lambda: False
    """Whether some field of the source has them. Then `1.200` may well be 1200 in a column that does not tell."""
    place: str = "source"
    """Where the task sets them."""


ISO = Notation(".", "ISO 8601")
"""For text that a program wrote: ISO 8601, a decimal point and no thousands separators."""


class Conversion(NamedTuple):
    """Two SQL expressions that never raise."""

    value: str
    """The converted value, or NULL if it fails."""
    fault: str
    """NULL, or the reason, which completes the sentence `price is "1.7", which …`."""


def infallible(value: str) -> Conversion:
    return Conversion(value, "CAST(NULL AS VARCHAR)")


UNSURE = "'unsure'"
"""The fault of a hasty conversion. Where its value is NULL though the text is not empty, a careful one must decide."""

Table = str | Callable[[], str]
"""SQL as it would follow FROM, or a function that makes it ready if there is a question."""


@dataclass(frozen=True)
class Column:
    """An expression over a table, with the notation of its text."""

    db: DuckDBPyConnection
    table: Table
    sql: str
    notation: Notation
    hasty: bool = False
    """Only values that mean the same beside any others are converted. So no question is asked, and the SQL is short."""

    @property
    def rows(self) -> str:
        return self.table if isinstance(self.table, str) else self.table()

    def ask(self, select: str, rest: str = "") -> list[tuple[Any, ...]]:
        return self.db.execute(f"SELECT {select} FROM {self.rows} {rest}").fetchall()

    def is_all(self, pattern: str) -> bool:
        """A clean column gets short SQL. That for every notation takes DuckDB up to 80 ms to plan, in each query."""
        return not self.ask("1", f"WHERE NOT {matches(self.sql, pattern)} LIMIT 1")


class Reading(NamedTuple):
    """Text in any notation, brought to one."""

    normal: str
    """NULL if the text cannot be read."""
    reason: str
    """SQL for why it cannot."""
    usual: str
    """A cheap rewriting from the column's usual notation. Where the result looks normal, it is right."""
    empty: str = f"{SPACE}*"
    """The pattern of text that stands for no value."""


NORMAL = "__normal"
"""How checks and results refer to `Reading.normal`."""


def checked(
    column: Column, reading: Reading, checks: Sequence[tuple[str, str]], result: str, *, clean: tuple[str, str]
) -> Conversion:
    """`checks` are conditions that fail a value, with their reasons.

    `clean` is a cheap condition for text that needs neither reading nor checking, with its value.
    """
    if column.hasty:
        return Conversion(case(clean), UNSURE)
    text, unreadable = column.sql, f"{NORMAL} IS NULL"
    failed = " OR ".join([unreadable, *(f"({condition})" for condition, _ in checks)])
    reasons = [(unreadable, reading.reason), *((condition, literal(reason)) for condition, reason in checks)]
    empty = (f"{text} IS NULL OR {matches(text, reading.empty)}", "NULL")
    return Conversion(
        case(clean, empty, otherwise=let(NORMAL, reading.normal, case((failed, "NULL"), otherwise=result))),
        case((clean[0], "NULL"), empty, otherwise=let(NORMAL, reading.normal, case(*reasons))),
    )


def refusing(value: str, condition: str, reason: str) -> Conversion:
    return Conversion(case((condition, "NULL"), otherwise=value), case((condition, literal(reason))))
