"""A record's list, such as an order's lines, on its way to a second table, a child resource, or a field."""

from pydantic import Field

from syncline_common.specs.parameters import Expression
from syncline_common.specs.source import TypeName
from syncline_common.specs.values import Name, Names, Scalar, Spec


class Constant(Spec):
    value: Scalar


class Children(Spec):
    items: Expression
    """The record's list."""
    parent: Names = []
    """The fields that hold the parent's primary key, in its order. Omitted: the list is a field of the parent."""
    key: Names = []
    """The written fields that tell one parent's items apart. An item is then updated in place, and keeps its id."""
    mapping: dict[Name, Expression | Constant] | None = Field(None, min_length=1)
    """An expression over one item's fields for each column. Omitted: fields of the same name."""
    types: dict[Name, TypeName] = {}
    """Types for an item's fields that arrive as text, for use in expressions."""
