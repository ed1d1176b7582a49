"""Takes runs away from executors that have gone silent."""

from datetime import datetime
from typing import Any

from syncline_common.codes import RunCode
from syncline_common.service import telemetry
from syncline_common.service.runtime import Runtime
from syncline_common.stores.run_models import Error, Run, Status
from syncline_common.stores.runs import Runs
from syncline_scheduler.periodic import isolated
from syncline_scheduler.runs.queue import CANCELLED, announce_status


async def rescue_lapsed(runtime: Runtime, now: datetime, max_rescues: int) -> None:
    async for run in Runs(runtime.db).lapsed():
        with isolated("rescue run", run.id):
            after = run.model_copy(update=_fate(run, now, max_rescues))
            if await Runs(runtime.db).rescue(run, after):
                telemetry.RUNS_RESCUED.inc()
                await announce_status(runtime, after)


def _fate(run: Run, now: datetime, max_rescues: int) -> dict[str, Any]:
    if not run.cancel_requested and run.rescues < max_rescues:
        # It keeps its number, and so its place ahead of the task's later runs.
        return {"status": Status.QUEUED, "rescues": run.rescues + 1}
    phases = [
        phase.model_copy(update={"status": "failed"}) if phase.status == "running" else phase for phase in run.phases
    ]
    message = (
        f"The run lost its executor, and was started again {run.rescues} times in vain. "
        "Look in the executors' logs, and check whether they run out of memory."
    )
    lost = Status.FAILED, Error(code=RunCode.EXECUTOR_LOST, message=message)
    status, error = (Status.CANCELLED, CANCELLED) if run.cancel_requested else lost
    return {"status": status, "error": error, "ended_at": now, "phases": phases}
