"""Fields under `mask` are stored only as a keyed hash."""

from collections.abc import Iterable

from syncline_common.names import folded
from syncline_common.security import masks
from syncline_common.security.vault import Vault
from syncline_executor.values.sql import literal

_SEALED = b"\x01"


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
        return masks.scrubbed(self._key, message, values)

    def for_ledger(self, data: bytes) -> bytes:
        """The ledger needs some values back, so it holds them encrypted instead of hashed."""
        return self._vault.seal_for_good(self._workspace, data.hex()) if self else data

    def from_ledger(self, stored: bytes) -> bytes:
        return bytes.fromhex(self._vault.open(self._workspace, stored)) if stored.startswith(_SEALED) else stored
