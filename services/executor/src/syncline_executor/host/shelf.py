"""The shelf in MongoDB."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import count

from syncline_common.security.envelopes import disclose, enclose
from syncline_common.security.vault import Vault
from syncline_common.stores.before_images import BeforeImages, Kind, Part, Piece
from syncline_common.stores.mongo import BlockingDatabase
from syncline_common.stores.run_models import Run
from syncline_common.stores.runs import Runs

_NUMBERS = count()
"""A token is held by one process, so the two order a run's parts."""


@dataclass(frozen=True)
class StoredShelf:
    db: BlockingDatabase
    vault: Vault
    own: Run
    token: int

    def put(self, kind: Kind, pieces: Iterable[bytes], count: int, expires_at: datetime) -> None:
        self._put(Part(self.own.id, f"{self.token:012d}:{next(_NUMBERS):012d}", 0, kind, expires_at), pieces, count)

    def parts(self, run_id: str | None = None) -> list[Part]:
        return BeforeImages(self.db).read_parts(self.own.task_uid, run_id)

    def pieces(self, part: Part) -> Iterator[bytes]:
        left = 1
        for piece in BeforeImages(self.db).read_pieces(self.own.task_uid, part):
            left = (piece.pieces if piece.number == 0 else left) - 1
            yield disclose(self.vault, piece.workspace, piece.key, piece.data)
        if left:
            raise LookupError(f"What was kept of the run {part.run_id} has expired meanwhile.")

    def rewrite(self, part: Part, pieces: list[bytes]) -> None:
        newer = part._replace(version=part.version + 1)
        self._put(newer, pieces, len(pieces))
        BeforeImages(self.db).keep_only(self.own.task_uid, newer)

    def tidy(self) -> None:
        BeforeImages(self.db).delete_broken(self.own.task_uid)

    def run(self, run_id: str) -> Run | None:
        return Runs(self.db).read(run_id, self.own.workspace)

    def _put(self, part: Part, pieces: Iterable[bytes], count: int) -> None:
        owner = {"workspace": self.own.workspace, "task_uid": self.own.task_uid, "pieces": count} | part._asdict()
        for number, plain in enumerate(pieces):
            key, data = enclose(self.vault, self.own.workspace, plain)
            piece_id = f"{part.run_id}:{part.part}:{part.version}:{number:06d}"
            BeforeImages(self.db).put(Piece.load(owner | {"id": piece_id, "number": number, "key": key, "data": data}))
