"""Lets one task ask another to send records again."""

from collections.abc import Sequence

from syncline_common.ids import new_uid
from syncline_common.stores.documents import scope_of
from syncline_common.stores.requests import Request, RequestKind
from syncline_executor.ports.context import RunContext

KEYS_PER_REQUEST = 5_000


def ask_to_restart(context: RunContext, task_uid: str, keys: Sequence[str]) -> None:
    """Has another task send these records again."""
    for start in range(0, len(keys), KEYS_PER_REQUEST):
        request = Request(
            workspace=context.run.workspace,
            id=new_uid(),
            task_uid=task_uid,
            scope=scope_of(task_uid, context.run.mode),
            number=0,  # its order among people's requests does not matter
            kind=RequestKind.RESTART,
            keys=list(keys[start : start + KEYS_PER_REQUEST]),
            created_at=context.now(),
        )
        context.installation.put_request(request)
