"""When two spellings name the same field."""

import re
from functools import lru_cache

_BETWEEN_WORDS = re.compile(r"(?<=[^\s_-])[\s_-]+(?=[^\s_-])")


@lru_cache(maxsize=1 << 14)
def caseless(name: str) -> str:
    return " ".join(name.split()).casefold()


@lru_cache(maxsize=1 << 14)
def folded(name: str) -> str:
    """The same for `Valid From`, `valid_from` and `validFrom`. A mark at either end counts: `_id` is not `id`."""
    return _BETWEEN_WORDS.sub("", name.strip()).casefold()
