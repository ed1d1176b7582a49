"""The JSON that a trace keeps of a record. Arrow joins it: DuckDB needs twice the time, and eight times the memory."""

import hashlib
from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from syncline_common.bus.outcomes import MAX_CONTENT_BYTES
from syncline_executor.mapping.value import Value
from syncline_executor.mapping.values import Values
from syncline_executor.values.spelling import traced_text

CUT_LENGTH = 4096
_ESCAPES = {"\\": "\\\\", '"': '\\"'} | {chr(code): f"\\u{code:04X}" for code in range(32)}
_ESCAPES |= {"\b": "\\b", "\t": "\\t", "\n": "\\n", "\f": "\\f", "\r": "\\r"}
_BY_CODE = str.maketrans(_ESCAPES)
_PLAIN = bytes(code for code in range(256) if chr(code) not in _ESCAPES)


class Traced:
    def __init__(self, values: Values, fields: Mapping[str, Value], in_json: Collection[str] = ()) -> None:
        """The fields in `in_json` are text that spells JSON."""
        self._members = {
            name: (values.shown(value), True)
            if values.is_masked(value)
            else traced_text(f"CAST({value.column} AS JSON)", "JSON")
            if name in in_json
            else traced_text(value.column, value.type)
            for name, value in fields.items()
        }
        self.sql = [values.column_for(sql) for sql, _ in self._members.values()]
        """What `objects` needs, from `Query.select`."""

    def objects(self, columns: Sequence[pa.ChunkedArray], count: int) -> pa.ChunkedArray:
        parts, before = [], "{"
        for (name, (_, is_string)), column in zip(self._members.items(), columns, strict=True):
            texts, quote = _escaped(column) if is_string else column, '"' * is_string
            if texts.null_count:
                texts, quote = pc.binary_join_element_wise(quote, texts, quote, "").fill_null("null"), ""
            parts += [f"{before}{_string(name)}:{quote}", texts]
            before = f"{quote},"
        if not parts:
            return pa.chunked_array([pa.repeat("{}", count)])
        whole = pc.binary_join_element_wise(*parts, before[:-1] + "}", "")
        long = pc.greater(pc.binary_length(whole), MAX_CONTENT_BYTES).combine_chunks()
        if not long.true_count:
            return whole
        return pc.replace_with_mask(whole, long, pa.array([_cut(whole[n].as_py()) for n in pc.indices_nonzero(long)]))


def _escaped(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    found: set[int] = set()
    for chunk in filter(len, texts.chunks):
        _, offsets, data = chunk.buffers()
        ends = memoryview(offsets).cast("B")[: 4 * (chunk.offset + len(chunk) + 1)].cast("i")
        found.update(data[ends[chunk.offset] : ends[-1]].to_pybytes().translate(None, _PLAIN) if data else b"")
    for character, escape in _ESCAPES.items():
        if ord(character) in found:
            texts = pc.replace_substring(texts, character, escape)
    return texts


def _string(text: str) -> str:
    return f'"{text.translate(_BY_CODE)}"'


def _cut(text: str) -> str:
    data = text.encode()
    rest = f'"bytes":{len(data)},"sha256":"{hashlib.sha256(data).hexdigest()}"'
    return f'{{"$cut":{{"start":{_string(text[:CUT_LENGTH])},{rest}}}}}'
