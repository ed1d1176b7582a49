"""Walks through the pages of a list. It ends only at the list's true end; anything else raises."""

import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self

import httpx
from pydantic import Field, model_validator

from syncline_common.specs.values import Name, Spec
from syncline_connectors import json_records
from syncline_connectors.errors import InvalidTask, UnreadableSource
from syncline_connectors.json_records import MISSING, at
from syncline_connectors.kit.http.replies import Reply, complaint
from syncline_connectors.kit.http.session import Request, Session, linked, required, with_params
from syncline_connectors.kit.records.nesting import nested

MOST_EMPTY_PAGES = 100
_ABOUT_PAGES = ("meta", "links", "paging", "pagination", "pageInfo", "page_info")
_MORE_FLAGS = ("has_more", "hasMore", "has_next_page", "hasNextPage")
_NEXT_PAGES = ("next", "next_page", "nextPage", "next_page_token", "nextPageToken", "@odata.nextLink")
_TOTALS = ("total_count", "totalCount", "total_results", "totalResults", "@odata.count")
_TOTAL_HEADERS = ("X-Total-Count", "X-WP-Total")
_PLAIN_LISTS = ("data", "results", "records")
"""Beside one of these, `total` counts records. Beside `lines` or `items`, it may be a sum of money."""
SMALLEST_PAGE = 10


class Disowned(UnreadableSource):
    """A 2xx reply that itself says that something is wrong with its records."""


class Paginate(Spec):
    offset: Name | None = None
    """The parameter that says how many records to skip."""
    page: Name | None = None
    """The parameter that says which page to give."""
    token: Name | None = None
    """The parameter that carries the value at `token_path`."""
    token_path: Name | None = None
    next_url: Name | None = None
    """Where a reply has the next page's URL."""
    link_header: bool = False
    """Follow the `Link` header's `rel="next"`."""
    limit: Name | None = None
    """The parameter that carries `size`."""
    size: int = Field(100, ge=1, le=100_000)
    start: int | None = Field(None, ge=0)
    """The first offset (0) or page (1)."""
    send_in: Literal["query", "body"] = "query"
    """In a body, a parameter's name is a path, such as `variables.after`."""
    total_path: Name | None = None
    total_header: Name | None = None
    """Where a reply says how many records there are. A read that ends with fewer fails."""
    more_path: Name | None = None
    """Where a reply says whether more pages follow."""
    max_pages: int = Field(10_000, ge=1)

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if sum(map(bool, (self.offset, self.page, self.token, self.next_url, self.link_header))) != 1:
            raise ValueError("give exactly one of offset, page, token, next_url and link_header")
        if bool(self.token) != bool(self.token_path):
            raise ValueError('"token" names the parameter and "token_path" the place in the reply. Give both')
        if "size" in self.model_fields_set and not self.limit:
            raise ValueError('"size" needs "limit", the name of the parameter that carries it')
        if self.start is not None and not self.counts:
            raise ValueError('"start" goes with "offset" or "page"')
        return self

    @property
    def counts(self) -> bool:
        return bool(self.offset or self.page)


@dataclass(frozen=True)
class Position:
    """Where a page is: after so many pages and records, and at the token or URL that the last one gave."""

    pages: int = 0
    records: int = 0
    token: str | int | None = None
    url: str | None = None


@dataclass(frozen=True)
class Content:
    """What a reply holds, in whatever format."""

    items: list[Any]
    count: int
    """Of the records in them."""
    text: str
    """The same for a page that comes twice."""
    reply: Reply
    """With what stands around the records as its JSON."""

    @classmethod
    def of(cls, records: list[Any], reply: Reply) -> Self:
        return cls(records, len(records), repr(records), reply)


@dataclass(frozen=True)
class Page:
    records: list[Any]
    number: int
    reply: Reply
    following: Position | None


def found_in(reply: Reply, path: str | None, error_path: str | None = None) -> Any:
    """What a reply has at `path`. Beside errors it may lack values or whole records, so nothing of it counts."""
    found = at(reply.json(), path)
    if found is not MISSING and (objection := reply.objection(path, error_path)):
        raise Disowned(objection)
    return found


def sign_of_more(reply: Reply, records_path: str | None) -> str | None:
    """Where a reply says, in one of the usual ways, that another page follows."""
    steps = (records_path or "").split(".")
    around = [".".join(steps[:end]) for end in range(len(steps))]
    for place in [f"{outer}.{inner}".strip(".") for outer in around for inner in ("", *_ABOUT_PAGES)]:
        told = at(reply.document, place)
        for name, value in told.items() if isinstance(told, dict) else ():
            if (name in _MORE_FLAGS and value is True) or (name in _NEXT_PAGES and value and isinstance(value, str)):
                return f"{place}.{name}".lstrip(".")
    return "Link" if reply.next_link else None


def records_in(reply: Reply, path: str | None, error_path: str | None = None) -> list[Any]:
    """`null` is an empty page. A reply without the path is not: it may be an error that came with a 200."""
    found, document = found_in(reply, path, error_path), reply.document
    if isinstance(found, list) or (found is None and path):
        return found or []
    place = f'at "{path}"' if path else "at its top"
    keys = f" Its keys: {reply.quote(', '.join(document)) or 'none'}." if isinstance(document, dict) else ""
    said = next((document[name] for name in ("error", "errors", "message") if name in document), None) if keys else None
    raise UnreadableSource(
        f"The reply to {reply.call} has no list of records {place}. Check records_path.{keys}"
        + (f" It says: {reply.quote(said)}" if said else "")
    )


def json_content(records_path: str | None, error_path: str | None, may_be_absent: bool, reply: Reply) -> Content:
    """Many APIs leave an empty list out. Errors may be why it is absent, so they count then too."""
    if may_be_absent and isinstance(reply.json(), dict) and at(reply.document, records_path) is MISSING:
        if said := complaint(reply.document, error_path) or complaint(reply.document):
            raise Disowned(f"{reply.call} answered {reply.status}, but with errors: {reply.quote(said)}")
        return Content.of([], reply)
    return Content.of(records_in(reply, records_path, error_path), reply)


def pages(
    session: Session,
    first: Request,
    records_path: str | None = None,
    paginate: Paginate | None = None,
    error_path: str | None = None,
) -> Iterator[Page]:
    """Of JSON records. At least one."""
    return walk(session, first, partial(json_content, records_path, error_path, False), paginate, records_path)


def walk(
    session: Session,
    first: Request,
    content_of: Callable[[Reply], Content],
    paginate: Paginate | None,
    records_path: str | None,
    start: Position = Position(),
) -> Iterator[Page]:
    """At least one page. `records_path` only tells where to look for signs of another."""
    if paginate is None:
        content = content_of(required(session.send(first)))
        require_one_page(content.reply, records_path)
        yield Page(content.items, 1, content.reply, None)
        return
    checks = _Checks(paginate)
    position: Position | None = start
    while position:
        content = content_of(required(session.send(_request_at(first, paginate, position))))
        number, position = position.pages + 1, checks.after(position, content)
        if position is None and number == 1 and not paginate.counts and _pointer(content.reply, paginate) is MISSING:
            _prove_the_end(session, first, content_of, content, records_path, paginate)
        yield Page(content.items, number, content.reply, position)


def require_one_page(reply: Reply, records_path: str | None) -> None:
    if sign := sign_of_more(reply, records_path):
        how = ": {link_header: true}" if sign == "Link" else f' that follows its "{sign}"'
        raise UnreadableSource(f"{reply.call} has more pages. Add paginate{how}.")


def require_all(page: Page, records_path: str | None) -> None:
    """Of a list without `paginate`, whose reply may tell a total in one of the usual ways."""
    outer, _, last = (records_path or "").rpartition(".")
    names = [*_TOTALS, *(["total"] if last in _PLAIN_LISTS else [])]
    around, told = at(page.reply.document, outer), [page.reply.headers.get(name) for name in _TOTAL_HEADERS]
    for place in (around, *(at(around, inner) for inner in _ABOUT_PAGES)):
        told += [place.get(name) for name in names] if isinstance(place, dict) else []
    total = max((int(str(each)) for each in told if re.fullmatch("[0-9]{1,18}", str(each))), default=0)
    if SMALLEST_PAGE <= len(page.records) < total:
        raise UnreadableSource(f"{page.reply.call} gave {len(page.records):,} of {total:,} records. Add paginate.")


def _prove_the_end(
    session: Session,
    first: Request,
    content_of: Callable[[Reply], Content],
    only: Content,
    records_path: str | None,
    how: Paginate,
) -> None:
    """Nothing points to a second page: there is none, or `paginate` looks in the wrong place."""
    place = f'at "{how.token_path or how.next_url}"' if not how.link_header else "in a Link header"
    fault = f"{only.reply.call} has more pages, but points to none {place}. Check paginate."
    if sign_of_more(only.reply, records_path):
        raise UnreadableSource(fault)
    if not how.limit or how.more_path or how.total_path or how.total_header or not 1 < how.size <= only.count:
        return
    # The page is full. A smaller one cannot be the last, so it has to point onward.
    smaller = _request_at(first, how.model_copy(update={"size": how.size - 1}), Position())
    shorter = content_of(required(session.send(smaller)))
    if shorter.count < only.count and _pointer(shorter.reply, how) is MISSING:
        raise UnreadableSource(fault)


def _pointer(reply: Reply, how: Paginate) -> Any:
    path = how.token_path or how.next_url
    return at(reply.document, path) if path else reply.next_link or MISSING


def _request_at(first: Request, how: Paginate, position: Position) -> Request:
    if position.url:
        return replace(first, url=httpx.URL(position.url))
    params: dict[str, Any] = {how.limit: how.size} if how.limit else {}
    if how.offset:
        # By what came, not by what was asked for: a server may give fewer.
        params[how.offset] = (how.start or 0) + position.records
    if how.page:
        params[how.page] = (1 if how.start is None else how.start) + position.pages
    if how.token and position.token is not None:
        params[how.token] = position.token
    if how.send_in == "query":
        return replace(first, url=with_params(first.url, {k: json_records.spell(v) for k, v in params.items()}))
    body = json_records.parse(first.body or "{}")
    try:
        return replace(first, body=json_records.dump(nested(params, body, onto=body)).encode())
    except ValueError as error:
        raise InvalidTask(f"The body does not suit paginate: {error}") from None


class _Checks:
    """Decides after each page where the list goes on, and raises if it ends too early or would never end."""

    def __init__(self, paginate: Paginate) -> None:
        self._paginate = paginate
        self._seen: set[bytes] = set()
        self._total: int | None = None
        self._pages = self._empty = 0

    def after(self, position: Position, content: Content) -> Position | None:
        how, reply = self._paginate, content.reply
        self._pages, records = position.pages + 1, position.records + content.count
        self._empty = 0 if content.count else self._empty + 1
        if content.count:
            self._never_again(reply, content.text, "repeats an earlier page's records")
        total = self._told_total(reply)
        more = self._more(reply)
        following = None if more is False else self._following(content, Position(self._pages, records), total)
        if following is None:
            if more or records < (self._total or 0):
                promised = "more" if more else f"{self._total:,}"
                raise UnreadableSource(
                    f"{reply.call} ended after {records:,} records, but says that there are {promised}."
                )
            return None
        if not how.counts:
            self._never_again(reply, repr((following.token, following.url)), "leads back to an earlier page")
        if self._empty >= MOST_EMPTY_PAGES:
            raise UnreadableSource(f"{reply.call} gave {self._empty} empty pages in a row, and still does not end.")
        if self._pages >= how.max_pages:
            raise UnreadableSource(
                f"{reply.call} has not ended after {self._pages:,} pages. If it has so many, raise paginate.max_pages."
            )
        return following

    def _following(self, content: Content, reached: Position, total: int | None) -> Position | None:
        how, reply = self._paginate, content.reply
        if how.counts:
            return reached if content.count and (total is None or reached.records < total) else None
        path, pointer = how.token_path or how.next_url, _pointer(reply, how)
        if pointer is MISSING or pointer is None or pointer is False or pointer == "":
            return None
        if not isinstance(pointer, str | int) or not str(pointer).isprintable():
            raise UnreadableSource(f'The reply to {reply.call} has no token or URL at "{path}". Check paginate.')
        return replace(reached, token=pointer) if how.token else replace(reached, url=str(linked(reply, str(pointer))))

    def _more(self, reply: Reply) -> bool | None:
        path = self._paginate.more_path
        more = at(reply.document, path) if path else None
        if path and not isinstance(more, bool):
            raise UnreadableSource(f'The reply to {reply.call} has no true or false at "{path}". Check more_path.')
        return more

    def _told_total(self, reply: Reply) -> int | None:
        """The list may change during the read, so only the lowest total is held against it."""
        how = self._paginate
        if not (how.total_path or how.total_header):
            return None
        told = at(reply.document, how.total_path) if how.total_path else reply.headers.get(how.total_header or "")
        if not re.fullmatch("[0-9]{1,18}", str(told)):
            raise UnreadableSource(f'The reply to {reply.call} has no total at "{how.total_path or how.total_header}".')
        self._total = int(told) if self._total is None else min(self._total, int(told))
        return int(told)

    def _never_again(self, reply: Reply, text: str, fault: str) -> None:
        digest = hashlib.blake2b(text.encode(), digest_size=16).digest()
        if digest in self._seen:
            raise UnreadableSource(
                f"Page {self._pages} of {reply.call} {fault}, so the list would never end. Check the names in paginate."
            )
        self._seen.add(digest)
