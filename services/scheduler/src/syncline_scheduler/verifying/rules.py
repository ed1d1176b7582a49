"""Which tasks can be verified, and what such a run is like."""

from syncline_common.specs.job import Job
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.channels import Channels
from syncline_common.stores.mongo import Database
from syncline_common.stores.run_models import RunOptions
from syncline_common.stores.tasks import Task
from syncline_connectors import registry


def options_for(
    *, repair: bool = False, sample: int | None = None, allow_removals: bool = False, allow_changes: bool = False
) -> RunOptions:
    lifted = {"allow_removals": allow_removals, "allow_changes": allow_changes}
    return RunOptions(purpose="verify", dry_run=not repair, full=True, limit=None, sample=sample, **lifted)


async def refusal(db: Database, task: Task) -> str | None:
    """Of many tables, each one's run says so for itself."""
    if isinstance(task.spec, Job):
        return "A job has no destination. Verify the tasks that it runs."
    source, destination = [await Channels(db).get(uid or "") for uid in (task.source_channel_uid, task.channel_uid)]
    if not (source and destination and isinstance(task.spec, Transfer)):
        return None
    return registry.why_unverifiable(task.spec, *(registry.connector_for(it.type) for it in (source, destination)))
