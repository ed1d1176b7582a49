"""What a table's transfer knows of the task that it belongs to."""

import hashlib
import re
from typing import Literal

from pydantic import BaseModel, ConfigDict

_LONGEST_ID = 100


class TableRole(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    """As the source lists it."""
    shape: str = ""
    """A digest of all but its rows that decides what becomes of it. Empty: equal rows may give another result."""
    mirrors: bool = False
    """It has no key, and rows that leave the source leave the destination."""


class Pass(BaseModel):
    """One run of a table's transfer, within a run of its task. Most tables need one."""

    model_config = ConfigDict(frozen=True)

    round: int = 1
    removals: Literal["now", "later", "marked"] = "now"
    """`later` only marks the missing records, and `marked` removes those, after the tables that refer to them."""
    last: bool = False
    """What a foreign key still refuses now fails."""
    unchecked: bool = False
    """It writes only the records that wait for each other, and without the checks of the foreign keys."""

    def place(self, table: str) -> str:
        """Unique within the task's run."""
        return f"{self.round}{'-' if self.removals == 'marked' else '+'}{table}"


def table_task_id(task: str, table: str) -> str:
    """`shop-copy.customers`. What an id cannot hold is replaced, and a digest then keeps the names apart."""
    plain = f"{task}.{re.sub(r'[^A-Za-z0-9_.-]', '_', table)}"
    if plain == f"{task}.{table}" and len(plain) <= _LONGEST_ID:
        return plain
    digest = hashlib.blake2b(f"{task}.{table}".encode(), digest_size=4).hexdigest()
    return f"{plain[: _LONGEST_ID - len(digest) - 1]}-{digest}"
