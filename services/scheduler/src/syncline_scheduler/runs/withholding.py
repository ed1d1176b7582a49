"""A run's lists from before its task masked a field. Any of their values and messages may hold that field's value."""

from typing import Any

from syncline_common.security.masks import WITHHELD
from syncline_common.security.redaction import HIDDEN
from syncline_common.specs.masking import masks_more
from syncline_common.stores.run_models import Run
from syncline_common.stores.run_pages import RunPage
from syncline_common.stores.tasks import Task

_KEPT = {"table", "task", "chunk", "key", "origin", "code", "field", "action", "kind"}


def predates_mask(page: RunPage, run: Run, task: Task) -> bool:
    mask = task.in_mode(run.mode).mask
    if page.mask is None:
        return bool(mask) and run.task_version != task.version
    return masks_more(mask, page.mask)


def withheld(item: dict[str, Any]) -> dict[str, Any]:
    """It still says what became of which record, and in which fields."""
    return {name: value if name in _KEPT or value is None else _hidden(name, value) for name, value in item.items()}


def _hidden(name: str, value: Any) -> Any:
    if name in ("changes", "fields"):
        return list(map(withheld, value))
    if name in ("read", "written") and isinstance(value, dict):
        return dict.fromkeys(value, HIDDEN)
    return WITHHELD if name in ("message", "reason") else HIDDEN
