"""What a record has from its lookups."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from syncline_common.names import folded
from syncline_executor.mapping.faults import Fault
from syncline_executor.values import Notation

if TYPE_CHECKING:
    from syncline_executor.mapping.value import Value


@dataclass
class Joined:
    finders: dict[str, Callable[[str], "Value"]] = field(default_factory=dict)
    """By the name that an expression has for it, such as `rate.factor`."""
    faults: list[Fault] = field(default_factory=list)
    """They fail a record that is to be sent, whether or not it uses a looked-up field."""
    notations: dict[str | None, Notation] = field(default_factory=dict)
    """By the joined table."""
    names: set[str] = field(default_factory=set)
    """Those that `mask` may have, folded."""

    def has(self, name: str) -> bool:
        return name in self.finders

    def value(self, name: str, place: str) -> "Value | None":
        return self.finders[name](place) if name in self.finders else None

    def can_mask(self, name: str) -> bool:
        return folded(name) in self.names
