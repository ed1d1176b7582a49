"""Keeps an expression that is only a number, true or false a text on its way from YAML to SQL."""

import json
from collections.abc import Iterator
from typing import Any

from syncline.project.yaml_file import Place, YamlFile


def keep_expressions_as_typed(task: YamlFile) -> None:
    for holder, place in _expressions(task.content):
        written = holder[place[-1]]
        if isinstance(written, bool | int | float):
            holder[place[-1]] = json.dumps(written)


def _expressions(task: dict[str, Any]) -> Iterator[tuple[Any, Place]]:
    yield from ((task, (key,)) for key in ("where", "delete_when") if key in task)
    if isinstance(mapping := task.get("mapping"), dict):
        yield from ((mapping, ("mapping", name)) for name in mapping)
    if isinstance(checks := task.get("checks"), list):
        yield from ((checks, ("checks", index)) for index in range(len(checks)))
