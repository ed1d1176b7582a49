"""Runs one test through the executor's own pipeline, in memory."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from syncline.testing.cases import Case
from syncline.testing.comparing import Difference, Result, differences, expectation, paired
from syncline.testing.literals import as_text, typed
from syncline.testing.stand_in import StandIn
from syncline_common.codes import RecordCode
from syncline_common.specs.lookups import MATCHING, NOTATION, Lookup
from syncline_common.specs.policies import ChangeGuard
from syncline_common.specs.source import Source
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.run_models import Error, Given
from syncline_connectors import json_records
from syncline_connectors.kit.formats import by_suffix
from syncline_executor.ledger.transitions import TRANSITIONS
from syncline_executor.run.in_memory import Collected, Linked, run_in_memory, stand_in

_ALL_TEXT = ("csv", "tsv", "xml")


@dataclass
class Mismatch:
    record: int
    """From 1."""
    line: int
    differences: list[Difference]


@dataclass
class Verdict:
    file: str
    task: str
    records: int
    error: Error | None = None
    mismatches: list[Mismatch] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not (self.error or self.mismatches)


class _RunFailed(Exception):
    def __init__(self, error: Error) -> None:
        self.error = error


@dataclass(frozen=True)
class _Outcome:
    number: int | None
    key: str | None
    result: Result


def run_case(case: Case) -> Verdict:
    spec, verdict = case.spec, Verdict(case.file.name, case.task.id, len(case.spec.given))
    read = as_text if _gives_only_text(case, case.task.source) else typed
    given, expected = dict(enumerate(read(spec.given), 1)), list(map(expectation, spec.expect))
    try:
        outcomes = _run(case, given)
        pairs = (
            paired(expected, [each.result for each in outcomes], spec.ignore)
            if case.task.transform
            else list(zip(expected, _by_record(case, given, outcomes), strict=True))
        )
    except _RunFailed as failure:
        verdict.error = failure.error
        return verdict
    for index, (wanted, actual) in enumerate(pairs):
        if found := differences(wanted, actual, spec.ignore):
            verdict.mismatches.append(Mismatch(index + 1, case.file.line_of(["expect", index]), found))
    return verdict


def _gives_only_text(case: Case, source: Source) -> bool:
    """`qty * 2` must fail here if it would fail on the real file."""
    name = (source.member or source.object or "").removesuffix(".gz")
    return case.types.get(source.channel) == "files" and (source.format or by_suffix(name)) in _ALL_TEXT


def _by_record(case: Case, given: dict[int, dict[str, Any]], outcomes: list[_Outcome]) -> list[Result]:
    """A key has one outcome, so a record that repeats a key is run again, to learn which."""
    results = {each.number: each.result for each in outcomes}
    failed = {each.key: each.result for each in outcomes if each.result.code == RecordCode.DUPLICATE_KEY}
    blank = dict.fromkeys(name for record in given.values() for name in record)
    for number in given.keys() - results.keys():
        keys = [each.key for each in _run(case, {number: blank | given[number]})] if failed else []
        results[number] = failed.get(keys[0] if keys else None) or Result("skipped", reason="Its key is repeated.")
    return [results[number] for number in given]


def _run(case: Case, given: dict[int, dict[str, Any]]) -> list[_Outcome]:
    task = _as_tested(case.task).model_copy(update={"lookups": _lookups(case)})
    ends = StandIn(given, case.spec.key or list(case.spec.given[0])[:1], task.destination, typed(case.spec.previous))
    ended = run_in_memory(
        task,
        stand_in(task.source.channel, ends),
        stand_in(task.destination.channel, ends),
        outcomes=Collected(traced=True),
        given=Given(assigned=case.spec.params),
        others=_linked(case),
        looked_up=[stand_in(_channel_for(name), _rows_of(case, name)) for name in case.spec.lookups],
        timezone=case.timezone,
        code=case.code,
    )
    if ended.error:
        raise _RunFailed(ended.error)
    latest = {row["key"]: row for row in ended.outcomes.records.to_pylist()}
    outcomes = [_Outcome(_number(row["origin"]), key, _result(row)) for key, row in latest.items()]
    unkeyed = (each for each in ended.outcomes.listed["failures"] if each.key is None)
    return outcomes + [_Outcome(_number(f.origin), None, Result("failed", {}, f.code, f.message)) for f in unkeyed]


def _as_tested(task: Transfer) -> Transfer:
    """Without what only a real source or destination can do, and what hides or counts the records."""
    notation = task.source.model_dump(include={"channel", "types", "decimal", "date_format", "version", "bad_rows"})
    one_way = "upsert" if task.destination.action == "sync" else task.destination.action
    name = "the destination" if ("destination", "object") in task.templates else task.destination.object
    destination = {"object": name, "action": one_way, "create_table": bool(task.children), "comments": {}}
    return task.model_copy(
        update={
            "source": Source(object="given", **notation),
            "destination": task.destination.model_copy(update=destination),
            "record": task.record_type,
            "reverse_mapping": None,
            "on_missing": "keep",
            "loop_by": None,
            "mask": [],
            "change_guard": ChangeGuard(percent=100),
            "trace_fields": [],
            "searchable": [],
            "assertions": [],
        }
    )


def _lookups(case: Case) -> dict[str, Lookup]:
    """Those whose rows the test gives read them from a stand-in."""
    lookups = dict(case.task.lookups)
    for name in case.spec.lookups:
        kept = lookups[name].model_dump(include={*NOTATION, *MATCHING}, exclude_defaults=True)
        lookups[name] = Lookup(channel=_channel_for(name), object=f"lookups.{name}", **kept)
    return lookups


def _channel_for(lookup: str) -> str:
    return f"rows-of-lookup-{hashlib.sha256(lookup.encode()).hexdigest()[:12]}"


def _rows_of(case: Case, name: str) -> StandIn:
    source = case.task.lookups[name].as_source(name)
    rows = (as_text if _gives_only_text(case, source) else typed)(case.spec.lookups[name])
    in_order = case.types.get(source.channel, "files") == "files"
    return StandIn(dict(enumerate(rows, 1)), [], case.task.destination, in_order=in_order)


def _linked(case: Case) -> list[Linked]:
    """Every task that makes a record type has the same links. Where no other transfer does, one stands in."""
    refs, own = case.spec.refs, case.task
    unmade = refs.keys() - {task.record_type for task in case.others}
    made_up = [own.model_copy(update={"id": f"refs.{record}", "record": record, "key": []}) for record in unmade]
    return [
        Linked(task, {_key(key): link for key, link in refs.get(task.record_type, {}).items()})
        for task in (*case.others, *made_up)
    ]


def _key(written: str) -> str:
    """A composite key is a JSON array, whose parts the ledger holds as text."""
    with suppress(ValueError):
        if isinstance(parts := json_records.parse(written), list):
            return json.dumps(list(map(json_records.spell, parts)), ensure_ascii=False, separators=(",", ":"))
    return written


def _number(origin: str | None) -> int | None:
    line = (origin or "").rpartition(":")[2]
    return int(line) if line.isdecimal() else None


def _result(row: dict[str, Any]) -> Result:
    if row["state"] == "failed":
        return Result("failed", code=row["error_code"], reason=row["error_message"])
    # The destination is empty, so a record that is to be removed finds nothing there.
    if row["state"] == "removed" or row["reason"] == TRANSITIONS["never_sent"].reason:
        return Result("removed")
    if row["written"] is None or row["detail"] == "skipped":
        return Result("skipped", reason=row["reason"])
    return Result("written", json_records.parse(row["written"]))
