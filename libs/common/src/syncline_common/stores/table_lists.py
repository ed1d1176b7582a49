"""The tables of a run: as an executor has listed them while it runs, and as they ended once it has."""

import zlib
from collections.abc import Collection, Sequence
from typing import Literal

from pydantic import BaseModel, Field, TypeAdapter
from pymongo import IndexModel

from syncline_common.stores.run_models import Counts, Error, Run, Status
from syncline_common.stores.store import Backup, Erasure, Store, Stored, among
from syncline_common.tables.order import Table


class TablePlan(BaseModel):
    tables: list[Table]
    has_foreign_keys: bool


class TableRow(BaseModel):
    name: str
    task: str | None
    """Its own transfer, by which its traces and failures are found."""
    destination: str | None
    status: Status | Literal["pending", "unchanged"] = "pending"
    """`unchanged`: neither side has changed, so it needed no run."""
    counts: Counts = Counts()
    waiting: int = 0
    """Records whose parents are not in the destination yet."""
    error: Error | None = None
    runs: list[str] = []
    """Its transfer's. Removals and waiting records can take further ones."""
    duration_ms: int | None = None
    task_uid: str = Field("", exclude=True)


_ROWS = TypeAdapter(list[tuple[str, TableRow]])


class TableLists(Store[Stored]):
    name = "run_tables"
    backup = Backup.LEDGERS
    sealed = []
    erasure = Erasure.NO_RECORDS
    deleted_with = ["task"]
    indexes = [IndexModel("task_uid")]

    def put_plan(self, step: Run, plan: TablePlan) -> None:
        assert step.parent is not None
        listed = {"plan": zlib.compress(plan.model_dump_json(exclude_defaults=True).encode())}
        self._blocking.update_one({"_id": step.parent.run_id}, {"$set": _owner(step) | listed}, upsert=True)

    async def plan(self, run: Run) -> TablePlan | None:
        packed = await self._packed(run, "plan")
        return TablePlan.model_validate_json(packed) if packed else None

    async def keep_rows(self, run: Run, rows: Sequence[TableRow]) -> None:
        packed = zlib.compress(_ROWS.dump_json([(row.task_uid, row) for row in rows], exclude_defaults=True))
        # A scheduler that comes too late finds no plan, and must not store its lack of rows.
        planned = {"_id": run.id, "plan": {"$exists": True}}
        await self._set(planned, {"rows": packed})

    async def forget_plan(self, run: Run) -> None:
        await self._docs.update_one({"_id": run.id}, {"$unset": {"plan": True}})

    async def rows(self, run: Run) -> list[TableRow]:
        stored = _ROWS.validate_json(await self._packed(run, "rows") or "[]")
        for uid, row in stored:
            row.task_uid = uid
        return [row for _, row in stored]

    async def delete_of_runs(self, run_ids: Collection[str]) -> None:
        await self._docs.delete_many({"_id": among(run_ids)})

    async def _packed(self, run: Run, field: str) -> bytes | None:
        stored = await self._docs.find_one({"_id": run.id, "workspace": run.workspace}, [field]) or {}
        return zlib.decompress(stored[field]) if field in stored else None


def _owner(run: Run) -> Stored:
    return {"format": 1, "workspace": run.workspace, "task_uid": run.task_uid}
