"""Compares what a test expects of a record with what came of it."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from syncline.testing.literals import NUMBER, Unquoted, typed
from syncline_common.codes import RecordCode
from syncline_common.specs.transfer import Transfer
from syncline_connectors import json_records
from syncline_scheduler.catalog.wording import suggestion

_WORDS = ("skipped", "removed")


class Result(NamedTuple):
    kind: Literal["written", "skipped", "removed", "failed"]
    fields: dict[str, Any] = {}
    code: str | None = None
    reason: str | None = None

    def __str__(self) -> str:
        told = json_records.dump(self.fields) if self.kind == "written" else self.kind
        return f"{told}{f': {self.code}' if self.code else ''}{f'  ({self.reason})' if self.reason else ''}"


class Difference(NamedTuple):
    field: str | None
    """None if the record's fate differs."""
    expected: str | None
    actual: str | None


def expectation_fault(written: object, task: Transfer) -> str | None:
    if isinstance(written, dict) and list(written) == ["failed"] and "failed" not in (task.mapping or ()):
        codes, code = [each.value for each in RecordCode], str(written["failed"])
        return None if code in codes else f'"{code}" is no code of a failed record. {suggestion(code, codes, "codes")}'
    if written in _WORDS or (isinstance(written, dict) and written):
        return None
    return "write the fields as {name: value}, or skipped, or removed, or {failed: CODE}."


def expectation(written: Any) -> Result:
    if isinstance(written, str):
        return Result("skipped" if written == "skipped" else "removed")
    if list(written) == ["failed"] and written["failed"] in list(RecordCode):
        return Result("failed", code=written["failed"])
    return Result("written", written)


def differences(expected: Result | None, actual: Result | None, ignored: Collection[str] = ()) -> list[Difference]:
    if not (expected and actual) or (expected.kind, expected.code) != (actual.kind, actual.code):
        shown = expected and expected._replace(fields=typed(expected.fields))
        return [Difference(None, str(shown) if shown else None, str(actual) if actual else None)]
    want, got = expected.fields, actual.fields
    return [
        Difference(name, _shown(want, name), _shown(got, name))
        for name in dict.fromkeys([*want, *got])
        if name not in ignored and not (name in want and name in got and agrees(want[name], got[name]))
    ]


def agrees(expected: Any, actual: Any) -> bool:
    """The destination's types are unknown, so values agree by their spelling; unquoted numbers and times by value."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return expected.keys() == actual.keys() and all(agrees(expected[name], actual[name]) for name in expected)
    if isinstance(expected, list) and isinstance(actual, list):
        return len(expected) == len(actual) and all(map(agrees, expected, actual))
    if expected is None or actual is None or isinstance(expected, dict | list):
        return expected is actual
    spelled = json_records.spell(actual)
    meant = expected.meant() if isinstance(expected, Unquoted) else expected
    if isinstance(meant, int | Decimal) and not isinstance(meant, bool) and NUMBER.fullmatch(spelled):
        return Decimal(spelled) == meant
    if isinstance(meant, datetime) and len(spelled) > len("2026-01-02"):
        with suppress(ValueError):
            return datetime.fromisoformat(spelled) == meant
    return spelled in (expected, json_records.spell(meant))


def paired(
    expected: Sequence[Result], actual: Sequence[Result], ignored: Collection[str]
) -> list[tuple[Result | None, Result | None]]:
    """For a transform, whose results come in no order. The pairs follow `expected`, and any other results come last."""
    left, partners = list(actual), dict[int, Result]()
    for exactly in (True, False):
        for number, wanted in enumerate(expected):
            if number not in partners and left:
                closest = min(left, key=lambda result: _distance(differences(wanted, result, ignored)))
                if not (exactly and differences(wanted, closest, ignored)):
                    partners[number] = left.pop(left.index(closest))
    return [*((wanted, partners.get(number)) for number, wanted in enumerate(expected)), *((None, one) for one in left)]


def _distance(found: list[Difference]) -> tuple[bool, int]:
    return any(each.field is None for each in found), len(found)


def _shown(fields: dict[str, Any], name: str) -> str | None:
    return json_records.dump(typed(fields[name])) if name in fields else None
