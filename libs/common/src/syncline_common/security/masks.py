"""The keyed hash that stands for a masked value. Executors store it, and the tracer searches for it."""

import hashlib
import re
from collections.abc import Iterable

from syncline_common.security.vault import Vault

PREFIX = "masked:"
LENGTH = 16
SHORT = 3
WITHHELD = "Hidden, because the task has masked more fields since."
"""In place of a text that may quote a value which nobody can tell apart any more."""
_DIGEST = r"\b[0-9a-f]{64}\b"
"""Uploads send SHA-256 without a key, which confirms a guessed address."""
_JSON_TEXT = re.compile(r'"((?:[^"\\]|\\.)*)"\s*(:?)')


def mask_key(vault: Vault, workspace: str) -> str:
    return vault.keyed_hash(workspace, "mask")


def masked(key: str, text: str) -> str:
    return PREFIX + hashlib.sha256((key + text).encode()).hexdigest()[:LENGTH]


def _texts_within(value: str) -> list[str]:
    """The values of a JSON object or list, without its names."""
    return [text for text, is_name in _JSON_TEXT.findall(value) if not is_name] if value[0] in "{[" else []


def scrubbed(key: str, message: str, values: Iterable[str]) -> str:
    """A destination's message may quote a masked value: also trimmed, in another case, in part or hashed."""
    whole = list(filter(None, values))
    texts = {part.strip() for value in whole for part in (value, *_texts_within(value))} - {""}
    if not texts:
        return message
    # A gender of "m" is not every m in the message.
    patterns = [
        re.escape(text) if len(text) > SHORT else rf"(?<![^\W_]){re.escape(text)}(?![^\W_])"
        for text in sorted(texts, key=len, reverse=True)
    ]
    as_given = {value.strip().lower(): value for value in whole}
    quoted = re.compile("|".join([_DIGEST, *patterns]), re.IGNORECASE)
    return quoted.sub(lambda found: masked(key, as_given.get(found[0].lower(), found[0])), message)
