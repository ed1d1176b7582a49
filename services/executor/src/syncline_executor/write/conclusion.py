"""Rules for what a chunk's results make of its records' entries, and what the tracer is told."""

import json
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from syncline_common.codes import RecordCode
from syncline_executor.columns import (
    Rule,
    among,
    as_schema,
    columns_of,
    computed,
    differs,
    only_where,
    repeated,
    when,
    with_columns,
)
from syncline_executor.ledger.entry import SCHEMA
from syncline_executor.ledger.transitions import TRANSITIONS, UNDONE
from syncline_executor.ledger.update import Update, outcomes_of
from syncline_executor.write.change import Change

_OF_ENTRY = (
    *("reason", "fingerprint", "digest", "link", "witness", "owed", "intent", "match", "groups", "payload"),
    *("error_code", "error_message", "error_field", "error_value"),
)
RESULTS = pa.schema(
    [
        *map(SCHEMA.field, _OF_ENTRY),
        *((name, pa.string()) for name in ("verdict", "effect", "read", "written", "origin")),
    ]
)
"""What came of each record of a chunk. `Change` explains the columns."""
MARKS = pa.schema(map(SCHEMA.field, ("link", "witness", "intent", "intended", "owed", "match")))
_BEFORE = ["status", "reason", "fingerprint", "content", "transferred_at", "attempts", "failing_since"]
_BEFORE += ["link", "witness", "former_link", "former_witness", "found"]
_SEND = pa.scalar("send")
_it = pc.field
_PUT_BACK = pc.coalesce(pc.starts_with(_it("was_reason"), UNDONE), pc.scalar(False))
"""The content that an undo has left in the trace has nothing of the source."""


_TRANSITIONS = pa.Table.from_pylist(
    [
        {
            "effect": effect,
            **transition._asdict(),
            "synced": transition.status == "synced",
            "transferred": transition.status in ("synced", "removed"),
            "unfinished": transition.status in ("failed", "waiting"),
        }
        for effect, transition in TRANSITIONS.items()
    ]
)
_NOT_THERE = among("effect", "absent") & (_it("verdict") != "send")
_MEANT = when(
    # A write that landed unconfirmed is reported now, as what it was meant to be.
    (among("owed", "created") & among("effect", "modified", "equal", "exists"), "created"),
    (among("owed", "modified") & among("effect", "equal"), "modified"),
    (_NOT_THERE & among("owed", "removed"), "removed"),
    (_NOT_THERE & _it("was_transferred_at").is_null(), "never_sent"),
    (_NOT_THERE, "gone"),
    otherwise=_it("effect"),
)
_SENT, _EXCLUDED, _FAILED = _it("verdict") == "send", _it("effect") == "excluded", _it("error_code").is_valid()
_FIRST, _ANEW = _it("was_content") == 0, _it("fresh") | (_it("status") != _it("was_status"))


def _former(name: str) -> pc.Expression:
    """It is kept for as long as the record stays removed."""
    was_removed = among("effect", "removed") & _it("was_link").is_valid()
    return when((was_removed, _it(f"was_{name}")), (_it("link").is_null() & ~_SENT, _it(f"was_former_{name}")))


_STEPS: Sequence[Mapping[str, Rule]] = (
    {"present": _it("verdict") != "missing", "has_content": (_it("verdict") != "missing") & (~_EXCLUDED | _FIRST)},
    {
        "fresh": _it("has_content")
        & (differs("fingerprint", "was_fingerprint") | _FIRST | _PUT_BACK | _it("was_found").is_valid())
    },
    {
        "reason": pc.coalesce(_it("own_reason"), _it("reason"), when((_it("changed"), _it("was_found")))),
        "former_link": _former("link"),
        "former_witness": _former("witness"),
        "fingerprint": when((_it("has_content"), _it("fingerprint")), otherwise=_it("was_fingerprint")),
        "digest": when((_SENT & _it("synced") | _EXCLUDED, _it("digest"))),
        "content": _it("was_content") + _it("fresh").cast(pa.int64()),
        "witness": when((_it("link").is_valid(), _it("witness"))),
        "transferred_at": when((_it("transferred"), _it("now")), otherwise=_it("was_transferred_at")),
        "groups": when((_it("synced"), _it("groups"))),
        "intended": when((_it("intent").is_valid(), _it("fingerprint"))),
        "match": when((_it("intent").is_valid(), _it("match"))),
        "owed": when((_FAILED, _it("owed"))),
        "attempts": when((~_it("unfinished"), 0), (_ANEW, 1), otherwise=_it("was_attempts") + 1),
        "failing_since": when(
            (~_it("unfinished"), None), (_ANEW, _it("now")), otherwise=pc.coalesce(_it("was_failing_since"), _it("now"))
        ),
        "attempted_at": when((_it("unfinished"), _it("now"))),
        # The same content again adds no entry to the history, but replaces one that shows an error, or nothing written.
        "told": _it("fresh") | _it("has_content") & (_FAILED | (_it("was_status") != "synced")),
    },
    {
        "held": when(
            (among("error_code", RecordCode.OUTCOME_UNKNOWN.value), "set_aside"),
            (_FAILED & (_it("attempts") >= _it("max_attempts")), "set_aside"),
        ),
        "wrote": _it("told") & _SENT & (_it("effect") != "exists") & (_it("effect") != "absent"),
    },
)


def conclude(before: pa.Table, results: pa.Table, now: int, token: int, max_attempts: int | None = None) -> Update:
    """From the records' entries as the chunk found them, and a row of RESULTS for each."""
    count, same = len(before), {"now": now, "token": token, "max_attempts": max_attempts or 2**62}
    given = columns_of(results) | columns_of(before.select(_BEFORE), "was_") | {"own_reason": results["reason"]}
    effects = results["effect"]
    if results["owed"].null_count < count or not pc.all(pc.equal(results["verdict"], _SEND)).as_py():
        effects = computed(pa.table(given), {"effect": _MEANT})["effect"]
    given |= columns_of(_TRANSITIONS.take(pc.index_in(effects, _TRANSITIONS["effect"].combine_chunks())))
    after = computed(pa.table(given | {n: repeated(v, pa.int64(), count) for n, v in same.items()}), *_STEPS)
    kept = columns_of(before.select(["key", "version", "slices", "searched", "recheck", "write_back"]))
    entries = as_schema(SCHEMA, columns_of(after) | kept, {"open": False})
    told = {name: only_where(after["told"], after[name]) for name in ("content", "read", "origin")}
    told |= {"written": only_where(after["wrote"], after["written"]), "changed": after["changed"]}
    told["found"] = only_where(after["wrote"], after["was_found"])
    return Update(entries, outcomes_of(entries, before, told | {"kind": repeated("checked", pa.string(), count)}))


def in_doubt(before: pa.Table, writes: pa.Table) -> pa.Table:
    """The marks that are stored before a write, from a row of MARKS for each."""
    count = before.num_rows
    return with_columns(
        before, **columns_of(writes), open=repeated(True, pa.bool_(), count), groups=pa.nulls(count, pa.string())
    )


def sent_groups(change: Change, names: Sequence[str], now: int) -> str:
    """For `Entry.groups`."""
    last, sent = json.loads(change.entry.groups or "{}"), zip(names, change.groups or (), strict=True)
    return json.dumps({name: last[name] if name in change.resting_groups else [print_, now] for name, print_ in sent})


def resting_groups(change: Change, names: Sequence[str], due_before: dict[str, int]) -> frozenset[str]:
    """The field groups that the counterpart already has, and that are not due for renewal."""
    entry = change.entry
    if entry.groups is None or entry.open or not entry.present:
        return frozenset()
    last = json.loads(entry.groups)
    return frozenset(
        name
        for name, fingerprint in zip(names, change.groups or (), strict=True)
        if name in last and last[name][0] == fingerprint and last[name][1] >= due_before.get(name, 0)
    )
