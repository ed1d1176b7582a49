"""Applies what people have asked of a ledger: restart, ignore, resolve, erase and the like."""

from contextlib import ExitStack

from syncline_common.codes import RecordCode
from syncline_common.stores.ledger_heads import Head
from syncline_common.stores.requests import Request, RequestKind
from syncline_executor.engine import lent, texts
from syncline_executor.ledger import kept, transitions
from syncline_executor.ledger.compaction import rewrite_pages
from syncline_executor.ledger.ledger import Ledger, Rule
from syncline_executor.ports.context import RunContext
from syncline_executor.values.sql import literal
from syncline_executor.write.sync import steering

_RULES: dict[RequestKind, tuple[Rule, str]] = {
    RequestKind.RESTART: (transitions.restarted, "(present OR status = 'failed')"),
    RequestKind.IGNORE: (transitions.ignored, "status = 'failed'"),
    RequestKind.RESOLVE: (transitions.resolved, "status = 'failed'"),
    RequestKind.ERASE: (transitions.erased, "true"),
    RequestKind.DROP_LINKS: (transitions.unlinked, "link IS NOT NULL"),
}
_FAILURE_STATUS = "CASE WHEN status <> 'failed' THEN NULL WHEN held = 'ignored' THEN 'ignored' ELSE 'pending' END"


def apply_requests(context: RunContext, ledger: Ledger) -> None:
    """Each is deleted only after its commit. Applying one twice, after a crash, does no harm."""
    for request in context.installation.requests():
        _apply(request, ledger)
        context.installation.finish_request(request)


def _apply(request: Request, ledger: Ledger) -> None:
    if request.kind == RequestKind.SET_CURSOR:
        ledger.commit(cursor=request.cursor, cursor_history=None)
        return
    rule, condition = _RULES[request.kind]
    if request.keep_link:
        rule = transitions.vouched
    elif request.drop_link:
        rule = transitions.disowned
    if ledger.context.task.transfer.destination.action == "sync":
        rule = steering.rule_for(request) or rule
    if request.keep:
        condition += f" AND error_code = '{RecordCode.CONFLICT}'"
    if request.state:
        condition += f" AND {_shown_state(ledger.head)} = {literal(request.state)}"
    if request.code:
        condition += f" AND error_code = {literal(request.code)}"
    if request.status:
        condition += f" AND {_FAILURE_STATUS} = {literal(request.status)}"
    with ExitStack() as stack:
        if request.keys is not None:
            condition += f" AND key IN (FROM {stack.enter_context(lent(ledger.engine, 'asked', texts(request.keys)))})"
        ledger.change(rule, condition)
    if request.kind == RequestKind.ERASE:
        rewrite_pages(ledger)
        context = ledger.context
        if request.keys and context.store.lasts and (shelf := context.installation.shelf(context.token)):
            kept.erase(shelf, request.keys)


def _shown_state(head: Head) -> str:
    """A trace shows Neutral once a later complete run has found its record unchanged."""
    token = head.complete_runs[-1].token if head.complete_runs else 0
    return f"CASE WHEN present AND state IN ('created', 'modified') AND token < {token} THEN 'neutral' ELSE state END"
