"""What a run asks of the installation around it: channels, other tasks and their ledgers, requests, webhook calls."""

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from syncline_common.stores.ledger_heads import Head
from syncline_common.stores.requests import Request
from syncline_common.stores.tasks import Task
from syncline_executor.ports.logs import LogBook
from syncline_executor.ports.shelf import Shelf

if TYPE_CHECKING:
    from syncline_executor.ports.channels import OpenChannel


class Call(NamedTuple):
    """A call to the task's webhook."""

    id: str
    body: str
    records_path: str | None


class Installation(Protocol):
    """All of it is in the run's workspace and mode."""

    def timezone(self) -> str: ...

    def channel(self, uid: str | None) -> "OpenChannel": ...

    def channel_named(self, name: str) -> "OpenChannel": ...

    def writers(self, channel_uid: str | None, record: str | None) -> list[Task]:
        """The tasks that write this record type to that channel, by id."""

    def writers_to_system(self, channel_uid: str | None) -> list[Task]:
        """Those that are not archived, through any channel that leads where this one does."""

    def head(self, task_uid: str) -> Head | None: ...

    def segments(self, ids: Collection[str]) -> Iterable[tuple[str, bytes]]:
        """Of any task's ledger, as they are stored."""

    def requests(self) -> Iterable[Request]:
        """What has been asked of the run's ledger, oldest first."""

    def finish_request(self, request: Request) -> None: ...

    def put_request(self, request: Request) -> None: ...

    def calls(self) -> Iterable[Call]:
        """Those that are due, oldest first."""

    def discard_calls(self, ids: Sequence[str]) -> None: ...

    def shown(self) -> Iterable[dict[str, Any]]:
        """The listing `shown` of the dry run that this run carries out."""

    def log_book(self, task: Task, *, only_looks: bool = False) -> LogBook | None:
        """That of the task, or of the one whose table it is. None where no place in a log can be kept.

        A dry run gets it if it `only_looks`: it may move the log's keys to where they wait, and applies none.
        """

    def shelf(self, token: int) -> Shelf | None:
        """Of the run's task. None where no run can be undone."""

    def histories(self, keys: Iterable[str]) -> dict[str, list[dict[str, Any]]]:
        """The contents that these records' traces hold, the newest first."""
