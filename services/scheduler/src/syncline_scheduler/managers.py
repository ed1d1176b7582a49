"""A task's `managers` narrow which operators may edit, run and steer it.

They do not bind admins, who could give themselves a token of any name.
"""

from collections.abc import Mapping

from syncline_common.security.auth import allows
from syncline_common.service.problems import Problem
from syncline_common.specs.task import TaskSpec
from syncline_common.stores.deliveries import Deliveries
from syncline_common.stores.mongo import Database
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Tasks
from syncline_common.stores.tokens import Token


def manages(caller: Token, task: TaskSpec) -> bool:
    return allows(caller.role, "admin" if task.managers and caller.name not in task.managers else "operator")


def only_managers(task: TaskSpec) -> str:
    return f'"{task.id}" is managed by {", ".join(task.managers)}. Ask one of them, or an admin'


async def require_manager(db: Database, caller: Token, named: Mapping[str, str]) -> None:
    """Of the task that a route's path names, itself or by one of its runs. What is not there is the route's 404."""
    if caller.role != "operator":
        return
    workspace, task = caller.workspace, None
    if "task_id" in named:
        task = await Tasks(db).named(workspace, named["task_id"])
    elif run_id := named.get("run_id"):
        # A webhook's run has its id before it is queued. Runs come second, because that is where it moves to.
        run = await Deliveries(db).without_body(run_id, workspace) or await Runs(db).get(run_id, workspace)
        task = await Tasks(db).get(run.task_uid, workspace) if run else None
    if task and task.owner_uid:
        task = await Tasks(db).get(task.owner_uid) or task
    if task and not manages(caller, task.spec):
        raise Problem(403, f"The task {only_managers(task.spec)}.")
