"""YAML, for exporting a project and for the few settings that no form can hold."""

import io
import json
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import AliasEvent
from ruamel.yaml.representer import RoundTripRepresenter

from syncline_common.specs.values import plain_scalar
from syncline_common.specs.yaml_limits import PastALimit, bounded_yaml
from syncline_common.specs.yaml_spaces import misplaced_space

MAX_CHARACTERS = 32_000
"""Other pages wait while it is parsed."""


class _AsTyped(SafeConstructor):
    """Reads values as a project's files are read. ruamel.yaml's own would turn 007 into 7, and respell a time."""


for _tag in ("int", "float", "timestamp"):
    _AsTyped.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda own, node: plain_scalar(own.construct_scalar(node)))


class _ForPeople(RoundTripRepresenter):
    def represent_text(self, text: str) -> Any:
        """A query keeps its lines. A block cannot hold every character, nor spaces and blank lines at its edges."""
        as_block = (
            "\n" in text and re.fullmatch(r"\S(.*\S)?\n?", text, re.DOTALL) and text.replace("\n", "").isprintable()
        )
        style = None if text.isprintable() else "|" if as_block and not self.default_flow_style else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=style)


_ForPeople.add_representer(str, _ForPeople.represent_text)


def dump(value: Any, *, inline: bool = False) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.Representer, yaml.width, yaml.default_flow_style = _ForPeople, 2**20, inline
    yaml.brace_single_entry_mapping_in_flow_sequence = True
    if not inline:
        yaml.indent(mapping=2, sequence=4, offset=2)
    # Through JSON, so that no two parts are one object, which would be written as an alias.
    yaml.dump(json.loads(json.dumps(value)), text)
    return re.sub(r"(?<=\n)\.\.\.\n\Z", "", text.getvalue())


def dump_inline(value: Any) -> str:
    """As it would stand between brackets."""
    return dump([value], inline=True).strip()[1:-1]


def escaped(value: Any) -> Any:
    """`apply` fills in `${NAME}`, so a text that has those very characters doubles the dollar."""
    if isinstance(value, dict):
        return {key: escaped(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(escaped, value))
    return re.sub(r"\$(?=\{[^{}]*\})", "$$", value) if isinstance(value, str) else value


def task_file(spec: dict[str, Any]) -> str:
    return dump(escaped(spec))


def project_files(exported: dict[str, Any]) -> dict[str, str]:
    """The texts of what the API exports, by their names in a project."""
    files = {"syncline.yaml": dump(exported["workspace"])}
    for kind in ("channels", "tasks"):
        files |= {f"{kind}/{name}.yaml": dump(content) for name, content in exported[kind].items()}
    if exported["variables"]:
        unset = "".join(f"# {name}=\n" for name in exported["variables"])
        files[".env.example"] = f"# Copy this to .env, and give each credential without the #.\n{unset}"
        files[".gitignore"] = ".env\n"
    return files


def load(text: str) -> Any:
    """Raises ValueError. Its message never quotes the text, which may hold a credential."""
    if len(text) > MAX_CHARACTERS:
        raise ValueError(
            f"this is longer than {MAX_CHARACTERS:,} characters. Put it into a project's file, and apply that"
        )
    if space := misplaced_space(text):
        raise ValueError(f"in line {space[0]}, {space[1]}")
    try:
        if any(isinstance(event, AliasEvent) for event in bounded_yaml().parse(text)):
            raise ValueError
        yaml = bounded_yaml()
        yaml.Constructor = _AsTyped
        value = json.loads(json.dumps(yaml.load(text)))
        json.dumps(value, ensure_ascii=False).encode()  # refuses half of a surrogate pair
        return value
    except PastALimit as error:
        raise ValueError(error.problem) from None
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError(f"this is not plain YAML{f': see line {mark.line + 1}' if mark else ''}") from None
