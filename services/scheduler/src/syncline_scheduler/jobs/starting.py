"""Checks the parameters that a run is started with."""

from syncline_common.service.problems import Problem
from syncline_common.specs.parameters import DATES, READ_ONLY
from syncline_common.specs.params import ParamError, Params
from syncline_common.specs.run_params import RunParams, as_declared
from syncline_common.stores.documents import Mode
from syncline_common.stores.mongo import Database
from syncline_common.stores.run_models import Given
from syncline_common.stores.tasks import Task, Tasks
from syncline_common.stores.workspaces import Workspaces
from syncline_common.time import clock
from syncline_scheduler.catalog.wording import suggestion
from syncline_scheduler.jobs.checks import period_fault
from syncline_scheduler.jobs.family import Family, specs_in


async def load_family(db: Database, workspace: str, mode: Mode) -> Family:
    return Family(specs_in(await Tasks(db).active(workspace), mode))


async def accept_params(db: Database, task: Task, values: Params, mode: Mode = "production") -> Given:
    """Raises a Problem for a parameter that the task neither declares nor is passed, or a value that cannot be."""
    spec = task.in_mode(mode).spec
    defaults = spec.static_params(mode == "development")
    if strangers := sorted(values.keys() - defaults.keys()):
        known = (await load_family(db, task.workspace, mode)).settable(spec) - READ_ONLY
        for name in strangers:
            if name not in known:
                advice = suggestion(name, known, "parameters")
                raise Problem(422, f'The task "{task.id}" has no parameter "{name}". {advice}')
    try:
        assigned = {name: as_declared(name, value, defaults.get(name)) for name, value in values.items()}
    except ParamError as error:
        raise Problem(422, f"The parameter {error}.") from None
    if values.keys() & DATES:
        zone = (await Workspaces(db).load(task.workspace)).spec.timezone
        if fault := period_fault(spec, RunParams(defaults, assigned, clock.now(), zone)):
            raise Problem(422, fault)
    return Given(assigned=assigned)
