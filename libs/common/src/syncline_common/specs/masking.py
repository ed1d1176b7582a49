"""Which of a task's fields are masked."""

from collections.abc import Iterable

from syncline_common.names import folded
from syncline_common.specs.lookup_names import WHOLE
from syncline_common.specs.lookups import in_order, scope_in
from syncline_common.specs.transfer import Transfer
from syncline_common.specs.write_back import names_in


def masked_fields(spec: Transfer) -> list[str]:
    """With those that `write_back` may fill with a masked value. A link can be one."""
    masked, plain = [*spec.mask, *spec.personal], {"state", "error", "synced_at"}
    masked += [name for name, given in spec.write_back.items() if masked and not names_in(given) <= plain]
    return with_inputs(spec, masked)


def masks_more(now: Iterable[str], then: Iterable[str]) -> bool:
    return not set(map(folded, now)) <= set(map(folded, then))


def with_inputs(spec: Transfer, masked: list[str]) -> list[str]:
    """Masking a destination field masks the source fields that it is made from, or they would give it away."""
    named = {folded(name) for name in masked}
    texts = [text for name, text in (spec.mapping or {}).items() if folded(name) in named and isinstance(text, str)]
    texts += [child.items for name, child in spec.children.items() if folded(name) in named]
    columns = (column for text in texts for column in spec.scope.columns(text))
    masked = [*masked, *(column.removesuffix(f".{WHOLE}") for column in columns)]
    # What a lookup's field is matched with is equal to it.
    for name in reversed(in_order(spec.lookups)):
        named = set(map(folded, masked))
        for field, text in spec.lookups[name].on.items():
            if folded(f"{name}.{field}") in named:
                masked += scope_in(name, spec.lookups).columns(text)
    return masked
