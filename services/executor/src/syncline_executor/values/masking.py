"""Fields under `mask` are stored only as a keyed hash."""

import re
from collections.abc import Iterable

from syncline_common.names import folded
from syncline_common.security import masks
from syncline_common.security.vault import Vault
from syncline_common.specs.lookup_names import WHOLE
from syncline_common.specs.lookups import in_order, scope_in
from syncline_common.specs.transfer import Transfer
from syncline_common.specs.write_back import names_in
from syncline_executor.values.sql import literal

_SEALED = b"\x01"
_SHORT = 3
_DIGEST = r"\b[0-9a-f]{64}\b"
"""Uploads send SHA-256 without a key, which confirms a guessed address."""
_JSON_TEXT = re.compile(r'"((?:[^"\\]|\\.)*)"\s*(:?)')


def masked_fields(spec: Transfer) -> list[str]:
    """With those that `write_back` may fill with a masked value. A link can be one."""
    masked, plain = [*spec.mask, *spec.personal], {"state", "error", "synced_at"}
    masked += [name for name, given in spec.write_back.items() if masked and not names_in(given) <= plain]
    return with_inputs(spec, masked)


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


def _texts_within(value: str) -> list[str]:
    """The values of a JSON object or list, without its names."""
    return [text for text, is_name in _JSON_TEXT.findall(value) if not is_name] if value[0] in "{[" else []


class Masking:
    def __init__(self, vault: Vault, workspace: str, fields: Iterable[str]) -> None:
        self._vault, self._workspace = vault, workspace
        self._key = masks.mask_key(vault, workspace)
        self._fields = {folded(name) for name in fields}

    def __bool__(self) -> bool:
        return bool(self._fields)

    def including(self, fields: Iterable[str]) -> "Masking":
        return Masking(self._vault, self._workspace, [*self._fields, *fields])

    def covers(self, fields: Iterable[str]) -> bool:
        return any(folded(name) in self._fields for name in fields)

    def hashed_if(self, fields: Iterable[str], text: str) -> str:
        """SQL for the text, or for its hash if it is made from a masked field."""
        if not self.covers(fields):
            return text
        return f"({literal(masks.PREFIX)} || left(sha256({literal(self._key)} || {text}), {masks.LENGTH}))"

    def digest(self, text: str) -> str:
        """SQL for 128 bits that tell nothing about the text."""
        return f"left(sha256({literal(self._key)} || {text}), 32)"

    def hashed(self, text: str) -> str:
        return masks.masked(self._key, text)

    @staticmethod
    def is_hash(text: str) -> bool:
        return text.startswith(masks.PREFIX)

    def scrubbed(self, message: str, values: Iterable[str]) -> str:
        """A destination's message may quote a masked value: also trimmed, in another case, in part or hashed."""
        whole = list(filter(None, values))
        texts = {part.strip() for value in whole for part in (value, *_texts_within(value))} - {""}
        if not texts:
            return message
        # A gender of "m" is not every m in the message.
        patterns = [
            re.escape(text) if len(text) > _SHORT else rf"(?<![^\W_]){re.escape(text)}(?![^\W_])"
            for text in sorted(texts, key=len, reverse=True)
        ]
        as_given = {value.strip().lower(): value for value in whole}
        quoted = re.compile("|".join([_DIGEST, *patterns]), re.IGNORECASE)
        return quoted.sub(lambda found: self.hashed(as_given.get(found[0].lower(), found[0])), message)

    def for_ledger(self, data: bytes) -> bytes:
        """The ledger needs some values back, so it holds them encrypted instead of hashed."""
        return self._vault.seal_for_good(self._workspace, data.hex()) if self else data

    def from_ledger(self, stored: bytes) -> bytes:
        return bytes.fromhex(self._vault.open(self._workspace, stored)) if stored.startswith(_SEALED) else stored
