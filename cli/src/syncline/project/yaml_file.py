"""Reads one YAML file into plain values, and remembers where each one stands.

ruamel.yaml parses, but the values are made here, because its own would turn 007 into 7 and 1.10 into 1.1.
"""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from syncline_common.specs.values import plain_scalar
from syncline_common.specs.yaml_limits import MAX_DEPTH, MAX_VALUES, PastALimit, bounded_yaml
from syncline_common.specs.yaml_spaces import misplaced_space

MAX_BYTES = 512 * 1024
MAX_CHARACTERS = 4 * MAX_BYTES
"""Counted with every alias spelled out, as is MAX_VALUES."""

Place = tuple[str | int, ...]

_CORE = "tag:yaml.org,2002:"
_TAGS = {_CORE + name for name in ("str", "int", "float", "bool", "null", "timestamp", "value", "merge", "map", "seq")}
VARIABLE = re.compile(r"\$(\$?)\{([^{}]*)\}")
_BRACES_IN_DEFAULT = re.compile(r"(?<!\$)\$\{\w+:-[^{}]*\{")
_ONLY_NAMES = (
    "only a name can stand in ${…}, or NAME:-default with no braces in the default. "
    "Write $${…} for those very characters."
)
_BLANK_START = "this block of text begins with a line that has only spaces. Remove that line."
_TOO_DEEP = f"this is nested more than {MAX_DEPTH} levels deep, or an alias holds itself."


@dataclass(frozen=True, order=True)
class Fault:
    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


@dataclass
class YamlFile:
    name: str
    """Its path from the project's folder."""
    content: dict[str, Any] = field(default_factory=dict, repr=False)
    lines: dict[Place, int] = field(default_factory=dict)
    filled_in: dict[str, str] = field(default_factory=dict, repr=False)
    """The variables that it uses, with their values. Any may be a secret."""
    unset: set[str] = field(default_factory=set)
    faults: list[Fault] = field(default_factory=list)

    def line_of(self, place: Sequence[str | int]) -> int:
        """For a key that the file lacks, the line of what should hold it."""
        known = (self.lines.get(tuple(place[:length])) for length in range(len(place), 0, -1))
        return next(filter(None, known), 1)

    def refuse(self, line: int, message: str) -> None:
        self.faults.append(Fault(self.name, line, message))


class Unreadable(Exception):
    def __init__(self, line: int, message: str) -> None:
        self.line, self.message = line, message


def read_yaml(
    folder: Path, name: str, variables: Mapping[str, str] | None, unquoted: Callable[[str], Any] = plain_scalar
) -> YamlFile:
    """Without `variables`, `${NAME}` stays as it is. `unquoted` reads what looks like a number, boolean or date."""
    file = YamlFile(name)
    try:
        root = compose(_text_of(folder / name))
        content = None if root is None else _Reader(file, variables, unquoted).value(root, ())
        if not isinstance(content, dict | None):
            raise Unreadable(1, "the file must hold `key: value` lines.")
        file.content = content or {}
    except Unreadable as error:
        file.refuse(error.line, error.message)
    return file


def as_typed(text: str) -> dict[str, Any]:
    """The values of a file that `read_yaml` accepts, with no variable filled in. Raises Unreadable."""
    root = compose(text)
    return {} if root is None else _Reader(YamlFile(""), None, plain_scalar).value(root, ()) or {}


def _text_of(path: Path) -> str:
    try:
        if not path.is_file():
            raise Unreadable(1, "this is not a file, or a link to one that is gone.")
        if path.stat().st_size > MAX_BYTES:
            raise Unreadable(1, f"the file is larger than {MAX_BYTES // 1024} KB.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise Unreadable(error.object.count(b"\n", 0, error.start) + 1, "this is not UTF-8. Save it so.") from None
    except OSError as error:
        raise Unreadable(1, f"the file cannot be read: {error.strerror}.") from None


def compose(text: str) -> Node | None:
    if space := misplaced_space(text):
        raise Unreadable(space[0], f"{space[1]}.")
    try:
        with warnings.catch_warnings(action="ignore"):  # its warnings quote the line, which may hold a secret
            root: Node | None = bounded_yaml().compose(text)
    except PastALimit as error:
        raise Unreadable(error.problem_mark.line + 1, f"{error.problem}.") from None
    except MarkedYAMLError as error:
        if error.problem_mark is None:  # for this one fault, ruamel.yaml has a context alone
            raise Unreadable(error.context_mark.line + 1, _BLANK_START) from None
        line = error.problem_mark.line + 1
        problem = re.sub(r"(alias|handle) .*", r"\1", str(error.problem))  # the name may be an unquoted password
        start = error.context_mark.line + 1 if error.context_mark else line
        context = f" ({error.context}, from line {start})" if start != line else ""
        advice = "Indent with spaces, and put quotes around a value that has `: ` or `{`, or starts with a symbol."
        raise Unreadable(line, f"this is not valid YAML: {problem}{context}. {advice}") from None
    except (YAMLError, AssertionError, ValueError):  # the last two come from an odd %YAML line or escape
        raise Unreadable(1, "this is not valid YAML: it has a control character, or a wrong directive.") from None
    except RecursionError:
        raise Unreadable(1, _TOO_DEEP) from None
    return root


class _Reader:
    def __init__(self, file: YamlFile, variables: Mapping[str, str] | None, unquoted: Callable[[str], Any]) -> None:
        self._file, self._variables, self._unquoted = file, variables, unquoted
        self._values = self._characters = 0

    def value(self, node: Node, place: Place, depth: int = 0) -> Any:
        self._admit(node, depth)
        if isinstance(node, MappingNode):
            return self._mapping(node, place, depth + 1)
        if isinstance(node, SequenceNode):
            self._file.lines.update({(*place, index): _line(item) for index, item in enumerate(node.value)})
            return [self.value(item, (*place, index), depth + 1) for index, item in enumerate(node.value)]
        if node.tag == _CORE + "str":
            if self._variables is not None and _BRACES_IN_DEFAULT.search(node.value):
                self._file.refuse(_line(node), _ONLY_NAMES)
            return VARIABLE.sub(lambda use: self._fill_in(use, _line(node)), node.value)
        return self._unquoted(node.value)

    def _admit(self, node: Node, depth: int) -> None:
        self._values += 1
        self._characters += len(node.value)
        if depth > MAX_DEPTH:
            raise Unreadable(_line(node), _TOO_DEEP)
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limits = f"{MAX_VALUES:,} values or {MAX_CHARACTERS // 2**20} MB"
            raise Unreadable(_line(node), f"with its aliases spelled out, the file has more than {limits}.")
        if isinstance(node, ScalarNode):
            try:  # as in JSON, two escapes may make one character
                node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16")
            except UnicodeDecodeError:
                raise Unreadable(_line(node), "a \\u escape names half of a character. Add its other half.") from None
        if node.tag not in _TAGS:
            raise Unreadable(_line(node), "YAML tags are not read. Put quotes around a value that starts with `!`.")

    def _mapping(self, node: MappingNode, place: Place, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            self._admit(key, depth)
            if not isinstance(key, ScalarNode):
                raise Unreadable(_line(key), "a key must be text. Put quotes around a value that starts with `{`.")
            if key.tag == _CORE + "merge":
                for other in value.value if isinstance(value, SequenceNode) else [value]:
                    if not isinstance(other, MappingNode):
                        raise Unreadable(_line(key), "`<<` takes a mapping, or a list of them.")
                    merged = self.value(other, (*place, "<<"), depth) | merged
            elif key.value in own:
                first = self._file.lines[(*place, key.value)]
                self._file.refuse(_line(key), f'"{key.value}" is already set on line {first}. Keep one of them.')
            else:
                self._file.lines[(*place, key.value)] = _line(key)
                own[key.value] = self.value(value, (*place, key.value), depth)
        return merged | own

    def _fill_in(self, use: re.Match[str], line: int) -> str:
        escaped, inside = use.groups()
        if self._variables is None:
            return use[0]
        if escaped:
            return use[0][1:]
        name, has_default, default = inside.partition(":-")
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            self._file.refuse(line, _ONLY_NAMES)
        elif has_default and not self._variables.get(name):
            return default
        elif name not in self._variables:
            self._file.unset.add(name)
            self._file.refuse(line, f"${{{name}}} is not set. Set it in the environment, or in the project's .env.")
        else:
            self._file.filled_in[name] = self._variables[name]
        return self._variables.get(name, "")


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1
