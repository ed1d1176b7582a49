"""Carries out the steps of a job that reach a channel, or compute a user's expression."""

import json
import math
from datetime import date, time
from decimal import Decimal
from typing import Any

import duckdb

from syncline_common.specs import expressions
from syncline_common.specs.job import ChannelQuery, Step
from syncline_common.specs.parameters import check_values
from syncline_common.specs.params import ParamError, Params, Placeholder
from syncline_common.specs.source import Source
from syncline_common.specs.values import Scalar
from syncline_common.stores.channels import Channels
from syncline_common.stores.mongo import BlockingDatabase
from syncline_common.stores.run_models import StepResult
from syncline_common.stores.runs import Runs
from syncline_connectors.errors import InvalidTask
from syncline_connectors.protocol import Queryable
from syncline_executor.engine import open_engine, scalar
from syncline_executor.functions.library import library_for
from syncline_executor.host.stored import StoredInstallation
from syncline_executor.host.surveys import run_survey
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.interruptions import LeaseLost
from syncline_executor.ports.parameters import bind, with_tmp_dir
from syncline_executor.ports.report import Report
from syncline_executor.run.loops import matching
from syncline_executor.values.sql import identifier, literal


def run_step(context: RunContext, report: Report) -> None:
    """A step that was rescued after it had stored its result is not carried out again."""
    run, work = context.run, context.run.work
    assert work is not None
    if run.result is not None:
        return
    values = with_tmp_dir(context, work.params)
    if work.tables:
        run_survey(context, _database(context), report)
        result = StepResult()
    elif work.files:
        source = Source(channel=work.files.channel, object=work.files.object)
        result = StepResult(files=matching(context, _channel_uid(context, source.channel), source, values, report))
    elif work.step and work.step.query:
        result = _on_channel(context, work.step, work.step.query, values, report)
    else:
        result = StepResult(stops=not _is_true(_computed(context, str(work.step and work.step.continue_if), values)))
    if not Runs(_database(context)).record(run.id, context.token, result=result):
        raise LeaseLost


def _database(context: RunContext) -> BlockingDatabase:
    assert isinstance(context.installation, StoredInstallation), "only the service runs jobs"
    return context.installation.db


def _channel_uid(context: RunContext, name: str) -> str:
    if (uid := Channels(_database(context)).read_uid(context.run.workspace, name)) is None:
        raise InvalidTask(f'There is no channel "{name}". Apply it again.')
    return uid


def _on_channel(context: RunContext, step: Step, asked: ChannelQuery, values: Params, report: Report) -> StepResult:
    run, uid = context.run, _channel_uid(context, asked.channel)
    channel = context.installation.channel(uid)
    report.secrets += channel.secrets
    if step.sql:
        channel.require_writable(run)
    with channel.connect(context) as connection:
        if not isinstance(connection, Queryable):
            raise InvalidTask(f"{channel.id} cannot run SQL.")
        if step.sql:
            context.check_lease()
            return StepResult(rows=connection.execute(asked.query, values))
        row = list((connection.first_row(asked.query, values) or {}).values())
    if step.continue_if:
        return StepResult(stops=not _is_true(row[0] if row else None))
    names = asked.columns
    if row and len(row) != len(names):
        raise InvalidTask(f"The query gave {len(row)} columns, and names {len(names)}. Name each with AS.")
    assigned = {name: _as_param(name, value) for name, value in zip(names, row or [None] * len(names), strict=True)}
    try:
        return StepResult(assigned=check_values(assigned))
    except ValueError as error:
        raise ParamError(f"{error}.") from None


def _computed(context: RunContext, condition: str, values: Params) -> Any:
    """A parameter can be named with braces or without."""
    parsed = expressions.parse(condition)
    called = dict.fromkeys(expressions.called(f"SELECT {parsed.sql}"), "continue_if")
    bare = [Placeholder(name) for name in parsed.columns]
    columns = [f"getvariable({literal(expressions.variable_for(one))}) AS {identifier(one.name)}" for one in bare]
    with (
        open_engine(context.workdir, context.settings.engine_memory) as engine,
        library_for(context.code, called, silent=False) as library,
        library.within(engine),
    ):
        bind(engine, values, [*parsed.placeholders, *bare])
        try:
            return scalar(engine, f"SELECT {parsed.sql} FROM (SELECT {', '.join(columns) or 1})")
        except duckdb.Error as error:
            cause = library.cause_of(error, discreet=False) or str(error).splitlines()[0]
            raise InvalidTask(f"continue_if cannot be computed: {cause}") from None


def _is_true(value: Any) -> bool:
    """Anything but a truth value is refused: a job that quietly ends on the text "yes" would go unnoticed."""
    if value is not None and not isinstance(value, int):
        raise InvalidTask(f'continue_if gave "{str(value)[:100]}" instead of true or false. Compare it with something.')
    return bool(value)


def _as_param(name: str, value: Any) -> Scalar:
    match value:
        case None | bool() | int() | str():
            return value
        case float() if math.isfinite(value):
            return value
        case Decimal() if value.is_finite():
            # As text, unless a number holds every digit.
            return (
                int(value)
                if value == int(value)
                else float(value)
                if Decimal(str(float(value))) == value
                else f"{value:f}"
            )
        case date() | time():
            return value.isoformat()
        case list() | dict():
            return json.dumps(value, default=str)
        case bytes() | memoryview():
            raise InvalidTask(f'"{name}" is binary, which a parameter cannot hold. Select it as text.')
    return str(value)
