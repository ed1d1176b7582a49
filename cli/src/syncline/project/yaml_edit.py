"""Changes the values of a YAML text, and leaves its comments and every other character as they are.

ruamel.yaml's round trip indents the whole file anew, and drops the comments of what it replaces.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any, Literal

from ruamel.yaml import YAML
from ruamel.yaml.nodes import CollectionNode, MappingNode, Node

from syncline.project.yaml_file import Place, Unreadable, as_typed, compose
from syncline_console.yaml_text import dump, dump_inline

Step = tuple[Literal["set", "insert", "remove"], Place, Any]
Span = tuple[int, int]
_LONGEST_INLINE = 60


def edited(text: str, wanted: dict[str, Any]) -> str:
    """`wanted` is as `as_typed` gives it. A value that an alias shares can only change by writing the file anew."""
    text = text if text.endswith("\n") or not text else f"{text}\n"
    if not (present := as_typed(text)) and compose(text) is None:
        return text + dump(wanted) if wanted else text
    with suppress(Unreadable, LookupError):
        changed = text
        for step in _steps(present, wanted, ()):
            changed = _after(changed, *step)
        if _spelled(as_typed(changed)) == _spelled(wanted) and _remarks(changed) == _remarks(text):
            return changed
    return "".join(f"{text[start:end]}\n" for start, end in _comments(text)) + dump(wanted)


def _spelled(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _steps(old: Any, new: Any, place: Place) -> Iterator[Step]:
    """What is added comes first, so that no collection is ever empty. An inserted key names the one before it."""
    if _spelled(old) == _spelled(new):
        return
    if old and new and isinstance(old, dict) and isinstance(new, dict):
        for before, key in zip([None, *new], new, strict=False):
            if key in old:
                yield from _steps(old[key], new[key], (*place, key))
            else:
                yield "insert", (*place, list(old)[-1] if before is None else before), {key: new[key]}
        yield from (("remove", (*place, key), None) for key in old if key not in new)
    elif old and new and isinstance(old, list) and isinstance(new, list):
        matcher = SequenceMatcher(None, list(map(_spelled, old)), list(map(_spelled, new)), autojunk=False)
        for _, start, end, new_start, new_end in reversed(matcher.get_opcodes()):
            paired = min(end - start, new_end - new_start)
            for item in reversed(new[new_start + paired : new_end]):
                yield "insert", (*place, end - 1), [item]
            yield from (("remove", (*place, index), None) for index in reversed(range(start + paired, end)))
            for offset in range(paired):
                yield from _steps(old[start + offset], new[new_start + offset], (*place, start + offset))
    else:
        yield "set", place, new


def _after(text: str, action: str, place: Place, value: Any) -> str:
    holder = compose(text)
    for part in place[:-1]:
        holder = _children(holder)[part][1]
    children = _children(holder)
    assert isinstance(holder, CollectionNode)
    spans = [(_entry_start(text, holder, first), _end(text, first, last)) for first, last in children.values()]
    index = -1 if place[-1] == -1 else _position(list(children), place[-1])
    if action == "insert":
        return _inserted(text, holder, spans, index, value)
    start, end = spans[index]
    if action == "remove":
        if holder.flow_style or text[_line_start(text, start) : start].strip():
            last = index + 1 == len(spans)
            return _spliced(text, (spans[index - 1][1], end) if last else (start, spans[index + 1][0]), "")
        return _spliced(text, (_line_start(text, start), text.index("\n", end) + 1), "")
    node = children[place[-1]][1]
    span, block = (node.start_mark.index, end), dump(value).removesuffix("\n")
    if holder.flow_style:
        return _spliced(text, span, dump_inline(value))
    new = dump_inline(value) if isinstance(value, dict | list) else block
    follows_its_key = text[slice(*span)] and "\n" not in text[start:end]
    if follows_its_key and "\n" not in new and (new == block or len(new) <= _LONGEST_INLINE):
        return _spliced(text, span, new)
    return _rewritten(text, spans[index], place, value)


def _position(keys: list[str | int], key: str | int) -> int:
    return {each: index for index, each in enumerate(keys)}[key]


def _rewritten(text: str, span: Span, place: Place, value: Any) -> str:
    entry = [value] if isinstance(place[-1], int) else {place[-1]: value}
    start, end = span
    return _spliced(text, (start, text.index("\n", end)), _block(entry, start - _line_start(text, start)))


def _inserted(text: str, holder: CollectionNode, spans: list[Span], after: int, entry: Any) -> str:
    first = spans[0][0]
    indent = first - _line_start(text, first)
    if holder.flow_style:
        inner = dump_inline(entry)[1:-1]
        at, new = (first, f"{inner}, ") if after < 0 else (spans[after][1], f", {inner}")
    elif after < 0:
        at, new = first, f"{_block(entry, indent)}\n{' ' * indent}"
    else:
        at, new = text.index("\n", spans[after][1]), f"\n{' ' * indent}{_block(entry, indent)}"
    return text[:at] + new + text[at:]


def _block(entry: Any, indent: int) -> str:
    """Its first line is not indented, because it goes where the indentation has ended."""
    first, *rest = dump(entry).removesuffix("\n").split("\n")
    margin = len(first) - len(first.lstrip())
    return "\n".join([first[margin:], *(line and " " * indent + line[margin:] for line in rest)])


def _spliced(text: str, span: Span, new: str) -> str:
    """The comments in the span move above its line."""
    (start, end), line = span, _line_start(text, span[0])
    indent = re.split(r"\S", text[line:], maxsplit=1)[0]
    lifted = "".join(f"{indent}{text[a:b]}\n" for a, b in _comments(text) if start <= a < end)
    return text[:line] + lifted + text[line:start] + new + text[end:]


def _children(node: Node | None) -> dict[str | int, tuple[Node, Node]]:
    """The first and the last node of each entry: a key and its value, or an item twice."""
    if isinstance(node, MappingNode):
        return {key.value: (key, value) for key, value in node.value}
    if isinstance(node, CollectionNode):
        return {index: (item, item) for index, item in enumerate(node.value)}
    raise LookupError


def _entry_start(text: str, holder: CollectionNode, first: Node) -> int:
    start = int(first.start_mark.index)
    return start if holder.flow_style or isinstance(holder, MappingNode) else text.rfind("-", 0, start)


def _end(text: str, first: Node, last: Node) -> int:
    """Of an entry. The marks of a block, and of a value that is left empty, lie behind the comments that follow."""
    if isinstance(last, CollectionNode) and not last.flow_style:
        return _end(text, *list(_children(last).values())[-1])
    if first is not last and last.start_mark.index == last.end_mark.index:
        return text.find(":", first.end_mark.index) + 1
    return len(text[: last.end_mark.index].rstrip())


def _line_start(text: str, index: int) -> int:
    return text.rfind("\n", 0, index) + 1


def _comments(text: str) -> list[Span]:
    blanked = list(text)
    for token in YAML(typ="safe", pure=True).scan(text):
        start, end = token.start_mark.index, token.end_mark.index
        if getattr(token, "style", None) in ("|", ">"):
            start = text.index("\n", start)  # its first line may have a comment
        blanked[start:end] = re.sub(".", " ", text[start:end])
    return [found.span() for found in re.finditer("#.*", "".join(blanked))]


def _remarks(text: str) -> list[str]:
    return sorted(text[start:end] for start, end in _comments(text))
