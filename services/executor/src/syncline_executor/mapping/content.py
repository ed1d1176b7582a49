"""What only changed rows need: exact conversion, checks, and the contents that a trace keeps."""

import threading
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from syncline_common.specs import expressions
from syncline_common.specs.lookup_names import WHOLE
from syncline_connectors.fields import BSON
from syncline_executor.engine import Engine
from syncline_executor.ledger.witnesses import witness_sql
from syncline_executor.mapping.comparisons import Comparisons, check_faults, comparing
from syncline_executor.mapping.faults import Fault, any_of, described
from syncline_executor.mapping.mapper import Mapper, fingerprint
from syncline_executor.mapping.query import WIDE
from syncline_executor.mapping.references import unlinked
from syncline_executor.mapping.traced import Traced
from syncline_executor.mapping.value import Value
from syncline_executor.names import find_name, find_spelled
from syncline_executor.values.masking import Masking
from syncline_executor.values.spelling import spelled
from syncline_executor.values.sql import case, identifier
from syncline_executor.values.times import within_calendar


class _Selection(NamedTuple):
    columns: dict[str, str]
    written: Traced
    unsure: dict[str, str]
    faults: list[Fault]
    tests: list[str]
    """Each gives a place in `faults`, or NULL. The first is for a removal, and the others for a record."""


class Content:
    """A field is converted hastily until a value needs more. Only then is the whole source asked for its notation."""

    def __init__(self, mapper: Mapper, masking: Masking, *, traced: bool = True) -> None:
        """Unless it is `traced`, a record's `read` and `written` stay NULL."""
        self._traced = traced
        self._mapper, self._masking, self._query, values = mapper, masking, mapper.values.query, mapper.values
        # An object that is replaced needs the types that suit all its records, from the start.
        hasty = mapper.spec.destination.action != "replace"
        self.written = {name: self._converted(name, hasty=hasty) for name in mapper.mapped}
        self.refers_to_itself = any(map(self._is_own, values.references.values()))
        later = comparing(mapper)
        self.comparisons = Comparisons(mapper, later, self._checked) if later else None
        """The checks that wait for the record's counterpart."""
        now = [check for check in mapper.spec.checks if check not in later]
        self._checking = [fault for check in now for fault in check_faults(values, check, self._checked)]
        self._checking += self.comparisons.own_faults if self.comparisons else []
        self._read, self._lock = Traced(values, values.as_read), threading.Lock()
        self._selection = self._selected()

    def map(self, rows: pa.Table, engine: Engine | None = None) -> pa.Table:
        """For the spool's `rows` with `__planned`, in order: `read`, `written`, `fault` and those of `_selected`.

        Another thread gives a cursor of its own as the `engine`. A value beyond its field's kind, such as the date
        `infinity`, makes its column text from then on.
        """
        with self._query.using(engine):
            while True:
                columns, written, unsure, faults, tests = self._selection
                contents = [*self._read.sql, *written.sql] if self._traced else []
                asked = [*columns.values(), *contents, *unsure.values(), *tests]
                found = dict(zip(asked, self._query.select(rows, asked), strict=True))
                if not (doubted := [name for name, sql in unsure.items() if pc.any(found[sql]).as_py()]):
                    break
                self._take_care(doubted)
            mapped = {name: found[sql] for name, sql in columns.items()}
            of_removal, *of_record = (found[sql].cast(pa.int32()) for sql in tests)
            places = pc.if_else(pc.equal(mapped["verdict"], "remove"), of_removal, pc.coalesce(*of_record))
            places = pc.if_else(pc.equal(mapped["verdict"], "excluded"), None, places)
            mapped["fault"] = self._described(rows, places, faults)
        for name, traced in ("read", self._read), ("written", written):
            mapped[name] = (
                traced.objects([found[sql] for sql in traced.sql], rows.num_rows)
                if self._traced
                else pa.nulls(rows.num_rows, pa.string())
            )
        return pa.table(mapped)

    def witnesses(self) -> str:
        """A query for the `key`, `fingerprint` and `witness` of every staged row that can be sent."""
        self._take_care(self._mapper.match)
        sound = f"__verdict = 'send' AND NOT ({any_of(f for n in self._mapper.match for f in self.written[n].faults)})"
        listed = f"__key AS key, __fingerprint AS fingerprint, {self._selection.columns['match']} AS witness"
        return f"SELECT {listed} FROM {self._query.giving(listed, sound)} WHERE {sound}"

    def share_types(self) -> None:
        """For an object whose columns have one type each. A decimal that does not fit with the others fails alone."""
        in_one_type = self._mapper.values.in_one_type
        shared = {
            name: self._in_calendar(name, in_one_type(name, value.typed or value))
            for name, value in self.written.items()
        }
        self._selection = self._selected([fault for value in shared.values() for fault in value.faults])
        self._selection.columns.update({f"w{n}": self._carried(*pair) for n, pair in enumerate(shared.items())})
        self.written = shared

    def spell_out(self) -> None:
        """For an object that holds only text."""
        for number, value in enumerate(self.written.values()):
            text = f"to_base64({value.column})" if value.type.id == "blob" else spelled(value.column, value.type)
            self._selection.columns[f"w{number}"] = text

    def _selected(self, unfit: Sequence[Fault] = ()) -> _Selection:
        mapper, values, written = self._mapper, self._mapper.values, self.written
        converting = [fault for value in written.values() for fault in value.faults]
        matching = [fault for name in mapper.match for fault in written[name].faults]
        faults = list(dict.fromkeys([*mapper.faults, *converting, *self._checking, *unfit]))
        places = {fault: (fault.condition, str(place)) for place, fault in enumerate(faults)}
        tests = [case(*map(places.__getitem__, matching)), *_in_blocks(list(places.values()))]
        columns = {
            "__row": "__row",
            "key": "__key",
            "verdict": "__verdict",
            # The plan has computed it already, but a link that has arrived since then changes it.
            "fingerprint": "__fingerprint" if self.refers_to_itself else "__planned",
            "origin": "__origin",
            "line": "__line",
            "match": self._witness(),
            "matchable": f"coalesce({self._matchable()}, false)",
            "groups": _list(fingerprint({n: mapper.mapped[n] for n in names}) for names in mapper.groups.values()),
            "hidden": _list(
                spelled(value.column, value.type)
                for value in [*values.as_read.values(), *written.values()]
                if self._masking.covers(value.inputs)
            ),
            "parents": _list(
                f"if({unlinked(call)}, {call.column}_wanted, NULL)"
                for call in values.references.values()
                if self._is_own(call)
            ),
        }
        columns |= {f"w{number}": self._carried(*pair) for number, pair in enumerate(written.items())}
        columns |= self.comparisons.columns if self.comparisons else {}
        in_json = {name for name, field in mapper.fields.items() if field.kind == "json"}
        unsure = {name: value.unsure for name, value in written.items() if value.unsure}
        return _Selection(columns, Traced(values, written, in_json), unsure, faults, tests)

    def _take_care(self, names: Sequence[str]) -> None:
        with self._lock:
            self.written |= {name: self._converted(name, hasty=False) for name in names if self.written[name].unsure}
            self._selection = self._selected()

    def _described(self, rows: pa.Table, places: pa.ChunkedArray, faults: Sequence[Fault]) -> pa.Array:
        """Messages take long to plan, so a second query makes just those that occur."""
        if places.null_count == len(places):
            return pa.nulls(len(places), pa.list_(pa.string()))
        failed = rows.append_column("__fault", places).filter(places.is_valid())
        found = sorted(pc.unique(failed["__fault"]).to_pylist())
        blocks = _in_blocks([(f"__fault = {place}", described(faults[place])) for place in found])
        texts = pc.coalesce(*self._query.select(failed, blocks))
        return texts.take(pc.index_in(rows["__row"], failed["__row"].combine_chunks()))

    def _converted(self, name: str, *, hasty: bool) -> Value:
        mapper, field = self._mapper, self._mapper.fields[name]
        written = mapper.values.written(field, mapper.mapped[name], hasty=hasty)
        as_text = mapper.spec.destination.action == "replace"
        return self._in_calendar(name, written) if field.kind == "any" and not as_text else written

    def _in_calendar(self, name: str, value: Value) -> Value:
        return self._mapper.values.converted(name, value, within_calendar(value.column, value.type))

    def _carried(self, name: str, value: Value) -> str:
        column, bson = value.column, self._mapper.mapped[name].bson
        return f"struct_pack(value := {column}, {identifier(BSON)} := {bson})" if bson else column

    def _is_own(self, call: expressions.Reference) -> bool:
        return (call.function, call.record) == ("ref", self._mapper.spec.record_type)

    def _checked(self, name: str, place: str) -> Value:
        """A name in a check: a mapped field, as what it is in the destination; or else a source field."""
        values, mapped = self._mapper.values, find_spelled(name.removesuffix(f".{WHOLE}"), self._mapper.mapped)
        if mapped is None and find_spelled(name, values.fields) is None and not values.joined.has(name):
            mapped = find_name(name, self._mapper.mapped)
        if mapped is None:
            return values.own_field(name, place)
        value, kind = self._mapper.mapped[mapped], self._mapper.fields[mapped].kind
        value = value.typed or value
        return values.as_decimal(mapped, value) if kind == "decimal" else values.as_kind(mapped, value, kind)

    def _witness(self) -> str:
        """It is made into a table again without the marks that tell a writer what text stands for."""
        columns = {}
        for name in self._mapper.match:
            value = self.written[name]
            if self._mapper.fields[name].kind == "any":
                value = self._mapper.values.in_one_type(name, value)
            columns[name] = self._carried(name, value)
        types = self._query.types(*columns.values())
        return witness_sql(dict(zip(columns, zip(columns.values(), types, strict=True), strict=True)))

    def _matchable(self) -> str:
        return " AND ".join(f"CAST({self.written[n].column} AS VARCHAR) <> ''" for n in self._mapper.match) or "true"


def _in_blocks(branches: Sequence[tuple[str, str]]) -> list[str]:
    """One CASE in several parts, of which none needs all columns of a wide source."""
    return [case(*branches[start : start + WIDE // 2]) for start in range(0, max(1, len(branches)), WIDE // 2)]


def _list(items: Iterable[str]) -> str:
    listed = ", ".join(items)
    return f"[{listed}]" if listed else "CAST(NULL AS VARCHAR)"
