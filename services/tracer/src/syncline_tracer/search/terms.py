"""What a trace is found by. A *term* is a key, a link or a field's value, spelled as a search spells its text."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import cast

import pyarrow as pa
import pyarrow.compute as pc

from syncline_common.names import folded
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.store import Stored
from syncline_common.stores.trace_terms import Searched
from syncline_tracer.fold import Entry, Folded, last_read, searched_since

KEY, VALUE = "k", "v"
"""What a term begins with. Keys are apart, so that a search for their start passes over no values."""
RECORDS = pa.schema([("trace", pa.binary()), *((name, pa.string()) for name in ("key", "link", "read", "written"))])
ENTRIES = pa.schema([("term", pa.string()), ("trace", pa.binary())])
_CUT = '{"$cut"'
_STRING = r'"(?:[^"\\]|\\.)*"'


def searched_by(spec: Transfer) -> Searched:
    is_sync = spec.destination.action == "sync"
    read, written = (
        set(spec.searchable if is_sync else spec.searchable_in_source),
        {*spec.searchable, *spec.match_fields},
    )
    rules = {folded(name): rule for name, rule in (spec.mapping or {}).items()}
    inputs = (
        spec.scope.columns(rule) if isinstance(rule := rules.get(folded(name)), str) else () if rule else (name,)
        for name in written
    )
    unwritten = {columns[0] for columns in inputs if len(columns) == 1} - read
    return Searched(read=sorted(read), written=sorted(written), unwritten=sorted(unwritten))


def _caseless(texts: pa.Array) -> pa.Array:
    """Some letters have two small forms, as Greek's sigma has. An accent may be a part of its letter, or follow it."""
    lowered = pc.ascii_lower(texts)
    if (others := pc.invert(pc.string_is_ascii(texts)).fill_null(False)).true_count:
        alike = pc.utf8_lower(pc.utf8_upper(pc.utf8_normalize(texts.filter(others), "NFKD")))
        alike = pc.replace_substring(pc.replace_substring(alike, "ß", "ss"), "i\N{COMBINING DOT ABOVE}", "i")
        return pc.replace_with_mask(lowered, others, alike)
    return lowered


def spelled(kind: str, texts: pa.Array) -> pa.Array:
    """Case, and spaces at the ends, do not count. A list, as a key of several fields is, becomes `10248,11`."""
    texts = pc.utf8_trim_whitespace(_caseless(texts))
    if pc.any(controls := pc.match_substring_regex(texts, r"[\x00-\x1f]")).as_py():
        texts = pc.if_else(controls, pc.replace_substring_regex(texts, r"[\x00-\x1f]", " "), texts)
    if pc.any(lists := pc.starts_with(texts, "[")).as_py():
        bare = pc.replace_substring(pc.utf8_trim(pc.replace_substring(texts, '"', ""), "[] "), ", ", ",")
        texts = pc.if_else(pc.and_(lists, pc.not_equal(bare, "")), bare, texts)
    return pc.binary_join_element_wise(kind, texts, "")


def term(kind: str, text: str) -> str:
    return cast(str, spelled(kind, pa.array([text], pa.string()))[0].as_py())


def records_of(traces: Iterable[Stored]) -> pa.Table:
    """RECORDS for stored traces. A tombstone has none."""
    rows = []
    for stored in traces:
        if latest := stored.get("latest"):
            own = {"trace": stored["_id"], "key": stored["key"], "link": latest["link"]}
            contents = _present_contents(cast(Folded, stored).get("history", []))
            since = searched_since(cast(Folded, stored))
            rows += [own | {"read": _without(each["read"], since), "written": each["written"]} for each in contents]
            rows += [own | {"read": since}] if since or not contents else []
    return pa.Table.from_pylist(rows, RECORDS)


def _without(read: str | None, since: str | None) -> str | None:
    """Without the fields that have been read again since."""
    if read is None or since is None or read.startswith(_CUT):
        return read
    fields, replaced = json.loads(read, parse_int=str, parse_float=str), json.loads(since)
    return json.dumps({name: value for name, value in fields.items() if name not in replaced}, ensure_ascii=False)


def _present_contents(history: Sequence[Entry]) -> Sequence[Entry]:
    """The newest. If that did not get through, the destination still has an older one, which counts too."""
    held = next((entry for entry in history if entry["written"] is not None and "error" not in entry), None)
    present = history[:1] if held is None or held is history[0] else [history[0], held]
    if history and history[0]["read"] is None and (read := last_read(history)):
        return [*present, {**read, "written": None}]
    return present


def entries(records: pa.Table, fields: Searched, *, exact: bool = False) -> pa.Table:
    """ENTRIES for RECORDS, perhaps with repeats. Unless `exact`, a nested field may pass for a searched one."""
    if not records.num_rows:
        return ENTRIES.empty_table()
    columns = {name: records[name].combine_chunks() for name in RECORDS.names}
    traces, keys = columns["trace"], columns["key"]
    parts, whole = [pa.table([spelled(KEY, keys), traces], ENTRIES)], [keys]

    def add(values: pa.Array) -> None:
        """Most often a match field is the key, and a field is written as it was read."""
        new = values.is_valid()
        for known in whole:
            new = pc.and_(new, pc.not_equal(values, known).fill_null(True))
        whole.append(values)
        parts.append(pa.table([spelled(VALUE, values.filter(new)), traces.filter(new)], ENTRIES))

    add(columns["link"])
    sides = [(columns["written"], fields.written), (columns["read"], fields.read)]
    if columns["written"].null_count:
        sides.append((pc.if_else(columns["written"].is_null(), columns["read"], None), fields.unwritten))
    for contents, names in sides:
        unusual = contents.is_valid() if exact else pc.starts_with(contents, _CUT)
        for name in () if exact else names:
            values, others = _plain_values(contents, name)
            unusual = pc.or_(unusual, others)
            add(values)
        if names and unusual.true_count:
            careful = zip(traces.filter(unusual).to_pylist(), contents.filter(unusual).to_pylist(), strict=True)
            found = [(value, trace) for trace, content in careful for value in _values(content, names)]
            texts = spelled(VALUE, pa.array([value for value, _ in found], pa.string()))
            parts.append(pa.table([texts, pa.array([trace for _, trace in found], pa.binary())], ENTRIES))
    joined = pa.concat_tables(parts)
    return joined.filter(pc.greater(pc.binary_length(joined["term"]), 1))


@lru_cache(maxsize=1024)
def _name_pattern(name: str) -> str:
    """As everywhere, neither case nor the marks between words tell two names apart."""
    marks = r"[ _\-]*"
    core = name.strip().strip("_-")
    before, after = name.strip().split(core, 1) if core else (name, "")
    letters = [_literal(letter) for letter in core if letter not in " _-"]
    return f"(?i: *{_literal(before)}{marks.join(letters)}{_literal(after)} *)"


def _literal(text: str) -> str:
    """For Python's expressions and for Arrow's, within JSON."""
    escaped = json.dumps(text, ensure_ascii=False)[1:-1]
    return "".join(f"\\x{ord(each):02x}" if each.isascii() and not each.isalnum() else each for each in escaped)


def _plain_values(contents: pa.Array, name: str) -> tuple[pa.Array, pa.Array]:
    """A field's value where it is a number or a text without escapes, and which contents need to be parsed instead."""
    member = f'[{{,] ?"{_name_pattern(name)}": ?'
    pieces = pc.split_pattern_regex(contents, member, max_splits=2)
    counts = pc.list_value_length(pieces)
    once = pc.equal(counts, 2)
    rests = pieces.values.take(pc.if_else(once, pc.add(pieces.offsets[:-1], 1), None))
    found = pc.struct_field(pc.extract_regex(rests, r'^(?P<value>"[^"\\]*"|[^"\[{,}]+)'), "value")
    values = pc.if_else(pc.equal(found, "null"), None, pc.ascii_trim(found, '"'))
    return values, pc.and_(pc.greater(counts, 1), found.is_null())


def _values(content: str, names: Sequence[str]) -> Iterator[str]:
    """Each item of a list is one too. Of a content that was cut, only the start is known."""
    wanted = "|".join(map(_name_pattern, names))
    try:
        fields = json.loads(content, parse_int=str, parse_float=str, parse_constant=str)
    except RecursionError:
        return
    if content.startswith(_CUT) and isinstance(cut := fields["$cut"], dict):
        members = re.findall(rf'[{{,] ?("(?:{wanted})": ?(?:{_STRING}|[^"\[{{,}}]+(?=[,}}])))', cut.get("start", ""))
        yield from _values(f"{{{','.join(members)}}}", names)
    for name, value in fields.items():
        if re.fullmatch(wanted, json.dumps(name, ensure_ascii=False)[1:-1]):
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, str | bool):
                    yield str(item).encode(errors="replace").decode()
