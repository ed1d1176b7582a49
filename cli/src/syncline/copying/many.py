"""Copies many tables, as a task with `source.objects` would: the same choice, and the same passes in their order."""

from contextlib import ExitStack
from typing import Any

from pydantic import ValidationError

from syncline.copying.call import TableResult
from syncline.copying.ends import worded
from syncline.copying.running import Copier, reworded
from syncline.copying.single import Single, require_supported
from syncline.errors import WrongCall
from syncline_common.specs.tables import Tables
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.run_models import Counts, Error, Status
from syncline_common.tables import order
from syncline_common.tables.parts import Pass
from syncline_connectors.errors import ConnectorError
from syncline_executor.run.choosing import Chosen, choose, listed
from syncline_executor.run.in_memory import TablePass
from syncline_executor.schema.foreign_keys import add_foreign_keys, database_extras


def copy_many(copier: Copier) -> dict[str, Any]:
    """Gives the task that would do the same."""
    call, reading, writing = copier.call, copier.reading, copier.writing
    to_files = writing.side.type == "files"
    task = _task(copier, to_files=to_files)
    try:
        spec = Tables.model_validate({"id": "copy"} | task)
    except ValidationError as error:
        raise WrongCall(worded(error)) from None
    same_system = reading.is_at(writing)
    choice = choose(spec, listed(reading.connection, spec), writing.side.type, same_system=same_system)
    copier.warn(*(() if to_files else choice.warnings))
    passes = _Passes(copier, {each.table.name: each for each in choice.tables})
    tables = [each.table.model_copy(update={"parents": []}) if to_files else each.table for each in choice.tables]
    begun: dict[str, order.Result] = {}
    while not (progress := order.advance(tables, begun, trial=call.dry_run)).done:
        for table, part in progress.ready:
            begun[part.place(table.name)] = passes.run(table.name, part)
    for name, result in passes.results.items():
        fault = progress.last(name).error
        result.counts = order.total(progress.results[name]) if progress.results.get(name) else Counts()
        result.error = fault and fault.model_copy(update={"message": reworded(fault.message)})
    if not to_files:
        through = (each for each in choice.tables if each.transfer and not passes.results[each.table.name].error)
        copies = {passes.results[each.table.name].destination: each.definition for each in through}
        copier.changed_schema(*add_foreign_keys(writing.connection, copies, dry_run=call.dry_run))
        copier.changed_schema(*(() if call.objects else database_extras(reading.connection)))
    if call.save and not call.delete and (keyless := [name for name, it in passes.results.items() if not it.key]):
        copier.warn(
            f"{', '.join(keyless)}: without a key, the task's first run needs --allow-removals, to load afresh."
        )
    return task | ({"objects": passes.rules} if passes.rules else {})


def _task(copier: Copier, *, to_files: bool) -> dict[str, Any]:
    call = copier.call
    if call.append:
        raise WrongCall("--append is about one table. Name that with --object.")
    if to_files and call.save:
        raise WrongCall("A task writes one file. To use --save, name one table with --object.")
    source = {"channel": "source", "objects": list(call.objects) or ["*"]} | call.keys_of("source")
    source |= {"exclude": list(call.exclude)} if call.exclude else {}
    if call.format and not to_files:
        if copier.reading.side.type != "files":
            raise WrongCall("--format is for files, and neither side has any.")
        source["format"] = call.format
    named = {key: value for key, value in call.keys_of("destination").items() if not to_files or key == "prefix"}
    makes = "create_table" in copier.writing.channel.connector.destination_options
    task = {"source": source, "destination": {"channel": "destination", "create_table": makes} | named}
    return task | ({"on_missing": "delete"} if call.delete and not to_files else {}) | call.task_keys


class _Passes:
    def __init__(self, copier: Copier, chosen: dict[str, Chosen]) -> None:
        self._copier, self._chosen = copier, chosen
        self._before: dict[str, TablePass] = {}
        self.rules: dict[str, dict[str, Any]] = {}
        """What a task would have to be told of each file."""
        self.results = {
            name: TableResult(source=name, destination=self._name_of(each.table.destination or name))
            for name, each in chosen.items()
        }
        copier.result.tables += self.results.values()

    def run(self, name: str, part: Pass) -> order.Result:
        chosen, result = self._chosen[name], self.results[name]
        assert chosen.transfer is not None and chosen.role is not None
        this = self._before.get(name, TablePass(chosen.role, part))._replace(part=part)
        try:
            with ExitStack() as held:
                if (transfer := self._transfer(chosen.transfer, result, held)) is None:
                    return order.Result(Status.SUCCESS)
                spec, source = transfer
                ended = self._copier.run(spec, result, source, this)
        except ConnectorError as fault:
            message = reworded(str(fault), self._copier.reading.channel.secrets)
            return order.Result(Status.FAILED, error=Error(code=fault.code, message=message))
        self._before[name] = this._replace(waiting=ended.waiting)
        status = Status.FAILED if result.error else Status.PARTIAL_SUCCESS if result.counts.failed else Status.SUCCESS
        return order.Result(status, result.counts, finish=ended.finish, error=result.error)

    def _transfer(self, spec: Transfer, result: TableResult, held: ExitStack) -> tuple[Transfer, Any] | None:
        """A file has neither a key nor types of its own, and takes no upsert. None if there is nothing to copy."""
        copier = self._copier
        reading, writing, source = copier.reading, copier.writing, copier.reading.connection
        if "files" in (reading.side.type, writing.side.type):
            own = copier.call.keys_of("destination") if writing.side.type == "files" else {}
            given = {"channel": "destination", "object": result.destination}
            given |= {key: value for key, value in own.items() if key != "prefix"}
            single = Single(
                copier.call,
                reading,
                writing,
                spec.source.model_dump(exclude_unset=True),
                given,
                copier.workdir,
                held,
                is_one_of_many=True,
            )
            derived = single.derived()
            if derived.is_blank:
                copier.warn(f"{result.source} has neither rows nor columns, so {result.destination} is not made.")
                return None
            spec, source, result.types, result.made = derived.spec, derived.source, derived.types, derived.made
            copier.warn(*derived.warnings)
            typed = {"source": {"types": dict(spec.source.types)}} if spec.source.types else {}
            self.rules[result.source] = typed | ({"key": spec.key} if spec.key else {})
        require_supported(spec, reading, writing)
        result.key = spec.key
        return spec, source

    def _name_of(self, table: str) -> str:
        copier = self._copier
        return f"{table}.{copier.call.format or 'csv'}" if copier.writing.side.type == "files" else table
