"""What ends a run early."""

from syncline_common.codes import RunCode


class RunFailed(Exception):
    """The message is for the user."""

    def __init__(self, code: RunCode, message: str) -> None:
        super().__init__(message)
        self.code = code


class LeaseLost(Exception):
    """Another executor may hold the run by now, so this one must write nothing more."""


class HandBack(Exception):
    """The executor is shutting down, or MongoDB is away, and the run goes back to the queue."""
