"""Brings a ledger in line with a task that was edited since its last run."""

import hashlib
import json

from syncline_common.specs import expressions
from syncline_common.specs.functions import in_python, selects_of
from syncline_common.specs.params import Params
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.tasks import Task
from syncline_connectors.errors import InvalidTask
from syncline_executor.ledger import transitions
from syncline_executor.ledger.compaction import rewrite_pages
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.ports.context import RunContext

_NOTATION = {"types": True, "decimal": True, "date_format": True}
_SELECTION = {"object": True, "query": True, "filter": True, "cursor": {"field"}, "bookmark": True}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _of(spec: Transfer, include: dict[str, object]) -> str:
    return _digest(spec.model_dump(mode="json", include=include, exclude_defaults=True))  # type: ignore[arg-type]


def _development_addresses(context: RunContext) -> list[str]:
    """Saving settles a new production address. Of a development one nobody is asked, so its links just end."""
    run, task = context.run, context.task
    if run.mode == "production":
        return []
    two_way = task.transfer.destination.action == "sync"
    linked = [task.channel_uid, *([task.source_channel_uid] if two_way else [])]
    return [context.installation.channel(uid).settings.address() for uid in linked]


def _adopt_write_back(ledger: Ledger, spec: Transfer, code: str) -> None:
    """Records that were sent before get it too, and are not sent again for that."""
    digest = _of(spec, {"write_back": True}) if spec.write_back else None
    selects = (select for place, select in selects_of(spec).items() if place[0] == "write_back")
    if code and any(in_python(expressions.called(select)) for select in selects):
        digest = f"{digest}:{code}"
    if digest != ledger.head.write_back:
        owing = "present AND status NOT IN ('new', 'excluded') OR status = 'excluded' AND link IS NOT NULL"
        mark, which = ("'due'", owing) if digest else ("CAST(NULL AS VARCHAR)", "write_back IS NOT NULL")
        ledger.store(f"SELECT * REPLACE ({mark} AS write_back) FROM {ledger.where(which)}")
        ledger.commit(write_back=digest)


def adopt_revision(ledger: Ledger, task: Task, params: Params, code: str = "") -> None:
    """`code` is a digest of the Python functions' code, if the task calls any."""
    head, spec = ledger.head, task.transfer
    ends = [task.source_channel_uid, task.channel_uid, *_development_addresses(ledger.context)]
    fixed = [*ends, spec.destination.object, spec.destination.action, spec.key]
    target = _digest([*fixed, spec.source.object] if spec.destination.action == "sync" else fixed)
    if head.written and head.target != target and head.scope != head.task_uid:
        # A draft is there to be changed, so the development ledger starts afresh.
        ledger.change(transitions.erased, "true")
        rewrite_pages(ledger)
        ledger.commit(written=False, cursor=None)
        head = ledger.head
    # Saving refuses this edit too, but cannot see a first write that is just about to happen.
    if head.written and head.target != target:
        now = f" The key is now {', '.join(spec.key)}." if spec.key else ""
        raise InvalidTask(
            f"The task's source channel, destination, action or key changed after it had written.{now} "
            'Change it back, or create a new task. If the source\'s own key has changed, name the former one in "key".'
        )
    _adopt_write_back(ledger, spec, code)
    values = _of(spec, {"mapping": True, "reverse_mapping": True, "children": True, "source": _NOTATION})
    revision = f"{values}:{_of(spec, {'where': True, 'delete_when': True, 'lookups': True, 'source': _SELECTION})}"
    if spec.source.incremental and spec.read_params:
        # A position in one region's rows says nothing about another's.
        revision += f":{_digest({name: params.get(name) for name in spec.read_params})}"
    revision += f":{code}" if code else ""
    if (head.mapping, head.target) == (revision, target):
        return
    resends = head.mapping and not head.mapping.startswith(values) and spec.on_mapping_change == "resend"
    # A sync remembers what it has read and not what it has sent, so only the destination tells what now differs.
    if resends or (code and head.mapping and not head.mapping.endswith(code) and spec.destination.action == "sync"):
        ledger.change(transitions.restarted, "present AND held IS NULL AND status <> 'excluded'")
    if code:
        # These spare a run its reading for as long as the task stays the same, and the code is no part of the task.
        captured = head.captured and head.captured.model_copy(update={"under": ""})
        ledger.commit(last_read=None, known_files=None, captured=captured, salts=[])
    # Without a cursor the source is read in full, once.
    ledger.commit(mapping=revision, target=target, cursor=None if head.mapping else head.cursor)
