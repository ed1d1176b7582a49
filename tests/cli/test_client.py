import subprocess
import sys
from typing import get_type_hints

import pytest

from syncline import replies
from syncline_common.stores import run_items, run_models
from syncline_scheduler.catalog import models as catalog
from syncline_scheduler.runs import models
from syncline_tracer import views

SERVED_AS = {
    "Run": models.RunView,
    "Runs": models.RunList,
    "Totals": models.Totals,
    "Task": catalog.TaskView,
    "Changes": catalog.Changes,
    "Applied": catalog.Applied,
    **{name: getattr(views, name) for name in ("Failure", "Content", "Trace", "Diff", "Hop", "Record")},
    **{name: getattr(run_models, name) for name in ("Counts", "Chunks", "RunOptions")},
    **{name: getattr(run_items, name) for name in ("FailedRecord", "Previewed")},
}


@pytest.mark.parametrize("name", SERVED_AS)
def test_a_typed_reply_promises_only_keys_that_the_server_sends(name):
    sent = {field for field, about in SERVED_AS[name].model_fields.items() if not about.exclude}
    assert set(get_type_hints(getattr(replies, name))) <= sent


def test_importing_syncline_loads_no_library_and_the_client_only_httpx():
    code = "import sys, syncline; print(*sys.modules); syncline.Client; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    bare, with_client = (set(line.split()) for line in done.stdout.splitlines())
    assert {"httpx", "typer", "rich"}.isdisjoint(bare)
    assert {"duckdb", "pyarrow", "pydantic", "typer", "fastapi"}.isdisjoint(with_client)
