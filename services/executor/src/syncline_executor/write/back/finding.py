"""Finds source records by their keys, as the ledger spells them."""

import json
import re
from collections.abc import Sequence

import pyarrow as pa

from syncline_connectors.fields import Field
from syncline_connectors.protocol import Refusal, Writer
from syncline_executor.engine import Engine, lent, table
from syncline_executor.values import ISO, to_field

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")


def links_of(
    engine: Engine, writer: Writer, key: Sequence[Field], keys: Sequence[str]
) -> tuple[list[str], dict[str, Refusal]]:
    """Of at least the records with these keys: a system's own comparison may find more. Also the refused keys."""
    if len(key) == 1 and writer.description.primary_key == [key[0].name] and key[0].kind in ("text", "integer", "any"):
        return list(keys), {}
    parts = [[each] if len(key) == 1 else json.loads(each) for each in keys]
    found = list(writer.find(_typed(engine, key, parts)))
    # Where each value has a type of its own, the key 7 may have been a number.
    for place, texts in enumerate(parts):
        if isinstance(found[place], Refusal) and any(field.kind == "any" for field in key):
            pairs = zip(key, texts, strict=True)
            whole = [f.model_copy(update={"kind": "integer"}) if _is_whole(f, text) else f for f, text in pairs]
            (found[place],) = writer.find(_typed(engine, whole, [texts]))
    refused = {each: answer for each, answer in zip(keys, found, strict=True) if isinstance(answer, Refusal)}
    return list(dict.fromkeys(link for links in found if not isinstance(links, Refusal) for link in links)), refused


def _is_whole(field: Field, text: str) -> bool:
    return field.kind == "any" and bool(_WHOLE.fullmatch(text))


def _typed(engine: Engine, key: Sequence[Field], parts: Sequence[Sequence[str]]) -> pa.Table:
    texts = {f"part{n}": pa.array([each[n] for each in parts], pa.string()) for n in range(len(key))}
    with lent(engine, "sought", pa.table(texts | {"place": pa.arange(0, len(parts))})):
        typed = [to_field(engine, "sought", name, field, ISO).value for name, field in zip(texts, key, strict=True)]
        found = table(engine, f"SELECT {', '.join(typed)} FROM sought ORDER BY place")
    return found.rename_columns([field.name for field in key])
