"""The tests that every connector passes, a class for each thing that it can do. They need pytest.

    class TestConformance(Conformance): ...

`Conformance` is for a connector that reads and writes records. The test module supplies a fixture `connection`: an open
channel with an empty object `things`, which has

- a text field `code` that is unique and required,
- an integer field `quantity`, for which the system refuses a negative value, and
- an optional field for each kind in `samples`, named `a_text`, `a_decimal` and so on.

The other classes need `connection` too, and say what else.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa
import pytest

from syncline_common.specs.destination import Action, Destination
from syncline_common.specs.source import Source
from syncline_connectors.capabilities import Appender, Consumable, Replaceable
from syncline_connectors.errors import ObjectNotFound
from syncline_connectors.fields import Description, Field, Kind
from syncline_connectors.protocol import (
    LINK,
    Answer,
    Batch,
    Connection,
    Queryable,
    Readable,
    ReadRequest,
    Writable,
    Writer,
)
from syncline_connectors.registry import connector_for
from syncline_connectors.structure import Buildable, Describable, default_key

TEXTS = ["\ufeffa", "", "NULL", "007", "Größe 🧵", " a ", "A", "a", 'x,"y"\r\n\\N\t{z}\'%s $1', "\\."]
_FROM_TEXT: dict[Kind, Callable[[str], object]] = {
    "integer": int,
    "decimal": Decimal,
    "float": float,
    "boolean": {"1": True, "true": True, "0": False, "false": False}.__getitem__,
    "date": date.fromisoformat,
    "timestamp": datetime.fromisoformat,
    "timestamptz": datetime.fromisoformat,
    "json": lambda text: ("json", json.loads(text)),
}
Fill = Callable[[list[dict[str, str]]], object]
Publish = Callable[[str, dict[tuple[date, int], int]], object]
Received = Callable[[], Sequence[str]]


def meaning(value: object, kind: Kind) -> object:
    """The same for a value whether it came in its natural type or as text."""
    return _FROM_TEXT[kind](value) if isinstance(value, str) and kind in _FROM_TEXT else value


def records(batch: Batch) -> list[dict[str, object]]:
    assert batch.rows.column_names == [field.name for field in batch.fields]
    return [{f.name: meaning(row[f.name], f.kind) for f in batch.fields} for row in batch.rows.to_pylist()]


def effects(answers: Sequence[Answer]) -> list[str]:
    return [answer.effect for answer in answers]


def _create(writer: Writer, codes: Sequence[str], **columns: Sequence[object]) -> list[str]:
    answers = writer.create(pa.table({"code": codes, **columns}), codes)
    assert effects(answers) == ["created"] * len(codes), answers
    return [answer.link or "" for answer in answers]


def _fetched(writer: Writer, links: Sequence[str], name: str) -> list[object]:
    by_link = {row[LINK]: row[name] for row in records(writer.fetch(links, [name]))}
    return [by_link[link] for link in links if link in by_link]


class ConnectionConformance:
    types: ClassVar[Sequence[str]] = ()
    """The installed channel types that `connection` stands for."""

    def test_connection_has_what_its_connector_declares(self, connection: Connection) -> None:
        connection.test()
        assert all(isinstance(each, Description) for each in connection.objects())
        for connector in map(connector_for, self.types):
            assert isinstance(connection, Consumable) or "consume" not in connector.source_options
            assert isinstance(connection, Buildable) or "create_table" not in connector.destination_options
            assert isinstance(connection, Queryable) or not connector.runs_sql


class _Reads(ConnectionConformance):
    @pytest.fixture
    def read(self, connection: Readable, tmp_path: Path) -> Callable[[str], list[Batch]]:
        def batches(name: str) -> list[Batch]:
            with connection.read(ReadRequest(Source(channel="subject", object=name), tmp_path)) as reading:
                return list(reading.batches)

        return batches


class SourceConformance(_Reads):
    """For reading. The fixture `fill` takes records with the texts `code` and `a_text`, and makes them the content of
    the object `name`.
    """

    name: ClassVar[str] = "things"

    def test_every_record_arrives_once_and_exactly(self, fill: Fill, read: Callable[[str], list[Batch]]) -> None:
        given = [{"code": f"{number:04}", "a_text": TEXTS[number % len(TEXTS)]} for number in range(250)]
        fill(given)
        rows = [{name: row[name] for name in given[0]} for batch in read(self.name) for row in records(batch)]
        assert sorted(rows, key=str) == sorted(given, key=str)

    def test_empty_object_gives_a_batch(self, fill: Fill, read: Callable[[str], list[Batch]]) -> None:
        fill([])
        assert [(records(batch), list(batch.bad_rows)) for batch in read(self.name)] == [([], [])]

    def test_missing_object_is_named_with_the_nearest(self, fill: Fill, read: Callable[[str], list[Batch]]) -> None:
        fill([])
        with pytest.raises(ObjectNotFound, match=f"{self.name[1:]}.*{self.name}"):
            read(self.name[1:])


class ReportConformance(ConnectionConformance):
    """For ready reports and lists. The fixture `publish` takes a report's name and `{(day, item): figure}`, and makes
    those its rows. An item is a number that stands for a campaign, an app or a post, and is on one day only.
    """

    figures: ClassVar[dict[str, str]] = {}
    """For each report, the field in which a row's figure arrives."""
    days: ClassVar[Sequence[date]] = [date(2026, 5, 30), date(2026, 5, 31), date(2026, 6, 1)]
    """Three in a row."""

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "report" in metafunc.fixturenames:
            metafunc.parametrize("report", self.figures)

    def test_row_keeps_its_key_when_its_figure_is_corrected(
        self, connection: Readable, publish: Publish, report: str, tmp_path: Path
    ) -> None:
        source, (a, b, c) = Source(channel="subject", object=report), self.days
        key = default_key(connection, source)

        def read(first: date, last: date) -> dict[object, tuple[object, ...]]:
            period = {"start_date": str(first), "end_date": str(date.fromordinal(last.toordinal() + 1))}
            with connection.read(ReadRequest(source, tmp_path, params=period)) as reading:
                batches = list(reading.batches)
            assert reading.complete and not [bad for batch in batches for bad in batch.bad_rows]
            assert [field.name for batch in batches for field in batch.fields if not field.description] == []
            rows = [row for batch in batches for row in records(batch)]
            if days := reading.days:
                assert days[1:] == (first, last) and all(str(first) <= str(r[days.field]) <= str(last) for r in rows)
            keys = {row[self.figures[report]]: tuple(row[name] for name in key) for row in rows}
            assert len(set(keys.values())) == len(rows) and not [k for k in keys.values() if None in k or "" in k]
            return keys

        publish(report, {})
        assert key and read(a, b) == {}
        publish(report, {(a, 1): 11, (b, 2): 22, (b, 3): 23})
        before = read(a, b)
        publish(report, {(b, 2): 25, (b, 3): 23, (c, 4): 34})
        after = read(b, c)
        assert (set(before), set(after)) == ({11, 22, 23}, {25, 23, 34})
        assert (after[25], after[23]) == (before[22], before[23])

    def test_missing_report_is_named_with_the_nearest(self, connection: Describable) -> None:
        name = next(iter(self.figures))
        assert connection.describe(name).primary_key
        with pytest.raises(ObjectNotFound, match=name[1:]):
            connection.describe(name[1:])


class AppendConformance(ConnectionConformance):
    """For the action `append`. The fixture `received` is a function that gives the codes which the system has got."""

    name: ClassVar[str] = "things"
    action: ClassVar[Action] = "append"
    codes: ClassVar[list[str]] = [text for text in TEXTS if text]
    refused_code: ClassVar[str] = "refused"
    """One that the system does not take."""

    def rows(self, codes: Sequence[str]) -> pa.Table:
        """Override this for a system that chooses its fields itself."""
        return pa.table({"code": pa.array(codes, pa.string())})

    @pytest.fixture
    def writer(self, connection: Writable) -> Iterator[Writer]:
        with connection.writer(Destination(channel="subject", object=self.name, action=self.action), []) as writer:
            yield writer

    def send(self, writer: Writer, codes: Sequence[str]) -> Sequence[Answer]:
        rows, tokens = self.rows(codes), [str(number) for number in range(len(codes))]
        return writer.append(rows, tokens, tokens) if isinstance(writer, Appender) else writer.create(rows, tokens)

    def test_every_record_arrives_once_and_exactly(self, writer: Writer, received: Received) -> None:
        assert effects([*self.send(writer, []), *self.send(writer, self.codes)]) == ["created"] * len(self.codes)
        assert sorted(received()) == sorted(self.codes)

    def test_refused_record_fails_alone(self, writer: Writer, received: Received) -> None:
        a, b = self.codes[:2]
        answers = self.send(writer, [a, self.refused_code, b])
        assert effects(answers) == ["created", "refused", "created"], answers
        assert answers[1].refusal and answers[1].refusal.message
        assert set(received()) == {a, b}


class WriteOnlyConformance(AppendConformance):
    """For a system that keeps records, but never shows them."""

    action = "upsert"

    def test_update_and_deletion_reach_only_the_linked_records(self, writer: Writer, received: Received) -> None:
        a, b, c, d = self.codes[:4]
        links = [answer.link or "" for answer in self.send(writer, [a, b, c])]
        assert effects([*writer.update(links[:1], self.rows([d])), *writer.delete(links[1:2])]) == [
            "modified",
            "removed",
        ]
        assert sorted(received()) == sorted([c, d])


class ListConformance(ConnectionConformance):
    """For a ready list whose records can be changed. The fixture `existing` makes three records, and gives their values
    of the field `match`.
    """

    name: ClassVar[str]
    match: ClassVar[str]
    field: ClassVar[str]
    values: ClassVar[Sequence[object]]
    """Two that `field` can take, as a writer gets them."""
    refused_value: ClassVar[object]

    @pytest.fixture
    def writer(self, connection: Writable) -> Iterator[Writer]:
        destination = Destination(channel="subject", object=self.name, action="update")
        with connection.writer(destination, [self.match]) as writer:
            yield writer

    def test_find_answers_each_row_with_its_own_counterpart(self, existing: Sequence[str], writer: Writer) -> None:
        a, b, c, again, missing, empty = writer.find(pa.table({self.match: [*existing, existing[0], "nobody", None]}))
        assert (again, missing, empty) == (a, [], [])
        assert _fetched(writer, [*map(str, [*a, *b, *c])], self.match) == list(existing)

    def test_only_changes_are_written_and_a_refused_one_fails_alone(
        self, existing: Sequence[str], writer: Writer
    ) -> None:
        links = [str(found[0]) for found in writer.find(pa.table({self.match: existing}))]
        (x, y), kind = self.values, next(each.kind for each in writer.description.fields if each.name == self.field)
        assert writer.update(links, pa.table({self.field: [x] * 3})) == [Answer("modified", link) for link in links]
        answers = writer.update([*links, "999999"], pa.table({self.field: [self.refused_value, x, y, y]}))
        assert effects(answers) == ["refused", "equal", "modified", "absent"]
        assert _fetched(writer, links, self.field) == [meaning(value, kind) for value in (x, x, y)]


class ReplaceConformance(_Reads):
    """For the action `replace`. The object `name` does not exist yet."""

    name: ClassVar[str] = "things"

    def test_content_changes_whole_and_only_when_it_is_swapped_in(
        self, connection: Replaceable, read: Callable[[str], list[Batch]], tmp_path: Path
    ) -> None:
        def content() -> list[object] | None:
            return [row["code"] for batch in read(self.name) for row in records(batch)] if replacer.exists() else None

        replacer = connection.replacer(Destination(channel="subject", object=self.name, action="replace"))
        before = None
        for codes in ([text for text in TEXTS if text], ["b"]):
            with replacer.draft([Field(name="code")], tmp_path) as abandoned:
                abandoned.add(pa.table({"code": ["x"]}))
            with replacer.draft([Field(name="code")], tmp_path) as draft:
                assert not draft.add(pa.table({"code": codes}))
                assert content() == before
                draft.swap_in()
            assert content() == (before := codes)


class Conformance(_Reads):
    samples: ClassVar[dict[Kind, list[Any]]] = {
        "text": TEXTS,
        "integer": [0, -1, 2**63 - 1, -(2**63)],
        "decimal": ["0.000000012345", "-12345678901.89", "-12345678901.88", "0"],
        "float": [0.1 + 0.2, 0.3, -1e-300, 1.7976931348623157e308],
        "boolean": [True, False],
        "date": [date(1, 1, 1), date(2024, 2, 29), date(9999, 12, 31)],
        "timestamp": [datetime(2026, 3, 8, 2, 30), datetime(1969, 12, 31, 23, 59, 59, 999_999)],
        "timestamptz": [datetime(2026, 6, 1, 10, tzinfo=UTC), datetime(1850, 1, 1, 0, 0, 0, 1, tzinfo=UTC)],
        "json": ['{"w": 1}', '{"w": 2}', "null", '"null"', "[]"],
        "binary": [b"", b"\x00\xff\\", bytes(range(256))],
    }
    """Values as a writer gets them, each different from its neighbour. Override this for a system with fewer kinds."""

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "kind" in metafunc.fixturenames:
            metafunc.parametrize("kind", self.samples)

    @pytest.fixture
    def writer(self, connection: Writable) -> Iterator[Writer]:
        with connection.writer(Destination(channel="subject", object="things"), ["code"]) as writer:
            yield writer

    def test_description_tells_kinds_and_unique_fields(self, connection: Connection, writer: Writer) -> None:
        connection.test()
        fields = {field.name: field for field in writer.description.fields}
        assert [fields[f"a_{kind}"].kind for kind in self.samples] == list(self.samples)
        assert (fields["code"].required, fields["quantity"].required) == (True, False)
        assert ["code"] in writer.description.unique
        assert writer.description in connection.objects()

    def test_empty_object_still_tells_its_fields(self, read: Callable[[str], list[Batch]]) -> None:
        (batch,) = read("things")
        assert records(batch) == []
        assert {"code", "quantity"} <= {field.name for field in batch.fields}

    def test_missing_object_is_named_with_the_nearest(self, read: Callable[[str], list[Batch]]) -> None:
        with pytest.raises(ObjectNotFound, match=r"thngs.*things"):
            read("thngs")

    def test_values_and_null_arrive_exactly_and_only_changes_are_written(
        self, writer: Writer, read: Callable[[str], list[Batch]], kind: Kind
    ) -> None:
        name, values = f"a_{kind}", [*self.samples[kind], None]
        codes = [str(number) for number in range(len(values))]
        links = _create(writer, codes, **{name: values})
        stored = {row["code"]: row[name] for batch in read("things") for row in records(batch)}
        assert stored == {code: meaning(value, kind) for code, value in zip(codes, values, strict=True)}

        assert writer.update(links, pa.table({name: values})) == [Answer("equal", link) for link in links]
        rotated = [*values[1:], values[0]]
        assert writer.update(links, pa.table({name: rotated})) == [Answer("modified", link) for link in links]
        assert _fetched(writer, links, name) == [meaning(value, kind) for value in rotated]

    def test_find_answers_each_row_with_all_its_counterparts(self, writer: Writer) -> None:
        a, b, c = _create(writer, ["a", "b", "c"], quantity=[1, 1, 2])
        assert writer.find(pa.table({"code": ["c", "x", "a", "c", None]})) == [[c], [], [a], [c], []]
        assert [set(links) for links in writer.find(pa.table({"quantity": [1, 2]}))] == [{a, b}, {c}]
        assert writer.find(pa.table({"code": ["a", "a"], "quantity": [2, 1]})) == [[], [a]]

    def test_refused_creation_fails_alone(self, writer: Writer) -> None:
        answers = writer.create(pa.table({"code": ["a", "b", "a", None, "c"], "quantity": [1, -1, 3, 4, 5]}), "vwxyz")
        assert effects(answers) == ["created", "refused", "refused", "refused", "created"]
        assert [a.refusal.field for a in answers if a.refusal and a.refusal.message] == ["quantity", "code", "code"]
        assert _fetched(writer, [answer.link for answer in answers if answer.link], "quantity") == [1, 5]

    def test_refused_update_fails_alone_and_other_fields_stay(self, writer: Writer) -> None:
        links = _create(writer, ["a", "b", "c", "d"], quantity=[1, 2, 3, 4], a_text=["kept"] * 4)
        writer.delete(links[3:])
        answers = writer.update(links, pa.table({"quantity": [9, -1, 3, 9]}))
        assert effects(answers) == ["modified", "refused", "equal", "absent"]
        assert _fetched(writer, links, "quantity") == [9, 2, 3]
        assert _fetched(writer, links, "a_text") == ["kept"] * 3

    def test_repeated_calls_change_nothing_more(self, writer: Writer) -> None:
        a, b = _create(writer, ["a", "b"])
        writer.create(pa.table({"code": ["a"]}), ["a"])
        assert writer.find(pa.table({"code": ["a"]})) == [[a]]
        assert effects([*writer.delete([a]), *writer.delete([a])]) == ["removed", "absent"]
        assert _fetched(writer, [a, b], "code") == ["b"]

    def test_calls_without_rows_have_no_answers(self, writer: Writer) -> None:
        nothing = pa.table({"code": pa.array([], pa.string())})
        assert not [*writer.find(nothing), *writer.create(nothing, []), *writer.update([], nothing), *writer.delete([])]
        assert records(writer.fetch([], ["code"])) == []
