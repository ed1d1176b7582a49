"""A task is the unit that runs."""

from typing import Annotated

from pydantic import Discriminator, Tag

from syncline_common.specs.job import Job
from syncline_common.specs.tables import Tables
from syncline_common.specs.transfer import Transfer


def model_for(written: object) -> type[Transfer] | type[Job] | type[Tables]:
    """A task with steps is a job, and one with `source.objects` is for many tables."""
    if not isinstance(written, dict):
        return type(written) if isinstance(written, Job | Tables) else Transfer
    source = written.get("source")
    return Job if "steps" in written else Tables if isinstance(source, dict) and "objects" in source else Transfer


TaskSpec = Annotated[
    Annotated[Transfer, Tag("Transfer")] | Annotated[Job, Tag("Job")] | Annotated[Tables, Tag("Tables")],
    Discriminator(lambda written: model_for(written).__name__),
]
