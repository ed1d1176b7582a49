"""Runs one table's transfer, and keeps what the caller will want of it."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from syncline.copying.call import REASON_COLUMNS, Call, CopyResult, Failure, TableResult
from syncline.copying.drafts import apostrophes_in, put_in_place, target_of
from syncline.copying.ends import End
from syncline.project.functions import code_in
from syncline_common.ids import new_uid
from syncline_common.security.redaction import redact
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.run_items import FailedRecord
from syncline_common.stores.run_models import RunOptions
from syncline_common.stores.schema_changes import SchemaChange
from syncline_connectors.protocol import Connection
from syncline_executor.ports.outcomes import Listing, Progress, Rejected
from syncline_executor.run.in_memory import Collected, Ended, TablePass, run_in_memory

MOST_FAILURES = 10_000
_IN_A_COPY = {
    r"under source\.types, such as \{(.+?): (\w+)\}": r"with --types, such as --types \1=\2",
    r"\bsource\.types\b": "--types",
    r"\bsource\.objects?\b": "--object",
    r"(?<!-)\b([Ss])et ((?:source|destination)\.\w+|duplicates)\b": r"\1et \2 with --set",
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
    _last: dict[str, "_Watched"] = field(default_factory=dict)
    """By table. Its last pass tries again whatever an earlier one has failed or warned of."""

    def run(self, spec: Transfer, table: TableResult, source: Connection, part: TablePass | None = None) -> Ended:
        """Fills `table` in."""
        call, writing = self.call, self.writing
        # Only a whole draft tells whether a file would change.
        dry_run = call.dry_run and not target_of(writing, table.destination)
        options = RunOptions(dry_run=dry_run, allow_removals=call.allow_removals, allow_changes=call.allow_changes)
        rejected = self.workdir / f"{new_uid()}.jsonl" if call.rejects is not None else None
        watched = self._last[table.source] = _Watched(call=call, table=table.destination, rejected=rejected)
        ended = run_in_memory(
            spec,
            self.reading.through(source),
            writing.channel,
            options,
            outcomes=watched,
            compares=not call.append,
            keeps_codes=True,
            keeps_rejects=rejected is not None,
            part=part,
            code=code_in(Path.cwd()),
        )
        table.counts, table.preview, watched.warnings = ended.counts, watched.listed["preview"], ended.warnings
        table.error = ended.error and ended.error.model_copy(update={"message": reworded(ended.error.message)})
        self.changed_schema(*ended.schema_changes)
        if writing.drafts:
            watched.warnings = [*watched.warnings, *apostrophes_in(writing, table, spec.destination)]
            put_in_place(writing, table, call)
        return ended

    def warn(self, *warnings: str) -> None:
        worded = (reworded(warning, self.reading.channel.secrets) for warning in warnings)
        self.result.warnings = list(dict.fromkeys([*self.result.warnings, *worded]))

    def changed_schema(self, *changes: SchemaChange) -> None:
        secrets, known = self.reading.channel.secrets, self.result.schema_changes
        worded = [each.model_copy(update={"message": reworded(each.message, secrets)}) for each in changes]
        known += [each for each in worded if each not in known]

    def gather(self) -> None:
        """Once all tables are through."""
        for watched in self._last.values():
            self.warn(*(f"{watched.table}: " * self._are_many + warning for warning in watched.warnings))
            self.result.failures += watched.failures[: MOST_FAILURES - len(self.result.failures)]

    def rejects(self) -> Iterator[dict[str, Any]]:
        """The rows' own fields come first, and then the reasons."""

        def stored() -> Iterator[tuple[str, list[Any]]]:
            for watched in self._last.values():
                if watched.rejected and watched.rejected.exists():
                    with watched.rejected.open(encoding="utf-8") as file:
                        yield from ((watched.table, json.loads(line)) for line in file)

        blank = {name: None for _, (row, *_) in stored() for name in row if name not in REASON_COLUMNS}
        for table, (row, *reasons) in stored():
            yield (
                blank
                | row
                | ({"_table": table} if self._are_many else {})
                | dict(zip(REASON_COLUMNS, reasons, strict=True))
            )

    @property
    def _are_many(self) -> bool:
        return len(self.result.tables) > 1


@dataclass(kw_only=True)
class _Watched(Collected):
    call: Call
    table: str
    rejected: Path | None
    """Gets a line of JSON for each row that fails."""
    failures: list[Failure] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def save(self, progress: Progress) -> None:
        chunks, phase = progress["chunks"], progress["phases"][-1].name if progress["phases"] else "start"
        share = (chunks.completed + chunks.failed) / chunks.total if chunks.total else None
        self.call.on_progress(self.table, phase, progress["counts"].read, share)

    def put_page(self, page_id: str, listing: Listing, items: Sequence[BaseModel]) -> None:
        if listing == "preview":
            super().put_page(page_id, listing, items)
        failed = [item for item in items if isinstance(item, FailedRecord)]
        self.failures += [
            Failure(
                **each.model_dump(exclude={"rows", "table", "message"}),
                message=reworded(each.message),
                table=self.table,
            )
            for each in failed[: MOST_FAILURES - len(self.failures)]
        ]
        if self.rejected and failed:
            with self.rejected.open("a", encoding="utf-8") as file:
                for each in failed:
                    for origin, row in (each.rows if isinstance(each, Rejected) else ()) or [
                        (each.origin or each.key or "", {})
                    ]:
                        file.write(json.dumps([row, origin, each.code, reworded(each.message)]) + "\n")
