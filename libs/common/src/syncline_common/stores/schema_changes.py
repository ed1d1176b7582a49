"""What a run did to a destination's tables, or would do, or needs done. It is stored with the run."""

from typing import Literal

from pydantic import BaseModel

ChangeKind = Literal["created", "added", "widened", "kept", "changed", "incompatible", "not_copied"]
ChangeState = Literal["done", "planned", "needed", "postponed"]
"""`planned` is a dry run's. `needed` waits for a person, and `postponed` for the next run."""


class SchemaChange(BaseModel):
    table: str
    kind: ChangeKind
    message: str
    statements: list[str] = []
    state: ChangeState

    @property
    def is_news(self) -> bool:
        """Whether a notification tells of it. The others come again with every run."""
        return self.kind != "not_copied" and self.state in ("done", "needed")
