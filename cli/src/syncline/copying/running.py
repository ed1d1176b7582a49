"""Runs one table's transfer, and keeps what the caller will want of it."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from syncline.copying.call import Call, CopyResult, Failure, TableResult
from syncline.copying.drafts import put_in_place, target_of
from syncline.copying.ends import End
from syncline_common.security.redaction import redact
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.runs import FailedRecord, RunOptions
from syncline_connectors.protocol import Connection
from syncline_executor.ports.outcomes import Listing, Progress, Rejected
from syncline_executor.run.in_memory import Collected, run_in_memory

MOST_FAILURES = 10_000
REASON_COLUMNS = ("_origin", "_error_code", "_error")
_IN_A_COPY = {
    r"under source\.types, such as \{(.+?): (\w+)\}": r"with --types, such as --types \1=\2",
    r"\bsource\.types\b": "--types",
    r"\bsource\.object\b": "--object",
    r"\b([Ss])et ((?:source|destination)\.\w+|duplicates)\b": r"\1et \2 with --set",
    r"\b(?:in the|with a) mapping\b": "with --map",
    r"\bA mapping can\b": "--map can",
    r"\bthe channel's url\b": "the URL",
    r"\bof the task's\b": "of the",
    r"\brun once with\b": "add",
    r" If that one has left the source, run with --full\.": "",
    r"\bThe executor's log has the cause\.": "The log above has the cause.",
}


def reworded(message: str, secrets: Sequence[str] = ()) -> str:
    """The pipeline speaks of a task's keys, and a copy has flags."""
    for pattern, replacement in _IN_A_COPY.items():
        message = re.sub(pattern, replacement, message)
    return redact(message, secrets)


@dataclass
class Copier:
    call: Call
    reading: End
    writing: End
    workdir: Path
    result: CopyResult

    def run(self, spec: Transfer, table: TableResult, source: Connection) -> None:
        """Fills `table` in."""
        call, writing = self.call, self.writing
        # Only a whole draft tells whether a file would change.
        dry_run = call.dry_run and not target_of(writing, table.destination)
        options = RunOptions(dry_run=dry_run, allow_removals=call.allow_removals, allow_changes=call.allow_changes)
        outcomes = _Watched(copier=self, table=table)
        ended = run_in_memory(
            spec,
            self.reading.through(source),
            writing.channel,
            options,
            outcomes=outcomes,
            compares=not call.append,
            keeps_rejects=call.rejects is not None,
        )
        table.counts, table.preview = ended.counts, outcomes.listed["preview"]
        table.error = ended.error and ended.error.model_copy(update={"message": reworded(ended.error.message)})
        self.warn(*ended.warnings)
        if writing.drafts:
            put_in_place(writing, table, call)

    def warn(self, *warnings: str) -> None:
        worded = (reworded(warning, self.reading.channel.secrets) for warning in warnings)
        self.result.warnings = list(dict.fromkeys([*self.result.warnings, *worded]))

    def fail(self, table: str, failures: Sequence[FailedRecord]) -> None:
        kept = failures[: max(0, MOST_FAILURES - len(self.result.failures))]
        self.result.failures += [
            Failure(**each.model_dump(exclude={"rows", "message"}), message=reworded(each.message), table=table)
            for each in kept
        ]
        if self.call.rejects is not None:
            with self._rejected.open("a", encoding="utf-8") as file:
                for each in failures:
                    for origin, row in (isinstance(each, Rejected) and each.rows) or [(each.origin or each.key, {})]:
                        file.write(json.dumps([table, row, origin, each.code, reworded(each.message)]) + "\n")

    def rejects(self) -> Iterator[dict[str, Any]]:
        """The rows' own fields come first, and then the reasons."""

        def stored() -> Iterator[list[Any]]:
            if self._rejected.exists():
                with self._rejected.open(encoding="utf-8") as file:
                    yield from map(json.loads, file)

        blank = {name: None for _, row, *_ in stored() for name in row if name not in REASON_COLUMNS}
        for table, row, *reasons in stored():
            named = {"_table": table} if len(self.result.tables) > 1 else {}
            yield blank | row | named | dict(zip(REASON_COLUMNS, reasons, strict=True))

    @property
    def _rejected(self) -> Path:
        return self.workdir / "rejected.jsonl"


@dataclass(kw_only=True)
class _Watched(Collected):
    copier: Copier
    table: TableResult = field(repr=False)

    def save(self, progress: Progress) -> None:
        chunks, phase = progress["chunks"], progress["phases"][-1].name if progress["phases"] else "start"
        share = (chunks.completed + chunks.failed) / chunks.total if chunks.total else None
        self.copier.call.on_progress(self.table.destination, phase, progress["counts"].read, share)

    def put_page(self, page_id: str, listing: Listing, items: Sequence[BaseModel]) -> None:
        if listing == "failures":
            self.copier.fail(self.table.destination, [item for item in items if isinstance(item, FailedRecord)])
        elif listing == "preview":
            super().put_page(page_id, listing, items)
