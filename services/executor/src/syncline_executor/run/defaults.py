"""What a transfer leaves to its channels: its key, and the masking of personal data."""

from collections.abc import Iterator
from dataclasses import replace

from pydantic import ValidationError

from syncline_common.names import folded
from syncline_common.specs import params
from syncline_common.specs.masking import with_inputs
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.ledger_heads import Head
from syncline_connectors.errors import InvalidTask
from syncline_connectors.structure import default_key
from syncline_executor.ports.channels import OpenChannel
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.parameters import offer, params_of
from syncline_executor.ports.report import Report
from syncline_executor.source.queues import for_a_queue


def with_defaults(context: RunContext, report: Report) -> RunContext:
    task, spec = context.task, context.task.transfer
    source, destination = map(context.installation.channel, (task.source_channel_uid, task.channel_uid))
    spec = spec.masking(
        [*source.connector.personal, *_personal_in_lookups(context, spec)], destination.connector.personal
    )
    if spec.lacks_key:
        report.secrets += source.secrets
        spec = _keyed(context, spec, source)
    is_shown = context.outcomes.traced or (context.run.options.dry_run and not context.compares)
    if is_shown and (spec.personal or not spec.key):
        spec = _with_private_keys(spec, context.installation.head(context.run.task_uid), report)
    if source.connector.queue:
        spec = for_a_queue(spec, ordered=source.connector.queue == "ordered")
    return replace(context, task=task.model_copy(update={"spec": spec}))


def _personal_in_lookups(context: RunContext, spec: Transfer) -> Iterator[str]:
    """A transform's result has them by their own names."""
    shown = set(map(folded, spec.unmask))
    for name, lookup in spec.lookups.items():
        for field in context.installation.channel_named(lookup.channel).connector.personal if lookup.channel else ():
            if shown.isdisjoint(map(folded, (field, f"{name}.{field}"))):
                yield from [f"{name}.{field}", *[field] * (name in spec.transform_tables)]


def _with_private_keys(spec: Transfer, head: Head | None, report: Report) -> Transfer:
    """Traces show keys. A task that has entries keeps its keys, or every record would be sent again."""
    begun = head if head and head.segments else None
    if not spec.key:
        return spec.with_secret_keys() if (begun.secret_keys if begun else spec.personal) else spec
    for name in spec.key:
        if fields := [each for each in spec.personal if folded(name) in map(folded, with_inputs(spec, [each]))]:
            fault = (
                f"The key field {name} holds personal data, and traces show keys. "
                f"Use an id as the key, or set unmask: [{', '.join(dict.fromkeys(fields))}]."
            )
            if not begun:
                raise InvalidTask(fault)
            report.warn(fault)
    return spec


def _keyed(context: RunContext, spec: Transfer, channel: OpenChannel) -> Transfer:
    values = params_of(context).values()
    source = spec.source.model_copy(update={"object": spec.source.object and params.path(spec.source.object, values)})
    with channel.connect(context) as connection:
        offer(values, connection)
        key = default_key(connection, source)
    what = spec.source.object or "the query"
    if not key:
        raise InvalidTask(f'"key" is missing, and {what} has none of its own. Name the fields that identify a record.')
    try:
        return spec.with_key(key)
    except ValidationError as error:
        fault = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InvalidTask(f"The task takes the key of {what}: {', '.join(key)}. But {fault}.") from None
