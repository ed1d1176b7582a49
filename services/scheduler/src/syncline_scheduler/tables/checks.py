"""What saving checks of a task of many tables. The source is not asked, so each table's transfer is a trial."""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from syncline_common.service.faults import Fault
from syncline_common.specs import expressions
from syncline_common.specs.tables import TableRules, Tables
from syncline_common.specs.transfer import Transfer
from syncline_common.specs.webhook import CHANNEL_TYPE as PUSHED
from syncline_connectors import registry
from syncline_scheduler.catalog.wording import Path, faults_of

_ANY_TABLE, _ANY_KEY = "table", "the table's key"
_WITHOUT_SCHEMAS = ("sqlite", "mongodb")


def trials(task: Tables) -> Iterator[tuple[Path, Transfer | list[Fault]]]:
    """The transfer that all tables share, and that of each one in `objects`; each with the place of its keys."""
    for name, rules in [(None, None), *task.objects.items()]:
        at = ("tasks", task.id) if name is None else ("tasks", task.id, "objects", name)
        written = task.transfer_of(name or _ANY_TABLE, name or _ANY_TABLE, rules, key=_likely_key(rules))
        try:
            yield at, Transfer.model_validate(written)
        except ValidationError as error:
            yield at, faults_of(error, Transfer, written, at)


def channel_faults(task: Tables, source: str | None, destination: str | None) -> Iterator[tuple[Path, str]]:
    """Of the channels' types."""
    if source == PUSHED:
        yield ("source", "channel"), "a webhook has no tables to list. Give each object a task, with source.object"
    if destination and "create_table" not in registry.connector_for(destination).destination_options:
        yield (
            ("destination", "channel"),
            f"many tables go to a database or a warehouse, and not to a {destination} channel",
        )
    elif destination in _WITHOUT_SCHEMAS and task.destination.in_schema:
        yield ("destination", "schema"), f"a {destination} channel has no schemas. Use destination.prefix"


def _likely_key(rules: TableRules | None) -> list[str]:
    """A mapping has to pass the key on as it is, so any field that it passes on may be the key."""
    mapping: dict[str, Any] = rules.given.get("mapping", {}) if rules else {}
    masked = rules.given.get("mask", ()) if rules else ()
    plain = (expressions.parse(text).plain_column for text in mapping.values() if isinstance(text, str))
    return [next((name for name in plain if name and name not in masked), _ANY_KEY)]
