"""Puts a run's parameters where `{{ name }}` or `{{ start_date:%Y%m%d }}` stands, so that a value stays a value.

A value is a JSON scalar. Dates and times are ISO 8601 text, which a format reads back.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from types import MappingProxyType
from urllib.parse import quote

from syncline_common.specs.values import Scalar

Params = Mapping[str, Scalar]
NO_PARAMS: Params = MappingProxyType({})
NAME = r"[A-Za-z_][A-Za-z0-9_]*"
PLACEHOLDER = re.compile(rf"\{{\{{\s*(?P<name>{NAME})\s*(?::(?P<format>[^{{}}]{{1,100}}))?\}}\}}")


class ParamError(ValueError):
    """A parameter has no value, or one that cannot stand in its place. The message is for the user."""


@dataclass(frozen=True)
class Placeholder:
    name: str
    format: str | None = None

    @classmethod
    def of(cls, match: re.Match[str]) -> "Placeholder":
        return cls(match["name"], match["format"] and match["format"].strip())

    def __str__(self) -> str:
        return f"{{{{ {self.name}{f':{self.format}' if self.format else ''} }}}}"

    def value(self, params: Params) -> Scalar:
        if self.name not in params:
            raise ParamError(f'{self} has no value in this run. Give "{self.name}" one under params, or with --param.')
        value = params[self.name]
        if not self.format or value is None:
            return value
        try:
            return datetime.fromisoformat(str(value)).strftime(self.format)
        except ValueError:
            raise ParamError(f'{self} needs an ISO date or time, and "{str(value)[:100]}" is neither.') from None

    def text(self, params: Params) -> str:
        value = self.value(params)
        if value is None:
            raise ParamError(f'{self} is empty in this run. Give "{self.name}" a value under params, or with --param.')
        return str(value).lower() if isinstance(value, bool) else str(value)


def names_in(template: str) -> set[str]:
    return {match["name"] for match in PLACEHOLDER.finditer(template)}


def text(template: str, params: Params, escape: Callable[[str], str] = str) -> str:
    """What a value holds is never read as a placeholder."""
    return PLACEHOLDER.sub(lambda match: escape(Placeholder.of(match).text(params)), template)


def value(template: Scalar, params: Params) -> Scalar:
    """For a JSON body, a filter or a constant: a placeholder that stands alone keeps its value's type."""
    if not isinstance(template, str):
        return template
    alone = PLACEHOLDER.fullmatch(template)
    return Placeholder.of(alone).value(params) if alone else text(template, params)


def url(template: str, params: Params) -> str:
    filled = text(template, params, lambda part: quote(part, safe=""))
    # Clients and servers resolve dot segments even when they are percent-encoded, and an empty one names the parent.
    before, after = (re.split("[?#]", each)[0].split("/") for each in (PLACEHOLDER.sub("x", template), filled))
    if any(new in ("", ".", "..") and new != old for old, new in zip(before, after, strict=True)):
        raise ParamError(f'A parameter makes a part of "{template}" empty, "." or "..". Give it another value.')
    return filled


def path(template: str, params: Params) -> str:
    """A value may name a subfolder. It cannot lead out of the root, and is never a pattern."""

    def plain(part: str) -> str:
        if not part or re.search(r"[*?\[\\\x00-\x1f]", part):
            raise ParamError(f'A parameter in "{template}" is empty, or holds one of * ? [ \\ or a control character.')
        return part

    filled = text(template, params, plain)
    if filled != template and (filled.startswith("/") or ".." in filled.split("/")):
        raise ParamError(f'A parameter makes "{template}" lead out of the channel\'s folder. Give it another value.')
    return filled


_ESCAPED = r"'(?:[^'\\]|\\.|'')*+'"
_OTHER_TOKENS = (
    r"""|"(?:[^"]|"")*+"|`[^`]*+`|(?P<tag>\$(?:[A-Za-z_]\w*)?\$).*?(?P=tag))"""
    rf"|(?P<comment>--[^\n]*|/\*.*?\*/)|(?P<placeholder>{PLACEHOLDER.pattern})|(?P<word>\w[\w$]*)|(?P<mark>\s+|.)"
)
_TOKENS = {
    False: re.compile(rf"(?P<quoted>[eE]{_ESCAPED}|'(?:[^']|'')*+'{_OTHER_TOKENS}", re.DOTALL),
    True: re.compile(rf"""(?P<quoted>{_ESCAPED}|"(?:[^"\\]|\\.|"")*+"|#[^\n]*{_OTHER_TOKENS}""", re.DOTALL),
}
_OPENING = re.compile(r"""['"`]|/\*|\$(?:[A-Za-z_]\w*)?\$""")
MOST_UNCLOSED = 50
"""Each takes a search to the end of the text. A dialect may have a few, as in SQLite's `[it's]`."""


def sql_tokens(query: str, *, backslashes: bool = False) -> Iterator[re.Match[str]]:
    """Each `lastgroup` is quoted, comment, placeholder, word or mark. `backslashes` is MySQL's way of quoting."""
    unclosed = 0
    for token in _TOKENS[backslashes].finditer(query):
        if token.lastgroup == "mark" and _OPENING.match(query, token.start()):
            unclosed += 1
            if unclosed > MOST_UNCLOSED:
                raise ParamError(f"The SQL has more than {MOST_UNCLOSED} quotes or comments that are never closed.")
        yield token


def marked(query: str, mark: Callable[[Placeholder], str], *, backslashes: bool = False) -> str:
    """The query with a mark for each placeholder. `'{{ name }}'` counts as one, and comments are left alone."""
    if "{{" not in query:
        return query
    parts = []
    for token in sql_tokens(query, backslashes=backslashes):
        written, kind = token[0], token.lastgroup
        inside = PLACEHOLDER.search(written) if kind in ("quoted", "placeholder") else None
        if inside and written not in (inside[0], f"'{inside[0]}'"):
            raise ParamError(
                f"{inside[0]} is bound as a value, so it cannot be part of a name or of a longer text. "
                f"Join the parts instead, as in 'a' || {inside[0]}"
            )
        parts.append(mark(Placeholder.of(inside)) if inside else written)
    return "".join(parts)


def sql(
    query: str, params: Params, mark: Callable[[int, Scalar], str] | None = None, *, backslashes: bool = False
) -> tuple[str, list[Scalar]]:
    """The query with the driver's marks, and the values to bind. `mark` gets each value and its place, from 0."""
    values: list[Scalar] = []

    def bound(placeholder: Placeholder) -> str:
        values.append(placeholder.value(params))
        return mark(len(values) - 1, values[-1]) if mark else "?"

    return marked(query, bound, backslashes=backslashes), values


def statements(script: str, *, backslashes: bool = False) -> list[str]:
    """Cut at each semicolon outside quotes and comments, which stays with its statement."""
    found, start, blank = [], 0, True
    for token in sql_tokens(script, backslashes=backslashes):
        if token[0] == ";":
            found += [] if blank else [script[start : token.end()]]
            start, blank = token.end(), True
        elif token.lastgroup != "comment" and token[0].strip():
            blank = False
    return found if blank else [*found, script[start:]]
