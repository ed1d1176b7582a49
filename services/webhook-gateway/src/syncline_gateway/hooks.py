"""Finds the task behind a webhook URL."""

import logging
from dataclasses import dataclass, field
from datetime import datetime

from syncline_common.security.hook_keys import HookKey, accepted, open_keys
from syncline_common.security.policy.policy import Denied, Policy
from syncline_common.security.vault import WrongKey
from syncline_common.service.meter import TokenBucket
from syncline_common.service.problems import Problem
from syncline_common.service.runtime import Runtime
from syncline_common.specs.secret_file import SecretFile, revealed
from syncline_common.specs.webhook import CHANNEL_TYPE, Webhook, standard_key
from syncline_common.stores.store import Stored
from syncline_common.stores.tasks import Task, Tasks
from syncline_gateway.coalescing import Coalescer

log = logging.getLogger(__name__)
MOST_REMEMBERED = 10_000


@dataclass(frozen=True)
class Hook:
    task: Task
    webhook: Webhook
    keys: list[HookKey]
    pushes: bool
    """Whether a body holds records."""
    bucket: TokenBucket
    stored: object = field(repr=False)


class Hooks:
    """MongoDB is asked for every call. Only the work of reading an unchanged answer is saved."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._lookups = Coalescer(self._look_up)
        self._known: dict[str, Hook] = {}

    async def find(self, name: str) -> Hook:
        # A task with another schedule keeps its URL for the day that it takes calls again.
        if (hook := await self._lookups.next(name)) and hook.task.spec.schedule == "webhook":
            return hook
        raise Problem(404, "No task has this webhook URL. A task's current one is its webhook_url.")

    def secrets(self, hook: Hook, now: datetime) -> list[str]:
        """Those that a call may be signed with. The file of one that has been replaced may be gone already."""
        found = []
        for key in accepted(hook.keys, hook.webhook.overlap, now):
            try:
                found.append(key.secret if isinstance(key.secret, str) else self._mounted(hook, key.secret))
            except (Denied, ValueError) as error:
                if key.replaced_at is None:
                    log.warning("The webhook secret of %s cannot be used: %s", hook.task.id, error)
                    raise _no_secret("its secret file, of which the gateway's log says more") from None
        return found

    def _mounted(self, hook: Hook, file: SecretFile) -> str:
        secret = revealed(file, Policy.of(self._runtime.settings, hook.task.workspace))
        if hook.webhook.verify == "standard":
            standard_key(secret)
        return secret

    async def _look_up(self, name: str) -> Hook | None:
        found = await Tasks(self._runtime.db).behind_hook(name)
        known = self._known.pop(name, None)
        if not found:
            return None
        if len(self._known) >= MOST_REMEMBERED:
            del self._known[next(iter(self._known))]
        self._known[name] = known if known and known.stored == found else self._read(found, known)
        return self._known[name]

    def _read(self, stored: tuple[Stored, str | None], before: Hook | None) -> Hook:
        task, pushes = Task.load(stored[0]), stored[1] == CHANNEL_TYPE
        try:
            keys = open_keys(self._runtime.vault, task.workspace, task.hook_keys)
        except WrongKey:
            raise _no_secret("SYNCLINE_SECRET_KEY") from None
        return Hook(
            task, task.spec.webhook or Webhook(), keys, pushes, before.bucket if before else TokenBucket(), stored
        )


def _no_secret(to_check: str) -> Problem:
    detail = f"The gateway cannot read this webhook's secret. The operator must check {to_check}."
    return Problem(503, detail, headers={"Retry-After": "60"})
