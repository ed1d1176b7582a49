"""Makes a chunk's calls to an API, and gives each record's answer, even if the system goes down halfway."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from syncline_common.codes import RecordCode
from syncline_connectors.errors import ConnectionFailed, QuotaExhausted, TransientError, UnreadableSource
from syncline_connectors.json_records import dump
from syncline_connectors.kit.http.faults import NotSent, Unavailable
from syncline_connectors.kit.records.isolation import Refused, as_answers, isolate, sliced
from syncline_connectors.protocol import Answer, OverQuota, Refusal

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

DOWN_AFTER = 8
"""So many calls in a row that find the system unavailable end the attempt. The rest is not sent."""
MOST_REFUSALS = 12
"""After so many in a row, single records are hardly to blame. The others are left to the executor's next attempt."""
_FAULTS = (ConnectionFailed, QuotaExhausted, TransientError, UnreadableSource)
"""These become answers: raising one would lose what the other calls have had confirmed."""


def each(call: Callable[[Item], Outcome], items: Sequence[Item], concurrency: int) -> list[Outcome]:
    """In order. The first error stops the calls that have not begun, and is raised."""
    stopped = threading.Event()
    outcomes: dict[int, Outcome] = {}
    places = iter(range(len(items)))

    def work() -> None:
        try:
            while not stopped.is_set() and (place := next(places, None)) is not None:
                outcomes[place] = call(items[place])
        except BaseException:
            stopped.set()
            raise

    with ThreadPoolExecutor(concurrency) as pool:
        workers = [pool.submit(work) for _ in range(min(concurrency, len(items)))]
    for worker in workers:
        worker.result()
    return [outcomes[place] for place in range(len(items))]


def unconfirmed(message: str, retry_after: float | None = None, *, sent: bool = True) -> Answer:
    refusal = Refusal(message, code=RecordCode.DESTINATION_UNAVAILABLE)
    return Answer("unconfirmed" if sent else "unsent", refusal=refusal, retry_after=retry_after)


def refused(message: str, field: str | None = None, code: RecordCode = RecordCode.REFUSED) -> Answer:
    return Answer("refused", refusal=Refusal(message, field, code))


def invalid(field: str, why: str) -> Refused:
    """The message never quotes the value, which may be masked."""
    return Refused(Refusal(f"{field} {why}.", field, RecordCode.INVALID_VALUE))


def _answer_to(fault: Exception) -> Answer:
    if isinstance(fault, QuotaExhausted):
        return Answer("unsent", refusal=OverQuota(str(fault), code=RecordCode.DESTINATION_UNAVAILABLE))
    sent = not isinstance(fault, ConnectionFailed | NotSent)
    return unconfirmed(str(fault), getattr(fault, "retry_after", None), sent=sent)


def write_each(
    write: Callable[[Sequence[Item]], Sequence[Answer]],
    items: Sequence[Item],
    concurrency: int,
    size: int = 1,
    failed: Callable[[Sequence[Item], Refusal], Sequence[Answer]] = as_answers,
    halvings: int | None = None,
) -> list[Answer]:
    """Calls `write` with `size` items at a time. If it raises Refused, those items are sent again one by one or, with
    `halvings`, in halves, so many times at most.
    """
    outage: list[Answer] = []

    def attempt(group: Sequence[Item]) -> Sequence[Answer]:
        if len(down := outage[:]) >= DOWN_AFTER:
            return [down[-1]._replace(effect="unsent")] * len(group)
        try:
            answers = write(group)
        except _FAULTS as fault:
            answer = _answer_to(fault)
            outage.extend(
                [answer] * (DOWN_AFTER if isinstance(fault, ConnectionFailed) else isinstance(fault, Unavailable))
            )
            return [answer] * len(group)
        outage.clear()
        return answers

    def isolated(group: Sequence[Item]) -> list[Answer]:
        return isolate(group, attempt, failed, pieces=2 if halvings else size, most_splits=halvings or 1)

    return [answer for answers in each(isolated, sliced(items, size), concurrency) for answer in answers]


def write_in_order(
    write: Callable[[Sequence[Item]], Sequence[Answer]], groups: Sequence[Sequence[Item]]
) -> list[Answer]:
    """For calls that are scarce, or that depend on those before them: nothing is sent after the first fault."""
    refusals, halt = 0, None

    def attempt(items: Sequence[Item]) -> Sequence[Answer]:
        nonlocal refusals, halt
        if halt:
            return [halt] * len(items)
        try:
            answers = write(items)
        except Refused as refused:
            refusals += 1
            halt = unconfirmed(refused.refusal.message, sent=False) if refusals == MOST_REFUSALS else None
            raise
        except _FAULTS as fault:
            halt = _answer_to(fault)._replace(effect="unsent")
            return [_answer_to(fault)] * len(items)
        refusals = 0
        return answers

    return [answer for group in groups for answer in isolate(group, attempt, as_answers)]


def unsendable(record: Mapping[str, object]) -> Answer | None:
    """The refusal for a record that has a value which JSON cannot hold."""
    for name, value in record.items():
        try:
            dump(value, 1)
        except ValueError as error:
            return refused(f"{name} {error}.", name, RecordCode.INVALID_VALUE)
    return None


def grouped(items: Sequence[Item], most: int, size: Callable[[Item], int] = lambda _: 1) -> list[list[Item]]:
    """In order. An item that is larger than `most` stands alone."""
    groups: list[list[Item]] = []
    room = 0
    for item in items:
        if (own := size(item)) > room or not groups:
            groups.append([])
            room = most
        groups[-1].append(item)
        room -= own
    return groups


def answered(prepared: Sequence[Item | Answer], send: Callable[[list[Item]], Sequence[Answer]]) -> list[Answer]:
    """Sends those that have no answer yet, and gives all answers in order."""
    due = [each for each in prepared if not isinstance(each, Answer)]
    sent = iter(send(due) if due else ())
    return [each if isinstance(each, Answer) else next(sent) for each in prepared]
