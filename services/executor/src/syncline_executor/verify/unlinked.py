"""Verifies a replaced file, a table without a key, or what was appended. Their rows are known only by content."""

import base64
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from syncline_common.stores.run_items import Difference
from syncline_connectors.fields import SEVERAL, Field
from syncline_connectors.json_records import spell
from syncline_executor.ledger.entry import Entry
from syncline_executor.mapping.content import Content
from syncline_executor.names import find_name
from syncline_executor.values.comparison import EMPTY, Cell, column_cells
from syncline_executor.verify.comparison import Comparison
from syncline_executor.verify.findings import Finding
from syncline_executor.verify.pairing import AT_ONCE
from syncline_executor.verify.reading import Holding
from syncline_executor.verify.values import field_difference, normal_form
from syncline_executor.write.replace.rendering import fields_of


class _Row(NamedTuple):
    form: tuple[str | None, ...]
    cells: tuple[Cell, ...]
    origin: str


def _as_elements(items: list[object] | str | None) -> Cell:
    """XML has an element for each item of a list, but for NULL. One element alone is read as text."""
    if isinstance(items, str):
        items = json.loads(items[1:]) if items.startswith(SEVERAL) else [items]
    texts = [spell(item) for item in items or () if item not in (None, "")]
    return Cell(texts, texts) if texts else EMPTY


class Unlinked(Comparison):
    def compare(self, held: Holding, *, owns_all: bool) -> None:
        """`owns_all`: a row that is no record's does not belong there."""
        self._is_file = self.spec.destination.action == "replace"
        name, format = self.spec.destination.object, self.spec.destination.format
        self._is_xml = self._is_file and (format == "xml" if format else ".xml" in name.lower())
        names = self.without_stamps(self.mapper.mapped)
        pairing = self.pairing(names, as_text=self._is_file)
        pairing.list_own(digested=bool(held.spool.size))
        if held.spool.size:
            pairing.list_held(held.spool, self.spec.destination.object)
            pairing.pair_by_content()
        records = self.sift(pairing)
        own = [it for it in fields_of(Content(self.mapper, self.strategy.masking, traced=False)) if it.name in names]
        self._fields = [it if self.mapper.fields[it.name].kind == "any" else self.mapper.fields[it.name] for it in own]
        lacking: dict[tuple[str | None, ...], list[tuple[Entry, _Row]]] = defaultdict(list)
        for some in self.suspects(records):
            values = some.values.select([field.name for field in self._fields])
            for entry, row in zip(some.entries, self._rows(values, [""] * len(some.entries)), strict=True):
                lacking[row.form].append((entry, row))
        others = held.spool.size - self.number("same_rows") + held.unreadable
        strays = []
        for row in self._left_over(held) if lacking or owns_all else ():
            if lacking.get(row.form):
                lacking[row.form].pop()
                self.findings.count(matching=1)
                others -= 1
            elif owns_all:
                strays.append(row)
        unexplained = self._report_lacking([pair for pairs in lacking.values() for pair in pairs], strays)
        # The rows of records that are due, or that stay although they have left the source, cannot be told from others.
        earlier = self.number("rest WHERE status = 'synced' OR link IS NOT NULL") - self.number("suspects")
        others = max(0, others - (len(strays) - len(unexplained)) - earlier)
        if not owns_all:
            self.findings.count(unowned=others)
            return
        named = [] if earlier else unexplained[:others]
        self.findings.add([Finding(Difference(key=row.origin, kind="extra"), None) for row in named])
        self.findings.count(extra=others - len(named), unowned=0)
        if others > len(named):
            self.report.warn("Some extra rows are not listed: they cannot be read, or told from records that are due.")

    def _report_lacking(self, lacking: Sequence[tuple[Entry, _Row]], strays: Sequence[_Row]) -> list[_Row]:
        """A row of a file that has a record's key is that record. Gives the rows that are no record's."""
        names = [field.name for field in self._fields]
        as_upsert = {"destination": self.spec.destination.model_copy(update={"action": "upsert"})}
        match = self.spec.model_copy(update=as_upsert).match_fields
        places = [names.index(own) for name in match if (own := find_name(name, names))]
        by_key = {tuple(row.form[place] for place in places): row for row in strays} if places else {}
        found, claimed = [], set()
        for entry, row in sorted(lacking, key=lambda pair: pair[0].key):
            if (other := by_key.pop(tuple(row.form[place] for place in places), None)) is None:
                found.append(
                    Finding(Difference(key=entry.key, kind="missing"), "relink" if self._is_file else "append")
                )
                continue
            claimed.add(id(other))
            fields = [
                field_difference(name, row.cells[place], other.cells[place], self.strategy.masking, self._is_masked)
                for place, name in enumerate(names)
                if row.form[place] != other.form[place]
            ]
            found.append(Finding(Difference(key=entry.key, link=entry.link, kind="different", fields=fields)))
        self.findings.add(found)
        return [row for row in strays if id(row) not in claimed]

    def _left_over(self, held: Holding) -> Iterator[_Row]:
        if not held.spool.size:
            return
        spool, names = held.spool, [field.name for field in self._fields]
        known = [field.name for field in spool.fields]
        columns = [f"__f{known.index(find_name(name, known, names) or name)}" for name in names]
        left = 'SELECT "row" FROM held_rows ANTI JOIN same_rows ON held_row = held_rows."row" ORDER BY 1'
        for batch in self.ledger.snapshot(left.replace('SELECT "row"', 'SELECT held_rows."row"'), AT_ONCE):
            self.ledger.context.checkpoint()
            rows = spool.take(batch["row"])
            places = zip(*(rows[name].to_pylist() for name in ("__origin", "__line", "__row")), strict=True)
            origins = [spool.origin_of(origin, row + 1 if line is None else line) for origin, line, row in places]
            read = (self._as_written(rows[column], field) for column, field in zip(columns, self._fields, strict=True))
            yield from self._rows(pa.table(list(read), names=names), origins)

    def _as_written(self, column: pa.ChunkedArray, field: Field) -> pa.ChunkedArray | pa.Array:
        """Undoes what a format of text makes of a value."""
        if not (self._is_file and pa.types.is_string(column.type)):
            return column
        if field.kind in ("decimal", "float") and self.spec.destination.decimal == ",":
            return pc.replace_substring(column, ",", ".")
        return column

    def _rows(self, values: pa.Table, origins: Sequence[str]) -> list[_Row]:
        columns = [self._cells(values.select([place]), field) for place, field in enumerate(self._fields)]
        kinds = [field.kind for field in self._fields]
        return [
            _Row(tuple(normal_form(*it, in_file=self._is_file) for it in zip(cells, kinds, strict=True)), cells, origin)
            for cells, origin in zip(zip(*columns, strict=True), origins, strict=True)
        ]

    def _cells(self, column: pa.Table, field: Field) -> list[Cell]:
        if pa.types.is_null(column.field(0).type):
            return [EMPTY] * len(column)
        if self._is_file and field.kind == "binary":
            texts = (base64.b64encode(it).decode() if isinstance(it, bytes) else it for it in column[0].to_pylist())
            return [Cell(text, text) for text in texts]
        if self._is_xml and field.kind == "list":
            is_read = pa.types.is_string(column.field(0).type)
            lists = column[0].to_pylist() if is_read else (it.shown for it in column_cells(self.engine, column, field))
            return list(map(_as_elements, lists))
        return column_cells(self.engine, column, field)

    def _is_masked(self, name: str) -> bool:
        return self.strategy.masking.covers([name, *self.mapper.mapped[name].inputs])
