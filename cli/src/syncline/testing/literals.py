"""The values of a test file. What an unquoted one means depends on the source that it stands for."""

import re
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from syncline_common.specs.values import plain_scalar

NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
"""Not `007`, which is a code."""
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


class Unquoted(str):
    """A number, boolean or date, as it was typed."""

    @classmethod
    def read(cls, text: str) -> "Unquoted | None":
        return None if plain_scalar(text) is None else cls(text)

    def meant(self) -> object:
        if self.lower() in ("true", "false"):
            return self.lower() == "true"
        if NUMBER.fullmatch(self):
            return Decimal(self) if "." in self or len(self) > 18 else int(self)
        with suppress(ValueError):
            if _DAY.match(self):
                return date.fromisoformat(self) if _DAY.fullmatch(self) else datetime.fromisoformat(self)
        return str(self)


def typed(value: Any) -> Any:
    """As a database or a JSON document would give it."""
    return _each(value, Unquoted.meant)


def as_text(value: Any) -> Any:
    """As a CSV file would."""
    return _each(value, str)


def plain(value: Any) -> Any:
    """As in any other file of a project."""
    return _each(value, lambda text: plain_scalar(str(text)))


def _each(value: Any, read: Any) -> Any:
    if isinstance(value, dict):
        return {name: _each(part, read) for name, part in value.items()}
    if isinstance(value, list):
        return [_each(part, read) for part in value]
    return read(value) if isinstance(value, Unquoted) else value
