"""What a preview has shown, as digests, so that a later run can be held to it."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Literal

from pydantic import BaseModel

from syncline_common.codes import RunCode
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.interruptions import RunFailed
from syncline_executor.ports.report import Report

Harm = Literal["remove", "empty", "change", "send", "alter", "task"]
"""The last three are noted only for an approval: each write, each change of a table, and the task with its channels."""


class Shown(BaseModel):
    harm: Harm
    digests: list[int]


def outdated(context: RunContext, what: str) -> RunFailed:
    return RunFailed(
        RunCode.APPROVAL_OUTDATED,
        f"{what} since the preview of {context.run.previewed} that was approved, so the approval does not cover this "
        "run. Nothing beyond that preview was written.",
    )


def hold_to_approval(context: RunContext, report: Report, harm: Harm, texts: Iterable[str], what: str) -> None:
    """For a few things. A preview for an approval notes them, and the approved run may have no others."""
    if not context.run.exact:
        return
    key = context.vault.keyed_hash(context.run.workspace, "preview")
    digests = [int.from_bytes(blake2b((key + text).encode(), digest_size=8).digest()) for text in texts]
    if digests and context.run.options.dry_run:
        report.add("shown", [Shown(harm=harm, digests=digests)])
    elif digests:
        parts = (part for part in context.installation.shown() if part["harm"] == harm)
        if not {digest for part in parts for digest in part["digests"]}.issuperset(digests):
            raise outdated(context, what)
