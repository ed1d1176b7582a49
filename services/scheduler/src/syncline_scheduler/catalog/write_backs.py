"""What saving checks of tasks that write back into one object."""

from collections.abc import Iterator, Sequence

from syncline_common.service.faults import Fault
from syncline_common.specs import write_back
from syncline_common.specs.task import TaskSpec
from syncline_common.specs.transfer import Transfer


def loop_faults(saving: Sequence[TaskSpec], others: Sequence[TaskSpec]) -> Iterator[Fault]:
    """Two tasks that take each other's `synced_at` for an edit would send their records without end."""
    writing = [task for task in [*saving, *others] if isinstance(task, Transfer) and task.write_back]
    own = {task.id for task in saving}
    for task in (task for task in writing if task.id in own):
        for other in (other for other in writing if other is not task and _share_records(task, other)):
            if (sent := write_back.stirred(task, by=other)) and write_back.stirred(other, by=task):
                yield Fault(
                    path=["tasks", task.id, "write_back"],
                    message=f'this task sends "{sent}", which the write-back of {other.id} changes, and the other way '
                    "round, so they would never come to rest. Leave that field out, or do not write synced_at back",
                )


def _share_records(one: Transfer, other: Transfer) -> bool:
    """Tasks that each select some records may never meet."""
    same = (one.source.channel, one.source.object) == (other.source.channel, other.source.object)
    return same and not all(task.where or task.source.filter for task in (one, other))
