"""What the steps' inputs are made from."""

from collections.abc import Iterable
from typing import Any

from syncline_console.forms import Control, Input, Kind

Sections = dict[str, list[Control]]
"""A step's template shows each section by its name."""
QUOTES = 'A number, true and false are read as such. Put quotes around one that is text: "42".'


def keyed(path: str, label: str, kind: Kind = "text", hint: str = "", **more: Any) -> Input:
    return Input(("spec", *path.split(".")), label, kind, hint, **more)


def choices(values: Iterable[str], empty: str | None = None) -> dict[str, str]:
    return ({} if empty is None else {"": empty}) | {value: value for value in values}
