"""One value of each record, as a column of a query, and how keys and constants are spelled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from syncline_common.specs.values import Scalar
from syncline_connectors.fields import Kind
from syncline_executor.mapping.faults import Fault
from syncline_executor.values import (
    canonical,
)
from syncline_executor.values.numbers import shortest
from syncline_executor.values.sql import literal


@dataclass(frozen=True)
class Value:
    column: str
    type: Any
    faults: tuple[Fault, ...] = ()
    inputs: frozenset[str] = frozenset()
    """The source fields that it is made from."""
    picked: bool = False
    """It was taken out of JSON. As text, a string is then meant without its quotes."""
    stands_for: str | None = None
    """SQL for its canonical text, where its type is an accident of the other records."""
    kind: Kind | None = None
    """The column is text that spells values of this kind, in ISO notation. A DuckDB type would not hold them all, or
    would give each the decimal places of the longest."""
    places: int | None = None
    """The decimal places that its source declares."""
    as_text: "Value | None" = None
    """The same with a `kind`, for a destination that holds more than this type does."""
    typed: "Value | None" = None
    """The other way round."""
    own_type: str | None = None
    """SQL for its `Batch.own_types`, if it is a source's field that has them."""
    bson: str | None = None
    """SQL for the BSON that its destination gets with it."""
    unsure: str | None = None
    """SQL for whether a hasty conversion has given up on the row."""

    @property
    def canonical(self) -> str:
        if self.kind == "decimal":
            return shortest(self.column)
        return self.stands_for or canonical(self.column, self.type)


def key_text(parts: Sequence[str]) -> str:
    """SQL for a key from its parts' canonical texts; NULL if a part is empty. JSON keeps the parts apart."""
    whole = " AND ".join(f"trim({part}) <> ''" for part in parts)
    text = parts[0] if len(parts) == 1 else f"CAST(to_json([{', '.join(parts)}]) AS VARCHAR)"
    return f"CASE WHEN {whole} THEN {text} END"


def constant_sql(value: Scalar) -> str:
    if value is None:
        return "CAST(NULL AS VARCHAR)"
    return literal(value) if isinstance(value, str) else str(value)
