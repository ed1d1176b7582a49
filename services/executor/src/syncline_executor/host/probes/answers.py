"""Puts a probe's question to its channel. Nothing here writes to the channel."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from syncline_common.specs.job import Job
from syncline_common.specs.source import Source
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.probes import Probe
from syncline_common.stores.tasks import Task
from syncline_connectors.errors import InvalidTask, ObjectNotFound
from syncline_connectors.fields import Description
from syncline_connectors.kit.names import table_named
from syncline_connectors.logs import Logged
from syncline_connectors.protocol import Batch, Connection, Readable, ReadRequest
from syncline_connectors.shared import Limiter
from syncline_connectors.structure import Describable
from syncline_executor.ports.channels import OpenChannel
from syncline_executor.source.capture import followed

_SAMPLED_ROWS = 1_000


def ask(
    channel: OpenChannel, probe: Probe, folder: Path, limiter: Limiter | None = None, readers: Sequence[Task] = ()
) -> list[Description]:
    with channel.connect(limiter=limiter, workdir=folder) as connection:
        if probe.kind == "test":
            connection.test()
            _test_capture(channel, connection, readers, asked=probe.capture)
            return []
        if probe.kind == "objects":
            return connection.objects()
        found = []
        for source in probe.sources:
            with suppress(*([ObjectNotFound] if probe.kind == "survey" else [])):
                found.append(_described(channel, connection, source, folder))
        return found


def _test_capture(channel: OpenChannel, connection: Connection, readers: Sequence[Task], *, asked: bool) -> None:
    specs = [task.spec for task in readers if not isinstance(task.spec, Job)]
    capturing = [spec for spec in specs if getattr(spec.source, "capture", None)]
    if not (asked or capturing):
        return
    if not isinstance(connection, Logged):
        raise InvalidTask(f"{channel.id} works, but only PostgreSQL, MySQL, MariaDB and MongoDB have capture: log.")
    if faults := connection.log_faults([followed(spec) for spec in capturing if isinstance(spec, Transfer)]):
        raise InvalidTask(
            "\n".join([f"{channel.id} works, but is not ready for capture: log.", *dict.fromkeys(faults)])
        )


def _described(channel: OpenChannel, connection: Connection, source: Source, folder: Path) -> Description:
    name = source.object or ""
    if isinstance(connection, Describable):
        described = connection.describe(name)
        return described.model_copy(update={"name": name})
    # Only files are read for their fields: reading from a queue would take its messages.
    if "encoding" in channel.connector.source_options and isinstance(connection, Readable):
        with TemporaryDirectory(dir=folder) as workdir, connection.read(ReadRequest(source, Path(workdir))) as reading:
            first = next(reading.batches)
            numbers = {mark: numbers_in_text(first, mark) for mark in ".,"}
            return Description(
                name=name, fields=list(first.fields), open_ended=reading.open_ended, numbers_in_text=numbers
            )
    listed = {each.name: each for each in connection.objects()}
    return listed[table_named(name, {each: each for each in listed}, f'The channel "{channel.id}"', called="object")]


def numbers_in_text(batch: Batch, mark: str) -> list[str]:
    """A field of whole numbers is left out, because it may be a code such as 007."""
    number = re.compile(rf"[-+]?\d+([{'.' if mark == ',' else ','}' ]\d{{3}})*([{mark}]\d+)?")

    def holds_numbers(name: str) -> bool:
        given = batch.rows[name][:_SAMPLED_ROWS].to_pylist()
        texts = [text.strip() for text in given if isinstance(text, str) and text.strip()]
        numbers = [text for text in texts if number.fullmatch(text)]
        return len(numbers) * 2 > len(texts) and any(mark in text for text in numbers)

    return [field.name for field in batch.fields if field.kind == "text" and holds_numbers(field.name)]
