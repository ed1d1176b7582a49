"""Identifiers, and the spelling of a record's key."""

import hashlib
import json
import secrets
import string
import uuid
from collections.abc import Sequence

RUN_ID_LENGTH = 8
TRACE_ID_BYTES = 16


def new_uid() -> str:
    return uuid.uuid4().hex


def new_run_id() -> str:
    """Short enough to type, so whoever stores it draws again on a collision."""
    return "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(RUN_ID_LENGTH))


def trace_id(scope: str, key: str) -> bytes:
    """A hash, so that it is short, spreads evenly over shards, and does not spell an erased key."""
    return hashlib.blake2b(f"{scope}\0{key}".encode(), digest_size=TRACE_ID_BYTES).digest()


def composite_key(parts: Sequence[str]) -> str:
    return json.dumps(list(parts), ensure_ascii=False, separators=(",", ":"))


def key_spellings(typed: str) -> list[str]:
    """The stored keys that a person may mean: the text itself, and `[10248, 11]` as `["10248","11"]`."""
    try:
        parts = json.loads(typed, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        return [typed]
    if not isinstance(parts, list) or not all(isinstance(part, str) for part in parts):
        return [typed]
    return list(dict.fromkeys([typed, composite_key(parts)]))
