"""Spares a run the parsing of a source that has not changed by one byte since a run that left nothing to do."""

import hashlib
import json
from collections.abc import Collection
from importlib.metadata import version

import duckdb

from syncline_common.specs import expressions
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.ledger_heads import LastRead
from syncline_common.stores.run_models import Counts
from syncline_connectors.capabilities import Signable
from syncline_connectors.fields import Description
from syncline_connectors.protocol import Readable, ReadRequest
from syncline_executor.ledger.due import Due
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.report import Report

_RELEASE = [version("syncline"), duckdb.__version__]
"""Another release may read the same bytes in another way."""


def follows_from_the_source(spec: Transfer) -> bool:
    """Whether the same source always gives the same records, whatever the time, parameters, links and lookups."""
    parsed = [expressions.parse(text) for text in spec.expression_texts.values()]
    varies = any(each.reads_the_clock or each.references or each.placeholders for each in parsed)
    varies |= any(lookup.channel for lookup in spec.lookups.values())
    return not (varies or spec.reads_a_part or spec.source.consume or spec.source.incremental)


def signature_of(context: RunContext, spec: Transfer, source: Readable, destination: Description) -> str | None:
    """None if the source must be read. `spec` has its parameters filled in."""
    options = context.run.options
    if options.dry_run or options.limit or not isinstance(source, Signable):
        return None
    if not follows_from_the_source(context.task.transfer):
        return None
    signed = source.signature(ReadRequest(spec.source, context.workdir, params=context.params))
    return signed and hashlib.sha256(json.dumps([signed, circumstances(spec, destination)]).encode()).hexdigest()


def circumstances(spec: Transfer, destination: Description) -> object:
    """What decides, beside the source's bytes, what becomes of them."""
    return [_RELEASE, spec.model_dump(mode="json"), destination.model_dump(mode="json")]


def repeated_read(context: RunContext, signature: str | None, ledger: Ledger, due: Due) -> LastRead | None:
    """The last read, if reading again would find the same, and no record is due for another reason."""
    last = ledger.head.last_read
    if last is None or last.signature != signature or context.run.options.full:
        return None
    return None if any(ledger.unsettled(size=1)) or due.renews_any(ledger) else last


def remembered(signature: str, records: int, skipped: int, report: Report, passing: Collection[str]) -> LastRead:
    """For a complete read after which nothing is left to do. `skipped` of its `records` are not selected."""
    counts = Counts(read=report.counts.read, neutral=records, skipped=skipped)
    return LastRead(signature=signature, counts=counts, warnings=[w for w in report.warnings if w not in passing])
