"""Exact conversion of values, as DuckDB SQL. The connection's time zone must be UTC.

DuckDB's own casts round or guess ('1.7'::int is 2, a cast to timestamp drops the offset), so a cast here
only ever sees text that is known to fit.
"""

from syncline_executor.values.conversion import ISO, Conversion, Notation
from syncline_executor.values.convert import to_field, to_own_decimal, to_type
from syncline_executor.values.spelling import as_json, canonical

__all__ = ["ISO", "Conversion", "Notation", "as_json", "canonical", "to_field", "to_own_decimal", "to_type"]
