"""Masks what a trace stored before its task had the `mask`. An unchanged record is never traced again."""

import json
import re
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from typing import Any

from syncline_common.names import folded
from syncline_common.security import masks
from syncline_common.specs.masking import masked_fields
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.documents import Mode
from syncline_common.stores.recipes import Recipe
from syncline_common.stores.store import Stored
from syncline_common.stores.tasks import Task

_NAME = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*')
_CUT = '{"$cut"'
_DECODER = json.JSONDecoder()
Covers = Callable[[str], bool]


class Concealer:
    def __init__(self, task: Callable[[], Task], mode: Mode, key: str) -> None:
        self._task, self._mode, self._key = task, mode, key

    def concealed(self, stored: Stored) -> Stored:
        """What an executor has masked stays as it is."""
        if self._spec is None:
            return stored
        trace, every = dict(stored), list[str]()
        if (since := trace.get("searched")) and (plain := self._plain(since["read"], self._covers_read)):
            trace["searched"] = since | {"read": self._content(since["read"], self._covers_read, plain)}
            every += plain
        trace["history"] = []
        for entry in stored.get("history", []):
            sides = {"read": self._covers_read, "written": self._covers_written}
            plain = [text for side, covers in sides.items() for text in self._plain(entry[side], covers)]
            contents = {side: self._content(entry[side], covers, plain) for side, covers in sides.items() if plain}
            trace["history"].append(self._with_words(entry, plain) | contents)
            every += plain
        return trace | {part: self._with_words(trace[part], every) for part in ("latest", "failed") if part in trace}

    @cached_property
    def _spec(self) -> Transfer | None:
        spec = self._task().in_mode(self._mode).spec
        return spec if isinstance(spec, Transfer) and spec.mask else None

    @cached_property
    def _names(self) -> tuple[set[str], dict[str, bool]]:
        """Those that are masked, and for each mapped field whether it is. All are folded."""
        assert self._spec is not None
        spec, scope = self._spec, self._spec.scope
        names, given = set(map(folded, masked_fields(spec))), set(map(folded, spec.mask))

        def is_masked(rule: object) -> bool:
            return isinstance(rule, str) and any(_is_among(column, names) for column in scope.columns(rule))

        mapped = {folded(name): folded(name) in given or is_masked(it) for name, it in Recipe.of(spec).mapping.items()}
        if spec.destination.action != "sync":
            return names, mapped
        # A content may be of either side.
        names.update(name for name, masked in mapped.items() if masked)
        names.update([folded(name) for name, rule in (spec.reverse_mapping or {}).items() if is_masked(rule)])
        return names, {}

    def _covers_read(self, field: str) -> bool:
        return _is_among(field, self._names[0])

    def _covers_written(self, field: str) -> bool:
        return self._names[1].get(folded(field), self._covers_read(field))

    def _plain(self, content: str | None, covers: Covers) -> list[str]:
        """The values that should be masked, and are not."""
        texts = (_text(raw) for name, raw in _members(content or "") if covers(name))
        return [text for text in texts if text is not None]

    def _content(self, content: str | None, covers: Covers, plain: Collection[str]) -> str | None:
        """An earlier mapping may have put a value into a field that has nothing to do with it now."""
        if content is None:
            return None
        members = _members(content)
        shown = [
            json.dumps(masks.masked(self._key, text))
            if (text := _text(raw)) is not None and (covers(name) or _holds(text, plain))
            else raw
            for name, raw in members
        ]
        if shown == [raw for _, raw in members]:
            return content
        names = (json.dumps(name, ensure_ascii=False) for name, _ in members)
        whole = "{" + ",".join(map(":".join, zip(names, shown, strict=True)))
        cut = _cut(content)
        return json.dumps({"$cut": cut | {"start": whole}}, ensure_ascii=False) if cut else whole + "}"

    def _with_words(self, part: Stored, plain: list[str]) -> Stored:
        """Its link, reason and error may quote a value."""
        changed: dict[str, Any] = {}
        if error := part.get("error"):
            field, own = error["field"] or "", error["value"]
            if own and not own.startswith(masks.PREFIX) and (self._covers_read(field) or self._covers_written(field)):
                plain = [*plain, own]
            changed["error"] = error | {name: self._scrubbed(error[name], plain) for name in ("message", "value")}
        if part.get("reason"):
            changed["reason"] = self._scrubbed(part["reason"], plain)
        if (link := part.get("link")) and (link in plain or (link.startswith("[") and _holds(link, plain))):
            changed["link"] = masks.masked(self._key, link)
        return part | changed

    def _scrubbed(self, text: str | None, plain: Iterable[str]) -> str | None:
        return text and masks.scrubbed(self._key, text, plain)


def _is_among(field: str, names: Collection[str]) -> bool:
    """A looked-up field is masked by its lookup's name and by its own, too."""
    return any(folded(name) in names for name in (field, *field.split(".", 1)))


def _holds(text: str, plain: Iterable[str]) -> bool:
    return any(len(value) > masks.SHORT and value.casefold() in text.casefold() for value in plain)


def _text(raw: str) -> str | None:
    """What an executor would hash. None if there is nothing to hide."""
    if raw == "null" or raw.startswith(f'"{masks.PREFIX}') or f'"{masks.PREFIX}'.startswith(raw):
        return None
    try:
        return str(json.loads(raw)) if raw.startswith('"') else raw
    except ValueError:
        return raw


def _cut(content: str) -> Stored | None:
    """A record may have a field of that name, too."""
    fields = json.loads(content) if content.startswith(_CUT) else {}
    cut = fields.get("$cut")
    return cut if len(fields) == 1 and isinstance(cut, dict) and isinstance(cut.get("start"), str) else None


def _members(content: str) -> list[tuple[str, str]]:
    """Each name with its value's JSON, so that numbers keep their digits. In a content that was cut, so is the last."""
    if cut := _cut(content):
        content = cut["start"]
    members, end = [], 0
    while name := _NAME.match(content, end):
        try:
            end = _DECODER.raw_decode(content, name.end())[1]
        except (ValueError, RecursionError):
            end = len(content)
        members.append((json.loads(name[1]), content[name.end() : end]))
    return members
