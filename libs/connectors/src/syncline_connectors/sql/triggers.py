"""Which columns a trigger may change, as far as its code tells."""

import re
from collections.abc import Iterable, Sequence

from syncline_connectors.fields import Description

_CLOCK = r"[^;=]*\b(now|current_timestamp|clock_timestamp|unixepoch|unix_timestamp)\b"
_WHOLE_ROW = re.compile(r"(?i)\bnew\s*:?=|\binto\s+(strict\s+)?new\b(?!\s*\.)|\breturn\s+(?!\s|(new|old|null)\b)")


def may_change(triggers: Sequence[str], field: str) -> bool:
    """Whether their code names the field, or makes a whole row anew."""
    code = "\n".join(triggers)
    return bool(_WHOLE_ROW.search(code) or re.search(rf"(?i)(?<!\w){re.escape(field)}(?!\w)", code))


def stamps_of(description: Description, triggers: Iterable[str]) -> list[str]:
    """The columns to which the code of a trigger gives a time. Any other time, such as a delivery's, is data."""
    code, found = ";".join(triggers), []
    for field in description.fields:
        assigned = rf"""(?<!\w){re.escape(field.name)}["`\]]?\s*:?="""
        if re.search(assigned if field.kind in ("timestamp", "timestamptz") else assigned + _CLOCK, code, re.I):
            found.append(field.name)
    return found
