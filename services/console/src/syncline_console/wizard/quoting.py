"""Writes a field's name into an expression."""

import re


def as_expression(field: str) -> str:
    """A field's name as SQL."""
    bare = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", field) and field.lower() not in _RESERVED
    return field if bare else '"' + field.replace('"', '""') + '"'


_RESERVED = frozenset(
    re.findall(
        r"\w+",
        """all analyse analyze and anti any array as asc asof asymmetric at authorization binary both by case cast check
        collate collation column concurrently constraint create cross current_date current_time current_timestamp
        default deferrable desc describe distinct do else end except false fetch for foreign freeze from full glob grant
        group having ilike in initially inner intersect into is isnull join lambda lateral leading left like limit
        natural not notnull null offset on only or order outer overlaps pivot placing positional primary qualify
        references returning right select semi show similar some summarize symmetric table tablesample then to trailing
        true union unique unpack unpivot user using variadic verbose when where window with""",
    )
)
