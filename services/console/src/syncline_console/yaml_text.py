"""YAML, for exporting a task and for the few settings that no form can hold."""

import io
import json
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import AliasEvent

from syncline_common.specs.values import plain_scalar
from syncline_common.yaml_spaces import misplaced_space


class _AsTyped(SafeConstructor):
    """Reads values as a project's files are read. ruamel.yaml's own would turn 007 into 7, and respell a time."""


for _tag in ("int", "float", "timestamp"):
    _AsTyped.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda own, node: plain_scalar(own.construct_scalar(node)))


def dump(value: Any) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 2**16
    yaml.indent(mapping=2, sequence=4, offset=2)
    # Through JSON, so that no two parts are one object, which would be written as an alias.
    yaml.dump(json.loads(json.dumps(value)), text)
    return text.getvalue().removesuffix("...\n")


def task_file(spec: dict[str, Any]) -> str:
    """`apply` fills in `${NAME}`, so such a text is escaped."""
    return re.sub(r"\$(?=\{[^{}\n]*\})", "$$", dump(spec))


def load(text: str) -> Any:
    """Raises ValueError. Its message never quotes the text, which may hold a credential."""
    if space := misplaced_space(text):
        raise ValueError(f"in line {space[0]}, {space[1]}")
    try:
        if any(isinstance(event, AliasEvent) for event in YAML(typ="safe", pure=True).parse(text)):
            raise ValueError
        yaml = YAML(typ="safe", pure=True)
        yaml.Constructor = _AsTyped
        return json.loads(json.dumps(yaml.load(text)))
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError(f"this is not plain YAML{f': see line {mark.line + 1}' if mark else ''}") from None
