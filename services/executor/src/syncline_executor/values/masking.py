"""Fields under `mask` are stored only as a keyed hash."""

import hashlib
from collections.abc import Iterable

from syncline_common.names import folded
from syncline_common.security.vault import Vault
from syncline_common.specs import expressions
from syncline_common.specs.transfer import Transfer
from syncline_executor.values.sql import literal

_PREFIX = "masked:"
_LENGTH = 16
_SEALED = b"\x01"


def masked_fields(spec: Transfer) -> list[str]:
    """Masking a destination field masks the source fields that it is made from, or they would give it away."""
    masked = [*spec.mask, *spec.personal]
    named = {folded(name) for name in masked}
    texts = [text for name, text in (spec.mapping or {}).items() if folded(name) in named and isinstance(text, str)]
    texts += [child.items for name, child in spec.children.items() if folded(name) in named]
    return [*masked, *(column for text in texts for column in expressions.parse(text).columns)]


class Masking:
    def __init__(self, vault: Vault, workspace: str, fields: Iterable[str]) -> None:
        self._vault, self._workspace = vault, workspace
        self._key = vault.keyed_hash(workspace, "mask")
        self._fields = {folded(name) for name in fields}

    def __bool__(self) -> bool:
        return bool(self._fields)

    def covers(self, fields: Iterable[str]) -> bool:
        return any(folded(name) in self._fields for name in fields)

    def hashed_if(self, fields: Iterable[str], text: str) -> str:
        """SQL for the text, or for its hash if it is made from a masked field."""
        if not self.covers(fields):
            return text
        return f"({literal(_PREFIX)} || left(sha256({literal(self._key)} || {text}), {_LENGTH}))"

    def hashed(self, text: str) -> str:
        return _PREFIX + hashlib.sha256((self._key + text).encode()).hexdigest()[:_LENGTH]

    @staticmethod
    def is_hash(text: str) -> bool:
        return text.startswith(_PREFIX)

    def scrubbed(self, message: str, values: Iterable[str]) -> str:
        """A destination's message may quote a masked value."""
        for value in sorted(filter(None, values), key=len, reverse=True):
            message = message.replace(value, self.hashed(value))
        return message

    def for_ledger(self, data: bytes) -> bytes:
        """The ledger needs some values back, so it holds them encrypted instead of hashed."""
        return self._vault.seal_for_good(self._workspace, data.hex()) if self else data

    def from_ledger(self, stored: bytes) -> bytes:
        return bytes.fromhex(self._vault.open(self._workspace, stored)) if stored.startswith(_SEALED) else stored
