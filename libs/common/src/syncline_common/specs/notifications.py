"""Who is told of what: the rules in `syncline.yaml`, and what a task says about them."""

import re
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from syncline_common.specs.secret_file import SecretFile
from syncline_common.specs.values import Duration, Names, Spec, as_list, between

EventName = Literal[
    "success",
    "partial_success",
    "failure",
    "connection_error",
    "recovery",
    "schema_change",
    "no_success",
    "lag",
    "differences",
    "digest",
]
Silence = Annotated[Duration, between("1s", "90d")]
_ATOM, _LABEL = r"[A-Za-z0-9!#$%&'*+/?^_`{|}~-][A-Za-z0-9!#$%&'*+/=^_`{|}~-]*", r"[A-Za-z0-9-]+"


def _address(text: str) -> str:
    if len(text) > 254 or not re.fullmatch(rf"{_ATOM}(\.{_ATOM})*@{_LABEL}(\.{_LABEL})*", text):
        raise ValueError("write one plain address in ASCII, such as ops@example.com, and several as a list")
    return text


def checked_url(url: SecretStr) -> SecretStr:
    text = url.get_secret_value()
    try:
        parts = urlsplit(text)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and re.fullmatch("[!-~]+", text):
            return url
    except ValueError:
        pass
    raise ValueError("write a URL that starts with https:// or http://, in ASCII and without spaces")


def _time_of_day(text: str) -> str:
    if not re.fullmatch("([01][0-9]|2[0-3]):[0-5][0-9]", text):
        raise ValueError('write a time of day, such as "08:00"')
    return text


Address = Annotated[str, AfterValidator(_address)]


class Receiver(Spec):
    url: Annotated[SecretStr, Field(max_length=2_000), AfterValidator(checked_url)] | SecretFile | None = Field(
        None, exclude=True
    )
    """Stored apart and never shown, because it is often the credential. Omitted: the saved one stays."""
    format: Literal["json", "slack"] = "json"


class Rule(Spec):
    email: Annotated[list[Address], BeforeValidator(as_list, Address | list[Address])] = Field([], max_length=50)
    webhook: Receiver | None = None
    events: Annotated[list[EventName], BeforeValidator(as_list, EventName | list[EventName])] = Field(
        ["failure", "partial_success", "recovery"], min_length=1
    )
    tasks: Names = Field(["*"], min_length=1, max_length=500)
    """Task ids, in which `*` stands for any text."""
    no_success_for: Silence = timedelta(days=1)
    lag_over: Silence = timedelta(minutes=5)
    """How far a continuous task may be behind its source."""
    digest_at: Annotated[str, AfterValidator(_time_of_day)] = "08:00"
    """In the workspace's time zone."""

    def covers(self, task_id: str) -> bool:
        return any(fnmatchcase(task_id, pattern) for pattern in self.tasks)

    @model_validator(mode="after")
    def _can_act(self) -> Self:
        if not self.email and self.webhook is None:
            raise ValueError('give "email", "webhook" or both')
        for option, event in (("no_success_for", "no_success"), ("lag_over", "lag"), ("digest_at", "digest")):
            if getattr(self, option) != Rule.model_fields[option].default and event not in self.events:
                raise ValueError(f'"{option}" needs "{event}" among the events')
        return self


class Notify(Spec):
    mute: bool = False
    """Only the digest speaks of this task."""
    no_success_for: Silence | None = None
    """Replaces each rule's own time."""
    lag_over: Silence | None = None
    """Likewise."""
