"""What is known of Python functions without their code: which a task calls, and which an executor offers."""

from collections.abc import Iterable
from difflib import get_close_matches

from pydantic import BaseModel

from syncline_common.specs import expressions
from syncline_common.specs.job import Job, placed
from syncline_common.specs.task import TaskSpec
from syncline_common.specs.transfer import Transfer
from syncline_common.specs.transform import BuiltIn


class Function(BaseModel):
    name: str
    """In lower case. As with any SQL function, a call may have either."""
    signature: str
    """Such as `valid_gtin(code: str) -> bool`."""
    summary: str
    """The first line of its docstring."""
    file: str
    parameters: list[tuple[str, str]]
    """Each with its SQL type."""
    required: int
    """The parameters after so many have defaults."""
    returns: str
    """An SQL type."""
    arrow: bool
    timeout: float


class CodeFault(BaseModel):
    file: str
    function: str | None = None
    """Without one, the whole file is of no use."""
    message: str

    def __str__(self) -> str:
        return f"{self.file}: {self.message}"


class Offer(BaseModel):
    """The Python functions of a workspace."""

    items: list[Function] = []
    faults: list[CodeFault] = []

    def refusal(self, name: str) -> str | None:
        """Why a task cannot call a function of this name, built in or not."""
        if fault := next((fault for fault in self.faults if fault.function == name), None):
            return f"{name}() cannot be used. {fault}"
        names = [function.name for function in self.items]
        if name in names or (unknown := expressions.unknown_function(name)) is None:
            return None
        if broken := [str(fault) for fault in self.faults if fault.function is None]:
            return f"there is no function {name}(), unless in a file that cannot be loaded. {'. '.join(broken[:3])}"
        if meant := get_close_matches(name, names, n=1):
            return f"there is no function {name}(). Did you mean {meant[0]}()?"
        return unknown


def selects_of(task: TaskSpec) -> dict[tuple[str | int, ...], str]:
    """All SQL of a task that Syncline's own engine computes, by its place, each as a SELECT."""
    texts: dict[tuple[str | int, ...], object] = {}
    if isinstance(task, Job):
        texts |= {(*place, "continue_if"): step.continue_if for place, step in placed(task.steps)}
    elif isinstance(task, Transfer):
        texts |= {path_of(where): text for where, text in task.expression_texts.items()}
        if isinstance(task.transform, BuiltIn):
            at = ("transform", "sessionize" if task.transform.sessionize else "profiles", "aggregates")
            texts |= {(*at, name): text for name, text in task.transform.options.aggregates.items()}
    selects = {place: f"SELECT {text}" for place, text in texts.items() if isinstance(text, str)}
    if isinstance(task, Transfer) and isinstance(task.transform, str):
        selects["transform",] = task.transform
    return selects


def path_of(place: str) -> tuple[str | int, ...]:
    """From a key of `Transfer.expression_texts`."""
    key, _, part = place.partition(".")
    if key == "lookups":
        return (key, *part.split(".", 2))
    return (key, int(part) if key == "checks" else part) if part else (key,)


def called_by(task: TaskSpec) -> dict[str, str]:
    """Each function with the first place that calls it, such as `mapping.price`."""
    places: dict[str, str] = {}
    for path, select in selects_of(task).items():
        for name in expressions.called(select):
            places.setdefault(name, ".".join(map(str, path)))
    return places


def in_python(names: Iterable[str]) -> list[str]:
    """Those that SQL does not have."""
    return [name for name in names if expressions.unknown_function(name)]
