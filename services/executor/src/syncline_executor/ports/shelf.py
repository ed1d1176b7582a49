"""Where a task's runs leave what an undo needs."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Protocol

from syncline_common.stores.before_images import Kind, Part
from syncline_common.stores.run_models import Run

PIECE_BYTES = 8 * 2**20


class Shelf(Protocol):
    """It encrypts what it is given."""

    def put(self, kind: Kind, pieces: Iterable[bytes], count: int, expires_at: datetime) -> None:
        """The present run's next part."""

    def parts(self, run_id: str | None = None) -> list[Part]:
        """Of one of the task's runs, or of all, oldest first."""

    def pieces(self, part: Part) -> Iterator[bytes]: ...

    def rewrite(self, part: Part, pieces: list[bytes]) -> None: ...

    def tidy(self) -> None:
        """Deletes what a crash has left behind."""

    def run(self, run_id: str) -> Run | None: ...
