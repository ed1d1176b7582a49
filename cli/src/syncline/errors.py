"""What ends a command with a message, and the exit codes."""

from collections.abc import Sequence

FAILED = 1
WRONG_CALL = 2
PARTIAL = 3
INTERRUPTED = 130


class CommandError(Exception):
    """Its text is all that the user sees, so it says what is wrong, where, and what to do."""

    exit_code = FAILED


class WrongCall(CommandError):
    exit_code = WRONG_CALL


class ProjectFaults(CommandError):
    def __init__(self, lines: Sequence[str], advice: Sequence[str] = ()) -> None:
        super().__init__("\n".join(lines))
        self.lines, self.advice = lines, advice
