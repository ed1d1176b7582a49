"""Gives a run's parameters to its task's spec, to its SQL engine and to its connections."""

from collections.abc import Iterable
from typing import Any

from syncline_common.specs import expressions, params
from syncline_common.specs.children import Constant
from syncline_common.specs.lookups import Lookup
from syncline_common.specs.params import Params, Placeholder
from syncline_common.specs.policies import Disable
from syncline_common.specs.run_params import RunParams
from syncline_common.specs.source import Condition
from syncline_common.specs.transfer import Transfer
from syncline_connectors.protocol import Connection, TakesParams
from syncline_executor.engine import Engine
from syncline_executor.ports.context import RunContext
from syncline_executor.values.sql import identifier


def params_of(context: RunContext) -> RunParams:
    return RunParams.of(context.task.spec, context.run, context.installation.timezone())


def with_tmp_dir(context: RunContext, values: Params) -> Params:
    folder = context.workdir / "tmp"
    folder.mkdir(exist_ok=True)
    return {**values, "tmp_dir": str(folder)}


def filled(spec: Transfer, values: Params) -> Transfer:
    """With values in its objects' names, its filter and its constants. SQL keeps its placeholders, to be bound."""
    source, destination = spec.source, spec.destination
    conditions = [_filled_condition(condition, values) for condition in source.filter]
    source = source.model_copy(
        update={"object": source.object and params.path(source.object, values), "filter": conditions}
    )
    if spec.transform:
        # They are the types of what the transform reads, and its result has its own.
        source = source.model_copy(update={"types": {}})
    changes: dict[str, Any] = {
        "source": source,
        "destination": destination.model_copy(update={"object": params.path(destination.object, values)}),
        "record": spec.record_type,
    }
    changes["mapping"] = _filled_mapping(spec.mapping, values)
    changes["lookups"] = {name: _filled_lookup(lookup, values) for name, lookup in spec.lookups.items()}
    changes["children"] = {
        table: child.model_copy(update={"mapping": _filled_mapping(child.mapping, values)})
        for table, child in spec.children.items()
    }
    if isinstance(spec.on_missing, Disable):
        marks = {name: params.value(mark, values) for name, mark in spec.on_missing.disable.items()}
        changes["on_missing"] = Disable(disable=marks)
    return spec.model_copy(update=changes)


def _filled_lookup(lookup: Lookup, values: Params) -> Lookup:
    if lookup.channel is None:
        return lookup
    conditions = [_filled_condition(condition, values) for condition in lookup.filter]
    name = lookup.object and params.path(lookup.object, values)
    return lookup.model_copy(update={"object": name, "filter": conditions})


def _filled_mapping(mapping: dict[str, str | Constant] | None, values: Params) -> dict[str, str | Constant] | None:
    return mapping and {
        name: Constant(value=params.value(given.value, values)) if isinstance(given, Constant) else given
        for name, given in mapping.items()
    }


def _filled_condition(condition: Condition, values: Params) -> Condition:
    if isinstance(condition.value, list):
        return condition.model_copy(update={"value": [params.value(item, values) for item in condition.value]})
    value = params.value(condition.value, values)
    if value is None and condition.value is not None:
        raise params.ParamError(f"The filter on {condition.field} compares with {condition.value}, which is empty.")
    return condition.model_copy(update={"value": value})


def bind(engine: Engine, values: Params, placeholders: Iterable[Placeholder]) -> None:
    """Sets the variables from which users' SQL reads these."""
    for placeholder in placeholders:
        name = identifier(expressions.variable_for(placeholder))
        engine.execute(f"SET VARIABLE {name} = ?", [placeholder.value(values)])


def offer(values: Params, *connections: Connection) -> None:
    for connection in connections:
        if isinstance(connection, TakesParams):
            connection.use_params(values)
