"""The small types that HTTP settings are made of."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from syncline_common.specs.values import Name, Spec

_MANAGED_HEADERS = frozenset({"host", "content-length", "transfer-encoding", "connection", "accept-encoding"})


def _web_url(text: str) -> str:
    import httpx  # a local folder's settings use these types too

    try:
        url = httpx.URL(text.strip())
        sound = url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 2**16 and not url.fragment
    except (httpx.InvalidURL, ValueError):
        sound = False
    if not sound:
        raise ValueError("write a URL such as https://shop.example/api")
    if url.userinfo:
        raise ValueError('the URL holds a user name or password. Give them under "auth"')
    return text.strip()


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,100}", name):
        raise ValueError('a header\'s name has letters, digits and "-" only')
    if name.lower() in _MANAGED_HEADERS:
        raise ValueError("Syncline sets this header itself")
    return name


def _header_value(text: str) -> str:
    if not re.fullmatch(r"[ -~]{1,16000}", text.strip()):
        raise ValueError("this goes into a header, so it must be one line of ASCII text, and not empty")
    return text.strip()


def _digits_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


def _numeric_id(text: str) -> str:
    if not re.fullmatch("[0-9]{1,30}", text):
        raise ValueError("write the id with digits only")
    return text


def _distinct(ids: list[str]) -> list[str]:
    return list(dict.fromkeys(ids))


WebUrl = Annotated[str, AfterValidator(_web_url)]
HeaderName = Annotated[str, AfterValidator(_header_name)]
HeaderValue = Annotated[str, BeforeValidator(_digits_as_text), AfterValidator(_header_value)]
Text = Annotated[str, BeforeValidator(_digits_as_text)]
NumericId = Annotated[
    str, BeforeValidator(_digits_as_text, json_schema_input_type=int | str), AfterValidator(_numeric_id)
]
NumericIds = Annotated[list[NumericId], Field(min_length=1, max_length=1000), AfterValidator(_distinct)]
Credential = Annotated[str, Field(min_length=1, max_length=16_000)]


class Sign(Spec):
    """How to recognise a reply. All that is given must hold."""

    status: int | None = Field(None, ge=200, le=599)
    path: Name | None = None
    """A place in the reply's JSON. A 2xx reply is recognised only by this."""
    header: HeaderName | None = None
    equals: bool | int | Name | None = None
    """The value at `path`, or of `header`."""
    contains: Name | None = None
    """A part of that value, or without either, of the reply's text. Letter case is ignored."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        place, compared = self.path or self.header, self.equals is not None or self.contains
        if (self.path and self.header) or (place and not compared) or (self.equals is not None and not place):
            raise ValueError('give one of "path" and "header", with "equals" or "contains"')
        if not (self.status or compared):
            raise ValueError('give "status", or what the reply says')
        if self.status and self.status < 300 and not self.path:
            raise ValueError('a 2xx reply is recognised only by "path"')
        return self
