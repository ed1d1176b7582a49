"""The foreign keys among a task's tables. They are made after the load, when all of those tables exist."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace

from syncline_common.stores.schema_changes import ChangeKind, SchemaChange
from syncline_connectors.ddl import Ddl
from syncline_connectors.definitions import ForeignKey, TableDefinition
from syncline_connectors.errors import ConnectorError
from syncline_connectors.structure import Alterable, Defining
from syncline_executor.schema.design import name_in


def add_foreign_keys(
    destination: object, tables: Mapping[str, TableDefinition], *, dry_run: bool = False
) -> list[SchemaChange]:
    """Makes those that are missing. `tables` has the source's definition for each name in the destination.

    What the destination refuses is left to the next call. In a dry run, a table that is yet to be made counts as made.
    """
    if not any(source.foreign_keys for source in tables.values()):
        return []
    if not (isinstance(destination, Alterable) and destination.ddl.enforces):
        return [_not_copied(name, source.foreign_keys) for name, source in tables.items() if source.foreign_keys]
    ddl, listed = destination.ddl, destination.definitions()
    find = _finder(destination, listed)
    held = {name: find(name) or (_unmade(ddl, name, source) if dry_run else None) for name, source in tables.items()}
    copies = {source.name: table for name, source in tables.items() if (table := held[name])}
    # Only in MySQL do foreign keys share their names with other tables'.
    taken = {key.name for table in listed for key in table.foreign_keys if ddl.dialect in ("mysql", "mariadb")}
    changes = []
    for name, source in tables.items():
        if (table := held[name]) is None or not table.made:
            continue
        missing, impossible = missing_keys(ddl, table, source, copies, taken - {key.name for key in table.foreign_keys})
        taken.update(key.name for key in missing if ddl.dialect in ("mysql", "mariadb"))
        changes += [_not_copied(name, impossible)] if impossible else []
        for key, parent in missing.items():
            # One of that name leads to a parent that has been set aside.
            stale = [each for each in table.foreign_keys if each.name == key.name]
            bare = replace(table, foreign_keys=tuple(each for each in table.foreign_keys if each not in stale))
            grown = replace(table, foreign_keys=(*bare.foreign_keys, replace(key, valid=False)))
            statements = ddl.drop_foreign_keys(bare, stale) * bool(stale) + ddl.add_foreign_keys(grown, {key: parent})
            changes.append(_tried(destination, name, "created", f"The foreign key {key.name}", statements, dry_run))
            table = table if changes[-1].state == "postponed" else grown
        checked = {key.columns for key in source.foreign_keys if key.valid}
        for key in table.foreign_keys:
            if not key.valid and key.columns in checked and (statements := ddl.validate(table, key)):
                what = f"The check of the older rows against {key.name}"
                changes.append(_tried(destination, name, "created", what, statements, dry_run))
    return changes


def missing_keys(
    ddl: Ddl,
    held: TableDefinition,
    source: TableDefinition,
    copies: Mapping[str, TableDefinition],
    taken: Collection[str] = (),
) -> tuple[dict[ForeignKey, TableDefinition], list[ForeignKey]]:
    """Those to make, each with its parent, and those that cannot be made. `copies` goes by the source's names."""
    present = {(key.columns, key.parent) for key in held.foreign_keys}
    missing, impossible = {}, []
    for key in source.foreign_keys:
        parent = copies.get(key.parent)
        if parent and (key.columns, parent.name) in present:
            continue
        has_columns = {column.name for column in held.columns}.issuperset(key.columns)
        if parent and has_columns and any(set(names) == set(key.parent_columns) for names in parent.unique):
            name = name_in(ddl, held.bare_name, key.name, source, taken)
            missing[replace(key, name=name, parent=parent.name)] = parent
        else:
            impossible.append(key)
    return missing, impossible


def release_tables(destination: object, names: Collection[str], *, dry_run: bool = False) -> list[SchemaChange]:
    """For copies whose source is gone. They keep their rows, and lose their foreign keys to other tables."""
    if not (names and isinstance(destination, Alterable)):
        return []
    listed = destination.definitions()
    gone = {table.name: table for table in map(_finder(destination, listed), names) if table}
    tables = {**{table.name: table for table in listed}, **gone}.values()
    kept = "The table is no longer in the source. It keeps its rows."
    changes = [SchemaChange(table=name, kind="kept", message=kept, state="done") for name in gone]
    return changes + _dropped(destination, tables, lambda t, key: (t.name in gone) != (key.parent in gone), dry_run)


def unhook(destination: Alterable, table: str, columns: Collection[str]) -> list[SchemaChange]:
    """Drops the foreign keys from and to these columns, which are about to change. The run's end puts them back."""
    if destination.ddl.dialect == "sqlite":
        return []

    def is_in_the_way(child: TableDefinition, key: ForeignKey) -> bool:
        ends = [(child.name, key.columns), (key.parent, key.parent_columns)]
        return any(name == table and not set(columns).isdisjoint(names) for name, names in ends)

    return _dropped(destination, destination.definitions(), is_in_the_way, dry_run=False)


def database_extras(source: object) -> list[SchemaChange]:
    """What the source's database holds beside its tables, and no copy has."""
    extras = source.extras() if isinstance(source, Defining) else []
    listed = ", ".join(extras[:100]) + f" and {len(extras) - 100:,} more" * (len(extras) > 100)
    return [SchemaChange(table="", kind="not_copied", message=f"Not copied: {listed}.", state="done")] * bool(extras)


def _dropped(
    destination: Alterable,
    tables: Iterable[TableDefinition],
    chosen: Callable[[TableDefinition, ForeignKey], bool],
    dry_run: bool,
) -> list[SchemaChange]:
    changes = []
    for table in tables:
        if table.made and (keys := [key for key in table.foreign_keys if chosen(table, key)]):
            after = replace(table, foreign_keys=tuple(key for key in table.foreign_keys if key not in keys))
            what = f"The removal of the foreign key {', '.join(key.name for key in keys)}"
            statements = destination.ddl.drop_foreign_keys(after, keys)
            changes.append(_tried(destination, table.name, "changed", what, statements, dry_run))
    return changes


def _finder(destination: Alterable, listed: Iterable[TableDefinition]) -> Callable[[str], TableDefinition | None]:
    """MySQL lists only the channel's own database."""
    known = {name: table for table in listed for name in (f"{table.schema}.{table.bare_name}", table.name)}

    def find(name: str) -> TableDefinition | None:
        try:
            return known.get(name) or destination.definition(name)
        except ConnectorError:
            return None

    return find


def _unmade(ddl: Ddl, name: str, source: TableDefinition) -> TableDefinition:
    return replace(source, name=name, schema=ddl.place(name)[0], foreign_keys=(), made=True)


def _not_copied(table: str, keys: Iterable[ForeignKey]) -> SchemaChange:
    listed = ", ".join(f"the foreign key {key.name} to {key.parent}" for key in keys)
    return SchemaChange(table=table, kind="not_copied", message=f"Not copied: {listed}.", state="done")


def _tried(
    destination: Alterable, table: str, kind: ChangeKind, what: str, statements: list[str], dry_run: bool
) -> SchemaChange:
    change = SchemaChange(table=table, kind=kind, message=f"{what}.", statements=statements, state="planned")
    if dry_run:
        return change
    try:
        destination.define(statements)
    except ConnectorError as error:
        message = f"{what} is left to the next run. The destination refused: {error}"
        return change.model_copy(update={"state": "postponed", "message": message})
    return change.model_copy(update={"state": "done"})
