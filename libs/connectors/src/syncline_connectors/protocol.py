"""What a connector is. Every call blocks: a run has a process of its own."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, Protocol, Self, TypeVar, runtime_checkable

import pyarrow as pa
from pydantic import PrivateAttr

from syncline_common.codes import RecordCode
from syncline_common.security.policy.policy import OWN_MACHINE, Denied, Policy
from syncline_common.security.redaction import HIDDEN
from syncline_common.specs.children import Children
from syncline_common.specs.destination import Action, Destination
from syncline_common.specs.params import NO_PARAMS, Params
from syncline_common.specs.source import Source
from syncline_common.specs.values import Spec
from syncline_connectors.errors import ConnectionFailed
from syncline_connectors.fields import Description, Field


class ChannelSettings(Spec):
    """A connector's settings. Importable without its driver, because saving a channel checks them."""

    _policy: Policy = PrivateAttr(default_factory=lambda: OWN_MACHINE)

    @abstractmethod
    def address(self) -> str:
        """Which system this is, without credentials. When it changes, links may no longer hold."""

    def secrets(self) -> list[str]:
        """Every credential in the settings, to be kept out of messages. By default, the texts in fields that have
        `repr=False`. A `url` is not among them, since only a part of it may be secret.
        """
        return list(self._credentials().values())

    def shown(self) -> dict[str, Any]:
        """The settings as the API shows them, without credentials."""
        return self.model_dump(mode="json", exclude_unset=True) | dict.fromkeys(self._credentials(), HIDDEN)

    def _credentials(self) -> dict[str, str]:
        hidden = [name for name, about in type(self).model_fields.items() if not about.repr and name != "url"]
        return {name: value for name in hidden if isinstance(value := getattr(self, name), str) and value}

    @classmethod
    def anchored(cls, settings: dict[str, Any], folder: Path) -> dict[str, Any]:
        """The raw settings, with local paths made absolute against the project's folder."""
        return settings

    @property
    def policy(self) -> Policy:
        """What the operator lets this channel reach. The executor sets it before it connects."""
        return self._policy

    def under(self, policy: Policy) -> Self:
        bound = self.model_copy()
        bound._policy = policy
        return bound

    def resolve(self, host: str, port: int) -> list[str]:
        """The checked addresses to connect to, in place of the name. Call it for every new connection."""
        try:
            with _failing_if_denied():
                return self.policy.resolve(host, port)
        except OSError as error:
            raise ConnectionFailed(f"Cannot find the host {host}: {error.strerror}. Check the channel's url.") from None

    def local_path(self, path: str | Path) -> Path:
        """The checked path to open."""
        with _failing_if_denied():
            return self.policy.local_path(path)

    def program_file(self, name: str) -> Path:
        with _failing_if_denied():
            return self.policy.program(name)

    def require_own_machine(self, what: str) -> None:
        with _failing_if_denied():
            self.policy.require_own_machine(what)


@contextmanager
def _failing_if_denied() -> Iterator[None]:
    try:
        yield
    except Denied as denial:
        raise ConnectionFailed(str(denial)) from None


def every_field(_name: str) -> bool:
    return True


class Keys(NamedTuple):
    fields: Sequence[str]
    values: Sequence[Sequence[str]]
    """For each key, a text for each field. Times are ISO, and binary data is `\\x` and hexadecimal."""


@dataclass(frozen=True)
class ReadRequest:
    source: Source
    workdir: Path
    """A folder that is deleted after the run."""
    wanted: Sequence[str] = ()
    """The fields that the task uses, the key first. A file's header is the row that has them."""
    since: str | None = None
    """Read only records whose cursor field is at least this, or empty. The lookback is already taken off."""
    params: Params = field(default_factory=dict)
    """The run's parameters. `source.object` and `source.filter` have them already; `source.query` must bind them."""
    indexed: Sequence[str] = ()
    """The fields that the task takes items from, as in `img[1]`."""
    bookmark: str | None = None
    """With `source.bookmark`: what an earlier reading gave. None: read everything."""
    uses: Callable[[str], bool] = every_field
    """Whether the task uses a field. A system that can leave the others out does, and lists them in `unread`."""
    left_out: Collection[str] = ()
    """Signed items that are not to be parsed."""
    keys: Keys | None = None
    """Only the records with these are needed. A connector may ignore this. One that does not sets `by_key`."""
    key: Sequence[str] = ()
    """The fields that identify a record."""
    may_quote: bool = False
    """The task hides no field, so a message about something unreadable may show its content."""


class BadRow(NamedTuple):
    """Something in the source that is not a record. It fails alone, and nothing is removed in that run."""

    origin: str
    message: str


class Ending(NamedTuple):
    """How a file ends whose format has no other sign of being whole."""

    line_break: bool
    version: str
    """Tells this content from another."""
    in_last_row: bool
    """The batch's last row is the file's last line, so a cut would have hit it."""
    size: int = 0
    """Of its content, in bytes."""


@dataclass
class Batch:
    rows: pa.RecordBatch | pa.Table
    """One column for each field, in the fields' order."""
    fields: Sequence[Field]
    """Usually the same in every batch. A later batch may add fields."""
    origin: str
    """The file, table or page."""
    lines: pa.Array | None = None
    """Each row's line in a file, as int64."""
    bad_rows: Sequence[BadRow] = ()
    items: str | pa.Array | None = None
    """In a consumed source: the one item that holds these rows and bad rows, or each row's own item as text."""
    skipped: Sequence[BadRow] = ()
    """Rows that are certain not to be records, such as totals, each with the reason."""
    ending: Ending | None = None
    """On a file's last batch."""
    own_types: Mapping[str, pa.Array] = field(default_factory=dict)
    """By field, where each value has a type of its own: a struct with `literal`, which says that the value's text is
    JSON and no string. From MongoDB also `data`, its BSON (NULL for a string), and `special`, which says that text
    and kind do not tell its type."""

    def filtered(self, kept: pa.Array | pa.ChunkedArray) -> "Batch":
        """With only the rows for which `kept` is true."""
        kept = kept.combine_chunks() if isinstance(kept, pa.ChunkedArray) else kept
        return replace(
            self,
            rows=self.rows.filter(kept),
            lines=None if self.lines is None else self.lines.filter(kept),
            items=self.items.filter(kept) if isinstance(self.items, pa.Array) else self.items,
            own_types={name: types.filter(kept) for name, types in self.own_types.items()},
        )


def literals(flags: Sequence[bool] | pa.Array) -> pa.Array:
    """For `Batch.own_types`."""
    return pa.StructArray.from_arrays([pa.array(flags, pa.bool_())], ["literal"])


class DaysRead(NamedTuple):
    """A read gives every record of these days, so one that had such a day before and is absent now has left."""

    field: str
    """Has each record's day, as a date."""
    first: date
    last: date


@dataclass
class Reading:
    batches: Iterator[Batch]
    """At least one, even for an empty source, so that its fields are known. It raises rather than end early."""
    present_time: str | None = None
    """The source's own clock before the read, in the cursor field's terms. A cursor never passes it."""
    warnings: list[str] = field(default_factory=list)
    open_ended: bool = False
    """Records have no fixed fields, so a partial read may lack one that other records have."""
    complete: bool = True
    """False if something was passed over, so that no record counts as missing."""
    unread: Sequence[str] = ()
    """The fields that were left out, because the task does not use them."""
    by_key: bool = False
    """It has every record with one of the request's keys, and may lack all others."""
    by_params: Collection[str] = ()
    """The parameters that shaped it through the channel's own settings. It is then only that slice of the source."""
    days: DaysRead | None = None
    """It is not the whole source, but all of these days."""
    paged: bool = False
    """It came in pieces, between which the source may have changed. An absence is then confirmed by a second read."""
    bookmark: Callable[[], str | None] = lambda: None
    """With `source.bookmark`: asked after the last batch, for the text that a next read starts from. It is saved
    once these records are in the ledger. None keeps the saved one. People see it, so it holds no credential."""


class Refusal(NamedTuple):
    """The system's no to one record."""

    message: str
    field: str | None = None
    code: RecordCode = RecordCode.REFUSED


class Taken(Refusal):
    """Another record has one of its values, which must be unique. That one may yet give it up."""


class Orphan(Refusal):
    """A foreign key forbids it: a row that it refers to is not there, or one still refers to it."""


class OverQuota(Refusal):
    """With `unsent`: the day's calls are used up. The record stays due, and the run ends once the others are stored."""


class Answer(NamedTuple):
    """What the system confirmed for one record."""

    effect: Literal["created", "modified", "equal", "removed", "absent", "changed", "refused", "unconfirmed", "unsent"]
    """`absent`: the link leads to nothing. `changed`: to a counterpart that is not as expected, and was not touched.
    `unconfirmed`: a temporary error hit this record's own call, which may have taken effect.
    `unsent`: the system is unavailable, and is certain not to have taken it."""
    link: str | None = None
    """The link after the call. An update changes it if it changes the id. With `refused` or `unconfirmed`, it says that
    the record itself was written, but not all of its children."""
    refusal: Refusal | None = None
    """Why, for the last three."""
    retry_after: float | None = None
    """The seconds that the system has asked to wait."""


class Writer(Protocol):
    """Writes one object. Each method answers once for each row or link, in order.

    One refused record never stops the others. What a method has returned is committed. After a
    TransientError or ConnectionFailed, the next call connects afresh. A link is the counterpart's id as text;
    a composite one is a JSON array of texts. Tables carry the types that `Field` lists for writing.
    """

    @property
    def description(self) -> Description: ...

    def find(self, match: pa.Table) -> Sequence[Sequence[str] | Refusal]:
        """The links of the counterparts whose fields equal each row, by the system's own comparison."""

    def fetch(self, links: Sequence[str], fields: Sequence[str]) -> Batch:
        """These fields of the counterparts that exist, as in a read, with their links in a last field LINK."""

    def create(self, rows: pa.Table, tokens: Sequence[str]) -> Sequence[Answer]:
        """`created` or `refused`. A token is the same whenever the same creation is tried again."""

    def update(self, links: Sequence[str], rows: pa.Table) -> Sequence[Answer]:
        """Sets only the given fields: `modified`, `equal` (and not written), `absent` or `refused`."""

    def delete(self, links: Sequence[str]) -> Sequence[Answer]:
        """`removed`, `absent` or `refused`."""


LINK = "__link"


class Connection(Protocol):
    """An open channel. What else it can do is told by the protocols below."""

    def test(self) -> None: ...

    def objects(self) -> list[Description]: ...


@runtime_checkable
class Readable(Protocol):
    def read(self, request: ReadRequest) -> AbstractContextManager[Reading]: ...


@runtime_checkable
class Writable(Protocol):
    def writer(self, destination: Destination, match: Sequence[str]) -> AbstractContextManager[Writer]:
        """Opening a writer writes nothing. A table without a primary key is linked by `match`."""


@runtime_checkable
class Queryable(Protocol):
    def first_row(self, query: str, params: Params = NO_PARAMS) -> dict[str, Any] | None:
        """The first row of a query that cannot write."""

    def execute(self, script: str, params: Params = NO_PARAMS) -> int:
        """Runs statements in one transaction, and tells how many rows they changed."""


@runtime_checkable
class TakesParams(Protocol):
    def use_params(self, params: Params) -> None:
        """Called before the first read or writer, for placeholders in the channel's own settings."""


Settings = TypeVar("Settings", bound=ChannelSettings)


@dataclass(frozen=True)
class Connector(Generic[Settings]):
    """The `CONNECTOR` of a module in `systems`, or what an entry point in the group `syncline.connectors` names."""

    settings: type[Settings]
    connect: Callable[[Settings], AbstractContextManager[Connection]]
    """Imports the driver, and raises ConnectionFailed."""
    source_options: frozenset[str] = frozenset()
    """The keys of `source` that it acts on, beyond those that the executor handles. Empty: it cannot read."""
    actions: frozenset[Action] = frozenset()
    """Empty: it cannot write."""
    default_action: Action = "upsert"
    destination_options: frozenset[str] = frozenset()
    """The keys of `destination` that it acts on, beyond channel, object, action and match."""
    runs_sql: bool = False
    queue: Literal["ordered", "unordered"] | None = None
    """Its connections are a `Queue`, which gives the messages of one key in their order, or does not."""
    has_keys: bool = False
    """A task that reads it may leave `key` out. See `structure.default_key`."""
    personal: frozenset[str] = frozenset()
    """The fields, read or written, that hold personal data. Traces mask them unless a task lists them in `unmask`."""
    title: str = ""
    """The system's name in the console. Unset: the type."""
    description: str = ""
    """A line on what it reads or writes, shown under the title."""
    children_fault: Callable[[Destination, Children], str | None] | None = None
    """Why it cannot write a list so. Unset: each list needs a `parent`."""
