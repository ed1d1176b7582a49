import pytest
from rich.console import Console

from syncline.render.tables import of_run


@pytest.mark.parametrize(("dry_run", "outcome"), [(False, "20 created"), (True, "20 to create")])
def test_a_dry_run_does_not_say_that_a_table_was_written(dry_run, outcome):
    counts = {"read": 20, "created": 20, "modified": 0, "removed": 0, "failed": 0}
    table = {"name": "orders", "status": "success", "counts": counts, "runs": [], "error": None, "waiting": 0}
    console = Console(width=120, record=True)
    console.print(*of_run([table], dry_run=dry_run))
    assert outcome in console.export_text()
