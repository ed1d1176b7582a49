"""`syncline.copy`, and the steps of a copy."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from glob import has_magic
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from syncline.copying.call import REASON_COLUMNS, Call, CopyFailed, CopyResult, TableResult
from syncline.copying.ends import End, open_destination, open_source
from syncline.copying.running import Copier, reworded
from syncline.copying.sides import is_file_name
from syncline.copying.single import Single, require_supported, table_name_for
from syncline.errors import CommandError, WrongCall
from syncline_common.security.policy.policy import Denied
from syncline_common.stores.run_models import Error
from syncline_connectors.errors import ConnectorError

Place = str | os.PathLike[str]


def copy(
    source: Place | Iterable[Mapping[str, Any]] | Any,
    destination: Place,
    *,
    table: str | None = None,
    object: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    query: str | None = None,
    key: str | Sequence[str] | None = None,
    map: Mapping[str, str] | None = None,
    where: str | None = None,
    types: Mapping[str, str] | None = None,
    format: str | None = None,
    delete: bool = False,
    append: bool = False,
    dry_run: bool = False,
    allow_removals: bool = False,
    allow_changes: bool = False,
    rejects: Place | None = None,
    save: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> CopyResult:
    """Does what `syncline copy` does, and takes its flags as arguments.

    The source can also be an Arrow table, a pandas or Polars frame, or an iterable of dicts. A row that fails is in the
    result. Raises WrongCall for arguments that cannot work, and CopyFailed if a table does not go through.
    """
    call = Call(
        table=table,
        objects=_names(object),
        exclude=_names(exclude),
        query=query,
        key=_names(key),
        map=map or {},
        where=where,
        types=types or {},
        format=format,
        delete=delete,
        append=append,
        dry_run=dry_run,
        allow_removals=allow_removals,
        allow_changes=allow_changes,
        rejects=rejects,
        save=save,
        settings=settings or {},
    )
    if (result := carry_out(source, destination, call)).error:
        raise CopyFailed(result)
    return result


def carry_out(source: Any, destination: Place, call: Call) -> CopyResult:
    """What keeps a table from going through is in the result."""
    result, secrets = CopyResult(dry_run=call.dry_run), list[str]()
    with ExitStack() as held, _explained(result, secrets):
        folder = TemporaryDirectory(prefix="syncline-", dir=os.environ.get("SYNCLINE_WORK_FOLDER") or None)
        workdir = Path(held.enter_context(folder))
        reading = open_source(source, call.channel_settings("source"), workdir, held, secrets)
        more = call.channel_settings("destination")
        writing = open_destination(destination, more, workdir, held, secrets, call.dry_run)
        _check_rejects(call.rejects, reading, writing)
        if call.save:
            from syncline.copying.saving import Saving

            (saving := Saving(call.save, reading, writing)).check()
        copier = Copier(call, reading, writing, workdir, result)
        if _takes_many(call, reading, writing):
            from syncline.copying.many import copy_many

            task = copy_many(copier)
        else:
            task = _copy_one(copier, held)
        copier.gather()
        if call.rejects is not None and not (result.error and not result.counts.failed):
            _write_rejects(copier, call.rejects)
        if call.save and not result.error:
            result.saved = saving.write(task)
    return result


@contextmanager
def _explained(result: CopyResult, secrets: list[str]) -> Iterator[None]:
    """For what goes wrong outside a run."""
    try:
        yield
    except (ConnectorError, Denied) as fault:
        result.tables = result.tables or [TableResult(source="", destination="")]
        code = fault.code if isinstance(fault, ConnectorError) else "connection_failed"
        result.tables[-1].error = Error(code=code, message=reworded(str(fault), secrets))
    except WrongCall as fault:
        raise WrongCall(reworded(str(fault), secrets)) from None


def _takes_many(call: Call, reading: End, writing: End) -> bool:
    if reading.side.object or call.query:
        if call.objects or call.exclude or (call.query and reading.side.object):
            raise WrongCall("The source is one table already, so it takes no --object, --exclude or --query.")
        return False
    one_named = len(call.objects) == 1 and not any(mark in call.objects[0] for mark in "*?")
    globbed = len(call.objects) == 1 and reading.side.type == "files" and (call.table or writing.side.object)
    if (one_named or globbed or (call.table and not call.objects)) and not call.exclude:
        return False
    of_one = {"table": call.table, "key": call.key, "map": call.map, "where": call.where, "types": call.types}
    if flag := next((flag for flag, given in of_one.items() if given), None):
        raise WrongCall(f"--{flag} is about one table. Name that with --object.")
    if writing.side.object:
        names = [each.name for each in reading.connection.objects()]
        offer = f"It has: {', '.join(names[:20])}{', …' if names[20:] else '.'}" if names else "It has none."
        raise WrongCall(f"A file holds one table. Name the source's with --object. {offer}")
    return True


def _copy_one(copier: Copier, held: ExitStack) -> dict[str, Any]:
    """Gives the task that would do the same."""
    call, reading, writing = copier.call, copier.reading, copier.writing
    name = None if call.query else reading.side.object or next(iter(call.objects), call.table)
    into = _destination_name(call, name, reading, writing)
    table = TableResult(source=name or "the query", destination=into)
    copier.result.tables.append(table)
    read: dict[str, Any] = {"channel": "source", **({"query": call.query} if call.query else {"object": name})}
    written: dict[str, Any] = {"channel": "destination", "object": into}
    # --format is for the sides whose names do not tell theirs, or else for the one that is a file.
    files = [keys for keys, end in ((written, writing), (read, reading)) if end.side.type == "files"]
    if call.format and not files:
        raise WrongCall("--format is for files, and neither side is one.")
    written |= {"format": "csv"} if writing.is_stream else {}
    for keys in ([it for it in files if not is_file_name(str(it["object"]))] or files[:1]) if call.format else ():
        keys["format"] = call.format
    read, written = read | call.keys_of("source"), written | call.keys_of("destination")
    derived = Single(call, reading, writing, read, written, copier.workdir, held).derived()
    require_supported(spec := derived.spec, reading, writing)
    if call.save and spec.destination.action == "append":
        raise WrongCall("Without a key, the task's first run would add every row again. Give --key with --save.")
    table.key, table.types, table.made = spec.key, derived.types, derived.made
    copier.warn(*derived.warnings)
    if derived.is_blank:
        table.made = False
        copier.warn(f"The source has neither rows nor columns, so {into} is not made.")
    else:
        copier.run(spec, table, derived.source)
    return derived.written


def _destination_name(call: Call, source: str | None, reading: End, writing: End) -> str:
    if writing.side.object:
        if call.table and (reading.side.object or call.objects or call.query):
            raise WrongCall("The destination is a file, so it takes no --table. For a sheet, set destination.sheet.")
        return writing.side.object
    if not call.table and (source is None or reading.is_stream or has_magic(source)):
        raise WrongCall("Name the destination's table with --table.")
    name = call.table or table_name_for(reading.side.called or source or "", is_file=reading.side.type == "files")
    return f"{name}.{call.format or 'csv'}" if writing.side.type == "files" and not is_file_name(name) else name


def _check_rejects(rejects: Place | None, *ends: End) -> None:
    if rejects is None:
        return
    path = Path(os.path.realpath(os.path.expanduser(rejects)))  # noqa: PTH111
    if path.suffix.lower() not in (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".parquet") or not path.parent.is_dir():
        raise WrongCall("--rejects takes a .csv, .tsv, .xlsx, .json, .jsonl or .parquet file in a folder that exists.")
    if any(end.side.local and end.side.local / (end.side.object or "") == path for end in ends):
        raise WrongCall("--rejects names the source or the destination, which it would replace. Name another file.")
    if ends[0].side.takes_in(path, ends[0].side.object):
        raise WrongCall("--rejects would be among the source's files the next time. Put it into another folder.")


def _write_rejects(copier: Copier, path: Place) -> None:
    """Even with none, so that an earlier copy's are not taken for this one's."""
    nothing = pa.schema(dict.fromkeys(REASON_COLUMNS, pa.string())).empty_table()
    kept = carry_out(
        copier.rejects() if copier.result.counts.failed else nothing, Path(path), Call(allow_removals=True)
    )
    if kept.error:
        raise CommandError(f"The rows were copied, but the rejects cannot be kept. {kept.error.message}")
    if kept.failures:
        copier.warn(
            f"{kept.counts.failed:,} rejects do not fit {path}: {kept.failures[0].message} A .jsonl file holds all."
        )


def _names(given: str | Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())
