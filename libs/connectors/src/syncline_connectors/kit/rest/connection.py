"""An open REST channel."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from difflib import get_close_matches

from syncline_common.specs.destination import Destination
from syncline_common.specs.params import NO_PARAMS, Params
from syncline_connectors.errors import InvalidTask, ObjectNotFound
from syncline_connectors.fields import Description, Field
from syncline_connectors.kit.formats.series import Series
from syncline_connectors.kit.http.session import Request, Session, required
from syncline_connectors.kit.http.settings import Quota
from syncline_connectors.kit.names import spelled_as_in
from syncline_connectors.kit.records.writer import Write
from syncline_connectors.kit.rest.finding import Finder
from syncline_connectors.kit.rest.reading import Reader, cursor_values
from syncline_connectors.kit.rest.resuming import Bookmark
from syncline_connectors.kit.rest.settings import CURSOR_NAMES, RestObject, RestSettings
from syncline_connectors.kit.rest.writer import RestWriter
from syncline_connectors.protocol import Batch, Reading, ReadRequest, Writer
from syncline_connectors.shared import Shared

_CALLS_A_CHUNK = 100
"""Under a quota whose size only the API knows."""
_OR_A_BOOKMARK = "Or set source.bookmark: true, to read it over several days. "
_NEEDS: dict[str, Sequence[Write]] = {
    "create": ["create"],
    "upsert": ["create", "update"],
    "update": ["update"],
    "delete": ["delete"],
    "link": [],
    "sync": ["create", "update"],
}


@contextmanager
def connect(settings: RestSettings, shared: Shared) -> Iterator["RestConnection"]:
    with closing(Session(settings, shared, encoding=settings.encoding)) as session:
        session.reach()
        yield RestConnection(session, settings.objects, settings.test)


def _chunk_limit(spec: RestObject, quota: Quota | None) -> int | None:
    """A chunk is looked up before any of it is written, so it has to fit into a day several times over."""
    if quota is None:
        return None
    one_by_one = spec.find or spec.get or spec.create or spec.update or spec.delete
    records_a_call = 1 if one_by_one else min((batch.size for batch in spec.batches), default=1)
    return records_a_call * (max(1, quota.calls // 10) if quota.calls else _CALLS_A_CHUNK)


class RestConnection:
    def __init__(self, session: Session, objects: dict[str, RestObject], test_path: str | None = None) -> None:
        self._session, self._objects, self._test_path = session, objects, test_path
        self._params, self._has_read = NO_PARAMS, False

    def use_params(self, params: Params) -> None:
        self._params = {name: value for name, value in params.items() if name not in CURSOR_NAMES}

    def test(self) -> None:
        if self._test_path:
            required(self._session.send(Request("GET", self._session.url(self._test_path))))
            return
        for name, spec in self._objects.items():
            if spec.listing and not (spec.parent or spec.listing.report) and spec.listing.names <= CURSOR_NAMES:
                with closing(Reader(self._session, self._objects, {}).pages(name)) as pages:
                    next(pages, None)
                return

    def objects(self) -> list[Description]:
        return [self._describe(name) for name in self._objects]

    @contextmanager
    def read(self, request: ReadRequest) -> Iterator[Reading]:
        name = self._known(request.source.object or "")
        reader = Reader(self._session, self._objects, {**self._params, **cursor_values(request.since)})
        warnings: list[str] = []
        if request.source.cursor and not self._takes_cursor(name):
            warnings.append(f"The list of {name} has no {{{{ cursor }}}}, so every run reads all of it.")

        series = Series(request.wanted, warnings)
        bookmark = Bookmark(reader, name, request.bookmark) if request.source.bookmark else None
        # A second read confirms what the first lacks, so it has to be whole.
        may_end_early, self._has_read = bookmark and not self._has_read, True

        def noting_pages(batches: Iterator[Batch]) -> Iterator[Batch]:
            quota = self._session.quota
            with quota.reading(name, start="the bookmark") if bookmark else quota.reading(name, _OR_A_BOOKMARK):
                yield from bookmark.until_the_quota(batches, reading) if bookmark and may_end_early else batches
            reading.open_ended = series.open_ended or not series.files
            reading.paged, reading.by_params = reader.paged, reader.used & self._params.keys()

        with closing(reader.batches(name, request, series)) as batches:
            reading = Reading(noting_pages(batches), warnings=warnings, open_ended=True)
            if bookmark:
                reading.bookmark = bookmark.text
            yield reading

    @contextmanager
    def writer(self, destination: Destination, match: Sequence[str]) -> Iterator[Writer]:
        name, action = self._known(destination.object), destination.action
        finder = Finder(self._session, self._objects, name, self._params)
        for write in _NEEDS.get(action, _NEEDS["upsert"]):
            if not finder.spec.can(write):
                raise InvalidTask(
                    f'The action "{action}" needs a call that {name} lacks. In the channel, give it "{write}", '
                    f"or a batch that has {write} among its actions."
                )
        batch = finder.spec.batch_for("update")
        in_part = not batch.put if batch else finder.updates_in_part
        if action == "sync" and not in_part:
            raise InvalidTask(
                f'The action "sync" sends only the fields that changed, but the update of {name} needs the whole '
                'record. In the channel, use "patch" with {{ record }} as its body, or "put" with read_first: true.'
            )
        described = self._describe(name)
        match = spelled_as_in(described, match)
        can_find = finder.can_find(match)
        if match and not can_find and (destination.match or finder.spec.find or action not in ("create", "upsert")):
            example = "&".join(f"{field}={{{{ {field} }}}}" for field in match)
            raise InvalidTask(
                f"{name} cannot be looked up by {' and '.join(match)}. "
                f'In the channel, give it "list", or find: {{get: "/{name}?{example}"}}.'
            )
        described = described.model_copy(update={"can_find": can_find, "updates_in_part": in_part})
        yield RestWriter(finder, described, match, self._describe)

    def _describe(self, name: str) -> Description:
        spec = self._objects[name]
        return Description(
            name=name,
            description=spec.description,
            fields=[Field(name=field, kind=kind) for field, kind in spec.fields.items()],
            open_ended=True,
            idempotent_create=bool(spec.create and spec.create.idempotency_key),
            stable_ids=spec.stable_ids,
            chunk_limit=_chunk_limit(spec, self._session.settings.quota),
            can_fetch=spec.get is not None,
            primary_key=spec.id_fields,
            unique=[spec.id_fields, *([sorted(spec.find.names)] if spec.find else [])],
        )

    def _takes_cursor(self, name: str) -> bool:
        spec = self._objects[name]
        own = spec.listing is not None and bool(spec.listing.names & CURSOR_NAMES)
        return own or (spec.parent is not None and self._takes_cursor(spec.parent.object))

    def _known(self, name: str) -> str:
        if name in self._objects:
            return name
        nearest = get_close_matches(name, list(self._objects), n=1)
        advice = f'Did you mean "{nearest[0]}"?' if nearest else f"It has: {', '.join(self._objects)}."
        raise ObjectNotFound(f'The channel has no object "{name}". {advice}')
