"""Checks that the functions which a task calls exist."""

from collections.abc import Callable, Iterable, Iterator

from syncline_common.service.faults import Fault
from syncline_common.specs import expressions
from syncline_common.specs.functions import Offer, called_by, in_python, selects_of
from syncline_common.specs.task import TaskSpec

Offered = Callable[[], Offer | None]
"""It is asked only if a task calls a function that SQL lacks. None: nobody can tell, so the run will."""


def function_faults(task: TaskSpec, offered: Offered) -> Iterator[Fault]:
    for place, select in selects_of(task).items():
        names = in_python(expressions.called(select))
        if names and (offer := offered()) and (message := next(filter(None, map(offer.refusal, names)), None)):
            yield Fault(path=["tasks", task.id, *place], message=message)


def unchecked(tasks: Iterable[TaskSpec]) -> list[Fault]:
    """Warnings, for when no executor has said which functions it has."""
    message = "no executor answered, so only a run will show whether it has {}"
    return [
        Fault(path=["tasks", task.id], message=message.format(", ".join(f"{name}()" for name in names)))
        for task in tasks
        if (names := in_python(called_by(task)))
    ]
