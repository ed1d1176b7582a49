"""The fields of an XML record: its attributes, its children, and the paths that the task names."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from html import escape
from operator import or_
from typing import Any, NamedTuple

from lxml import etree

from syncline_common.names import folded
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import SEVERAL, Field
from syncline_connectors.kit.formats.xml.events import Element, Path
from syncline_connectors.kit.formats.xml.survey import Shape
from syncline_connectors.protocol import ReadRequest

ALL = "[*]"
_LETTER = r"\w.\x80-\U0010ffff-"
r"""Of a name. `\w` alone lacks accents that are characters of their own, and the vowels of Hindi and Thai."""
_PATH = re.compile(f"(?P<elements>.*?)(?:(?:^|/)@(?P<attribute>[:{_LETTER}]+))?")
_SPACE = " \t\r\n"
_to_json = partial(json.dumps, ensure_ascii=False, separators=(",", ":"))


class Several(Exception):
    """A path that should lead to one value leads to more."""


class Column(NamedTuple):
    field: Field
    of: Callable[[Element], str | None]


def columns_of(shapes: dict[Path, Shape], records: Sequence[Path], request: ReadRequest) -> Iterator[Column]:
    """The task's `img[1]` makes `img` a list even on a day when no record has two."""
    record, indexed = reduce(or_, (shapes[path] for path in records)), set(map(folded, request.indexed))
    names = [f"@{name}" if name in record.children else name for name in record.attributes]
    for name in names:
        yield _path(name, f"@{name.removeprefix('@')}", many=False)
    if not record.children:
        yield _path("#text", ".", many=False)

    def child(name: str) -> Column:
        return _path(name, name, many=folded(name) in indexed, repeatable=folded(name) not in indexed)

    holders = {inner[len(outer)] for outer in records for inner in records if inner[: len(outer)] == outer != inner}
    for name in (name for name in record.children if name not in holders):
        shape = reduce(or_, (shapes[*path, name] for path in records if (*path, name) in shapes))
        if shape.children and not shape.prose:
            yield Column(Field(name=name, kind="json", inferred=True), partial(_structures, name))
            continue
        yield child(name)
        for attribute in (attribute for attribute in shape.attributes if attribute != "nil"):
            names.append(f"{name}/@{attribute}")
            yield child(names[-1])
    for name in request.wanted:
        if re.search(r"[/\[@]", name) and name not in names:
            yield _path(name, name.removesuffix(ALL), many=name.endswith(ALL) or folded(name) in indexed)


def tag_for(name: str) -> str:
    """Within a record, a prefix that was kept stands in for its namespace."""
    prefix, _, rest = name.rpartition(":")
    return f"{{{prefix}}}{rest}" if prefix else name


def _name_of(tag: str) -> str:
    return tag.removeprefix("{").replace("}", ":")


def _path(name: str, path: str, *, many: bool, repeatable: bool = False) -> Column:
    parts = _PATH.fullmatch(path)
    elements, attribute = (parts["elements"] or ".", parts["attribute"]) if parts else ("/", None)
    spaces = {prefix: prefix for prefix in re.findall(f"([{_LETTER}]+):", elements)} or None
    try:
        if ".." in elements.split("/"):
            raise SyntaxError
        etree.Element("record").findall(elements, spaces)
    except (SyntaxError, TypeError, KeyError, StopIteration):
        raise InvalidTask(
            f'"{name}" is not a path inside a record. Examples: "details/name", "price/@currency", '
            '"price[@type=\'net\']/amount", "images/url[*]".'
        ) from None

    def of(record: Element) -> str | None:
        found = record.findall(elements, spaces)
        values = [each.get(tag_for(attribute)) for each in found] if attribute else list(map(_text, found))
        if many:
            return _to_json(values) if values else None
        if len(values) > 1 and repeatable:
            return SEVERAL + _to_json(values)
        if len(values) > 1:
            raise Several(
                f'"{name}" occurs {len(values)} times. Write "{name}{ALL}" for all, or "{name}"[1] for the first.'
            )
        return values[0] if values else None

    if many:
        return Column(Field(name=name, kind="list", element="text", inferred=True), of)
    return Column(Field(name=name, inferred=True, repeatable=repeatable), of)


def _text(element: Element) -> str | None:
    """With children, its content as XML."""
    if element.get("nil") in ("true", "1"):
        return None
    text = element.text or ""
    if len(element):
        text = escape(text, quote=False) + "".join(etree.tostring(child, encoding="unicode") for child in element)
    # Spaces at the ends are content, unless a line break among them shows that they are indentation.
    inner = text.strip(_SPACE)
    return inner if text.count("\n") > inner.count("\n") else text


def _structures(name: str, record: Element) -> str | None:
    found = record.findall(tag_for(name))
    return _to_json(list(map(_structure, found))) if found else None


def _structure(element: Element) -> dict[str, Any]:
    """Every element is an object, in a list."""
    members: dict[str, Any] = {f"@{_name_of(name)}": value for name, value in element.items()}
    if not len(element) or any(text and text.strip() for text in [element.text, *(child.tail for child in element)]):
        return members | {"#text": _text(element)}
    for child in element:
        members.setdefault(_name_of(child.tag), []).append(_structure(child))
    return members
