"""What ends a command or a call of the client with a message, and the exit codes."""

from collections.abc import Mapping, Sequence
from typing import Any

from syncline.replies import Run

FAILED = 1
WRONG_CALL = 2
PARTIAL = 3
INTERRUPTED = 130


class CommandError(Exception):
    """Its text is all that the user sees, so it says what is wrong, where, and what to do."""

    exit_code = FAILED

    def __reduce__(self) -> tuple[Any, ...]:
        """Task runners send exceptions between processes, and the default would call `__init__` with the text."""
        return Exception.__new__, (type(self), *self.args), self.__dict__


class WrongCall(CommandError):
    exit_code = WRONG_CALL


class ProjectFaults(CommandError):
    def __init__(self, lines: Sequence[str], advice: Sequence[str] = (), outcome: str = "Nothing was saved.") -> None:
        super().__init__("\n".join(lines))
        self.lines, self.advice, self.outcome = lines, advice, outcome


class RunFailed(CommandError):
    def __init__(self, run: Run) -> None:
        error = f" {run['error']['code']}: {run['error']['message']}" if run["error"] else ""
        super().__init__(f"The run {run['id']} of {run['task']} ended as {run['status']}.{error}")
        self.run = run


class NotSignedIn(CommandError):
    """The server does not accept the token or the session."""


class Unreachable(CommandError):
    """The server did not answer, or cannot for now."""


class Refused(CommandError):
    def __init__(self, status: int, problem: Mapping[str, Any]) -> None:
        self.status = status
        self.faults: list[Mapping[str, Any]] = problem.get("errors", [])
        super().__init__("\n".join(filter(None, map(_about_an_option, self.faults))) or problem["detail"])
        self.exit_code = WRONG_CALL if status in (400, 404, 422) else FAILED


def _about_an_option(fault: Mapping[str, Any]) -> str | None:
    """A request's fields are named after the command's options."""
    match fault["path"]:
        case ["body" | "query", str(name), *_]:
            return f"{name.replace('_', '-')}: {fault['message'].removeprefix('Value error, ')}"
    return None
