"""Rules for a loop that a quota has cut: the next run leaves out the slices that this one has done, and no others."""

import hashlib
import json
from collections.abc import Sequence
from datetime import datetime

from syncline_common.specs.parameters import DATES
from syncline_common.specs.run_params import RunParams
from syncline_common.stores.ledger_heads import CutLoop
from syncline_common.stores.run_models import Round
from syncline_common.time.loops import Slice


def identity_of(task_version: int, whole: RunParams, slices: Sequence[Slice]) -> str:
    """Of all that decides what a slice does. The range of a loop over time only decides which slices there are."""
    period = {} if slices and slices[0].period else whole.period()
    given = {name: value for name, value in {**whole.static, **whole.assigned}.items() if name not in DATES}
    return _digest([task_version, whole.zone, given, period])


def cut_at(index: int, slices: Sequence[Slice], identity: str, round: Round) -> CutLoop:
    first = slices[0].period
    done = first[0] if first else _digest([part.value for part in slices[:index]])
    return CutLoop(identity=identity, done=done, next=_start(slices[index]), round=round)


def resumed_at(cut: CutLoop | None, slices: Sequence[Slice], identity: str) -> int:
    """The number of the slice to begin with."""
    starts = list(map(_start, slices))
    if cut is None or cut.identity != identity or cut.next not in starts:
        return 0
    index, first = starts.index(cut.next), slices[0].period
    if first:
        return index if datetime.fromisoformat(first[0]) >= datetime.fromisoformat(cut.done) else 0
    return index if _digest([part.value for part in slices[:index]]) == cut.done else 0


def _start(part: Slice) -> str:
    return part.period[0] if part.period else str(part.value)


def _digest(value: object) -> str:
    return hashlib.blake2b(json.dumps(value, sort_keys=True, default=str).encode(), digest_size=8).hexdigest()
