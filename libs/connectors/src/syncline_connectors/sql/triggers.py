"""Which columns a trigger may change, as far as its code tells."""

import re
from collections.abc import Sequence

_WHOLE_ROW = re.compile(r"(?i)\bnew\s*:?=|\binto\s+(strict\s+)?new\b(?!\s*\.)|\breturn\s+(?!\s|(new|old|null)\b)")


def may_change(triggers: Sequence[str], field: str) -> bool:
    """Whether their code names the field, or makes a whole row anew."""
    code = "\n".join(triggers)
    return bool(_WHOLE_ROW.search(code) or re.search(rf"(?i)(?<!\w){re.escape(field)}(?!\w)", code))
