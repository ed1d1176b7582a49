"""What `apply --draft` may change. Production goes on as it was."""

from syncline_common.specs.channel import ChannelSpec
from syncline_common.specs.job import Job
from syncline_common.specs.task import TaskSpec
from syncline_common.stores.tasks import Draft
from syncline_common.time.clock import MILLISECOND


def draft_of(spec: TaskSpec, channel_uids: dict[str, str]) -> Draft:
    draft = Draft(spec=spec, resource_size=spec.resource_size, timeout_ms=spec.timeout // MILLISECOND)
    if not isinstance(spec, Job):
        draft.source_channel_uid = channel_uids[spec.source.channel]
        draft.channel_uid = channel_uids[spec.destination.channel]
    return draft


def at_rest(spec: TaskSpec) -> TaskSpec:
    """What stands for the published version of a task that has none yet: no timer or webhook starts it."""
    return spec.model_copy(update={"enabled": False})


def changes_production(saved: str | None, spec: ChannelSpec) -> bool:
    """`saved` is the channel's JSON. A channel has no draft but its `development` settings."""
    old = ChannelSpec.model_validate_json(saved) if saved else None
    return old is None or (old.type, old.settings) != (spec.type, spec.settings)
