"""A REST channel's settings: its objects, and the calls that read and write each."""

import json
import re
from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, JsonValue, ValidationError, model_validator

from syncline_common.specs import params
from syncline_common.specs.source import Source, TypeName
from syncline_common.specs.values import Duration, FileFormat, Name, Names, Spec, between
from syncline_connectors.kit.charsets import encoding_named
from syncline_connectors.kit.formats import FORMATS
from syncline_connectors.kit.http.jobs import Progress
from syncline_connectors.kit.http.paging import Paginate
from syncline_connectors.kit.http.settings import HttpSettings
from syncline_connectors.kit.http.values import HeaderName
from syncline_connectors.kit.records.writer import Write

METHODS = ("get", "post", "put", "patch", "delete")
CURSOR_NAMES = frozenset({"cursor", "cursor_epoch"})
MOST_PARENTS = 3
_FILE_OPTIONS = {"delimiter", "quote", "escape", "columns", "footer_rows", "sheet", "member"}


def _is_path(path: str) -> str:
    plain = params.PLACEHOLDER.sub("x", path)
    if not path.startswith("/") or path.startswith("//") or "#" in plain or not path.isprintable():
        raise ValueError("write a path below the channel's url, such as /products")
    if re.search("[{}]", plain):
        raise ValueError("write a placeholder with two braces and a plain name, such as {{ id }}")
    if params.names_in(path.partition("?")[0]) & CURSOR_NAMES:
        raise ValueError('a full read has no cursor, so {{ cursor }} can stand only after "?", in params or in body')
    return path


def _is_encoding(label: str) -> str:
    try:
        encoding_named(label)
    except LookupError:
        raise ValueError("write an encoding, such as utf-8, windows-1252 or shift_jis") from None
    return label


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


CallPath = Annotated[str, Field(max_length=4000), AfterValidator(_is_path)]
Parameter = bool | int | float | str


class Call(Spec):
    get: CallPath | None = None
    post: CallPath | None = None
    put: CallPath | None = None
    patch: CallPath | None = None
    delete: CallPath | None = None
    params: dict[Name, Parameter | list[Parameter]] = {}
    """The query's parameters."""
    body: JsonValue = None
    """The JSON to send, with placeholders."""

    @property
    def method(self) -> str:
        return next((method.upper() for method in METHODS if getattr(self, method)), "")

    @property
    def path(self) -> str:
        return str(getattr(self, self.method.lower())) if self.method else ""

    @property
    def names(self) -> set[str]:
        """Those of all its placeholders."""
        return params.names_in(json.dumps([self.path, self.params, self.body]))

    @model_validator(mode="after")
    def _has_one_method(self) -> Self:
        given = sum(getattr(self, method) is not None for method in METHODS)
        if given > 1 or not (given or isinstance(self, Listing)):
            raise ValueError(f"give the path under exactly one of {', '.join(METHODS)}")
        if self.get and self.body is not None:
            raise ValueError('a GET has no body. Use "params", or "post"')
        if re.search(r"\{\{[^{}]*:[^{}]*%s", json.dumps([self.path, self.params, self.body])):
            raise ValueError("the format %s depends on the machine's time zone. Write {{ cursor_epoch }} instead")
        return self


class Get(Call):
    records_path: Name | None = None
    """Where the reply has the record, or the records. Unset: at its top."""
    error_path: Name | None = None
    """Where a 2xx reply says that something went wrong. Unset: `error` or `errors`."""


class Listing(Get):
    paginate: Paginate | None = None

    @model_validator(mode="after")
    def _pages_fit(self) -> Self:
        if self.paginate and self.paginate.send_in == "body" and (self.get or not isinstance(self.body, dict | None)):
            raise ValueError('send_in: body needs "post", and a body that is a mapping')
        return self


class Step(Call):
    keep: dict[Annotated[str, Field(pattern=f"^{params.NAME}$")], Name] = {}
    """Placeholders for the later calls, each with its place in this reply, as `job: data.id`."""
    error_path: Name | None = None
    """Where a 2xx reply says that something went wrong. Unset: `error` or `errors`."""


class Poll(Progress, Step):
    pass


class Report(Spec):
    start: Step | Annotated[list[Step], Field(min_length=1, max_length=10)]
    """The call that starts the job, or several that are made in turn."""
    poll: Poll
    """The call that tells the job's status."""
    timeout: Annotated[Duration, between("1s", "24h")] = timedelta(hours=1)
    """How long to wait until it is ready."""

    @property
    def starts(self) -> list[Step]:
        return self.start if isinstance(self.start, list) else [self.start]


class Retrieval(Listing):
    """An object's `list`. With only `records_path`, its records are nested in the parent's."""

    absent_is_empty: bool = False
    """A reply that lacks `records_path` or `download_path`, or an empty file, means that there are no records."""
    report: Report | None = None
    """A job that has to be ready before the records can be fetched."""
    download_path: Name | None = None
    """Where the reply has links to files with the records, as `parts.*.url`. Without a method: the poll's reply."""
    format: FileFormat | None = None
    """Of the replies, or of the linked files. Unset: JSON replies."""
    delimiter: str | None = None
    """This and the following keys mean the same as in a task's `source`."""
    quote: str | bool | None = None
    escape: str | bool | None = None
    columns: list[Name] = []
    footer_rows: int | None = None
    sheet: Name | None = None
    member: Name | None = None

    @property
    def is_nested(self) -> bool:
        return not (self.method or self.report)

    @property
    def gives_files(self) -> bool:
        """JSON counts only as a finished report's download, so that any other reply is checked for errors in full."""
        is_download = self.download_path or (self.report and self.get and not self.paginate)
        return self.format is not None and (self.format != "json" or bool(is_download))

    @property
    def names(self) -> set[str]:
        """Without those that a report's steps fill."""
        names = super().names
        for step in [self.report.poll, *reversed(self.report.starts)] if self.report else ():
            names = (names - step.keep.keys()) | step.names
        return names

    @property
    def file_options(self) -> dict[str, Any]:
        """As keys of a task's `source`."""
        given = self.model_dump(include={"format", "records_path", *_FILE_OPTIONS}, exclude_defaults=True)
        return Source(channel="rest", object="list", **given).model_dump(include=set(given))

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.report and not (self.method or self.download_path):
            raise ValueError('say how to fetch the finished report: with a path, as in "get", or with "download_path"')
        if not self.method and (self.paginate or self.params or self.body is not None):
            raise ValueError('"paginate", "params" and "body" need a path, as in get: /products')
        if self.download_path and not self.format:
            raise ValueError('"download_path" needs the "format" of the files')
        if self.format == "xml" and not self.records_path:
            raise ValueError('XML needs "records_path": a record\'s element below its parent, as in products/product')
        if self.absent_is_empty and not (self.records_path or self.gives_files):
            raise ValueError('"absent_is_empty" needs "records_path"')
        try:
            given = self.file_options.keys() - {"format"}
        except ValidationError as error:
            raise ValueError("{loc[0]}: {msg}".format(**error.errors()[0])) from None
        takes = {"member", *FORMATS[self.format].options} if self.format and self.gives_files else {"records_path"}
        if strangers := sorted(given - takes):
            raise ValueError(f'"{strangers[0]}" does not go with the format {self.format or "json"}. Remove it')
        return self


class Create(Get):
    idempotency_key: HeaderName | None = None
    """The header that carries a key which is the same for every attempt at one creation."""


class Update(Get):
    read_first: bool = False
    """Read the counterpart first. Nothing is written if it is equal, and a PUT carries its other fields along."""


class BatchCall(Call):
    actions: Annotated[
        list[Write], BeforeValidator(_listed, json_schema_input_type=Write | list[Write]), Field(min_length=1)
    ] = ["create"]
    size: int = Field(100, ge=1, le=10_000)
    item: JsonValue = None
    """Each item of `{{ records }}`. Unset: the record, with its id if it has one; to delete, the id alone."""
    results_path: Name | None = None
    """Where the reply has its list of results. Unset: at its top."""
    error_path: Name | None = None
    """Where a result says why its record was refused. Unset: `error` or `errors`."""

    @model_validator(mode="after")
    def _carries_the_records(self) -> Self:
        if self.get or (self.body is not None and '"{{records}}"' not in json.dumps(self.body).replace(" ", "")):
            raise ValueError('a batch sends a body that holds "{{ records }}", such as {items: "{{ records }}"}')
        return self


class Parent(Spec):
    object: Name
    fields: dict[Name, Name] = Field(min_length=1)
    """Fields that each record takes from its parent, as `order_id: id`. The path can use them."""


class RestObject(Spec):
    model_config = ConfigDict(serialize_by_alias=True)

    description: str | None = None
    id: Names = Field(["id"], min_length=1)
    """Where a reply carries the counterpart's id. Several fields make a composite id."""
    stable_ids: bool = False
    """The API never gives an id to another record, so a link is used without a call to prove it."""
    fields: dict[Name, TypeName] = {}
    """Types for some of its fields. It takes others too. A name with a dot is sent nested, unless it is listed here."""
    item_ids: dict[Name, Name] = {}
    """For a list inside its body, the field that has an item's id, as `Lines: LineItemID`. Unset: `id`."""
    parent: Parent | None = None
    listing: Retrieval | None = Field(None, alias="list")
    find: Listing | None = None
    get: Get | None = None
    create: Create | None = None
    update: Update | None = None
    delete: Get | None = None
    batch: BatchCall | list[BatchCall] = []

    @property
    def batches(self) -> list[BatchCall]:
        return self.batch if isinstance(self.batch, list) else [self.batch]

    @property
    def id_names(self) -> list[str]:
        """The placeholders that stand for a link's parts."""
        return ["id"] if len(self.id) == 1 else self.id

    @property
    def id_fields(self) -> list[str]:
        """The record's own names for them, without a reply's envelope."""
        return [path.rpartition(".")[2] for path in self.id]

    def batch_for(self, write: Write) -> BatchCall | None:
        return next((batch for batch in self.batches if write in batch.actions), None)

    def can(self, write: Write) -> bool:
        return bool(getattr(self, write) or self.batch_for(write))

    @model_validator(mode="after")
    def _calls_fit(self) -> Self:
        for name, call in (("get", self.get), ("update", self.update), ("delete", self.delete)):
            # Without it, `DELETE /products` would go out.
            if call and not call.names & set(self.id_names):
                raise ValueError(f"{name} must say which record it means, with {{{{ {self.id_names[-1]} }}}}")
        if self.find and not (self.find.method and self.find.names):
            raise ValueError('find needs a path with the match fields in it, such as get: "/products?sku={{ sku }}"')
        if self.update and self.update.read_first and not self.get:
            raise ValueError('update.read_first needs the call "get"')
        if self.parent and not self.listing:
            raise ValueError('"parent" says how to read, so it needs "list"')
        nested = self.listing and self.listing.is_nested
        if self.listing and nested and not (self.parent and self.listing.model_fields_set == {"records_path"}):
            raise ValueError(
                'list needs a path, as in get: /products. A nested list has "parent" and only records_path'
            )
        actions = [action for batch in self.batches for action in batch.actions]
        if len(set(actions)) < len(actions):
            raise ValueError('two batches have the same action. Give each its own "actions"')
        if self.create and self.create.idempotency_key and "create" in actions:
            raise ValueError("a batch creates the records, so create.idempotency_key would not be sent. Remove one")
        return self


class RestSettings(HttpSettings):
    test: CallPath | None = None
    """What `channel test` gets. Unset: the first object's first page."""
    encoding: Annotated[Name, AfterValidator(_is_encoding)] | None = None
    """Of replies that declare no charset. Unset: UTF-8. `utf-8` also overrules a wrong declaration."""
    objects: dict[Name, RestObject] = Field(min_length=1)

    @model_validator(mode="after")
    def _parents_can_be_read(self) -> Self:
        for name, child in self.objects.items():
            for _ in range(MOST_PARENTS + 1):
                if child.parent is None:
                    break
                parent = self.objects.get(child.parent.object)
                if parent is None or parent.listing is None:
                    raise ValueError(f'{name} needs "{child.parent.object}" to be an object that has "list"')
                child = parent
            else:
                raise ValueError(f"the parents of {name} form a circle, or are more than {MOST_PARENTS} deep")
        return self
