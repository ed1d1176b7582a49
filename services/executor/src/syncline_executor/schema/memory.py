"""What a task remembers of the table that it last wanted, so that it can tell a change in the source from one that a
person made in the destination. Only the first is followed.
"""

import zlib
from collections.abc import Mapping

from syncline_connectors.ddl import Ddl
from syncline_connectors.definitions import ColumnDefinition, ForeignKey, TableDefinition
from syncline_executor.schema.capacity import holds
from syncline_executor.schema.design import Design

Aspect = tuple[str, str]
"""What it is about, and its name: `("type", "price")`."""
Memory = Mapping[Aspect, int]
AFTER_THE_LOAD = ("null", "constraint", "default", "comment")
EARLIER = ("made by an earlier release", "")


def memory_of(wanted: Design) -> dict[Aspect, int]:
    table = wanted.table
    aspects: dict[Aspect, object] = {("comment", ""): table.comment, ("left out", ""): wanted.left_out}
    for column in table.columns:
        shared = [each.sql.partition(" DEFAULT ")[0] for each in table.shared if each.name in column.type]
        aspects |= {
            ("column", column.name): True,
            ("type", column.name): wanted.basis[column.name] != "unknown" and (column.type, column.collation, shared),
            ("null", column.name): not column.nullable,
            ("default", column.name): column.default,
            ("generated", column.name): column.generated,
            ("options", column.name): column.options,
            ("comment", column.name): column.field.description,
        }
    aspects |= {("constraint", each.name): (each.kind, each.columns, each.sql) for each in table.constraints}
    for key in wanted.foreign_keys:
        aspects[of_key(key)] = (key.parent, key.parent_columns, key.on_update, key.on_delete, key.deferral)
    return {aspect: zlib.crc32(repr(value).encode()) for aspect, value in aspects.items() if value}


def of_key(key: ForeignKey) -> Aspect:
    return "foreign key", ", ".join(key.columns)


def as_found(held: TableDefinition, wanted: Design) -> dict[Aspect, int]:
    """For an unmarked table at first sight: how it differs from the source is no change, unless `source.types` says
    so or a type has only grown.
    """
    kinds = {column.name: column.field.kind for column in held.columns}
    open_to_change = {
        ("type", column.name)
        for column in wanted.table.columns
        if wanted.basis[column.name] == "typed" or kinds.get(column.name) == column.field.kind
    }
    return {aspect: value for aspect, value in memory_of(wanted).items() if aspect not in open_to_change}


def has_the_earlier_shape(ddl: Ddl, held: TableDefinition, key: tuple[str, ...]) -> bool:
    """Earlier releases left no mark. They made the key and one type for each kind of value, and nothing else."""

    def is_plain(column: ColumnDefinition) -> bool:
        kept = {"name", "kind", "element"} | ({"precision", "scale"} if column.field.kind == "decimal" else set())
        bare = type(column.field)(**column.field.model_dump(include=kept))
        usual = ddl.typed(ColumnDefinition(bare), len(key) * (column.name in key))
        is_usual = usual.base_type == column.base_type or column.field.kind == "json"
        fills = column.default or column.generated or (column.numbering and column.numbering.sequence)
        same = is_usual and holds(usual, column, ddl.dialect) and holds(column, usual, ddl.dialect)
        spelled = ddl.dialect != "sqlite" or usual.type == column.type
        return same and spelled and not fills and column.nullable == usual.nullable

    others = [each for each in held.constraints if each.kind not in ("primary key", "index")]
    is_bare = held.kind == "table" and not (others or held.foreign_keys or held.comment)
    return is_bare and held.primary_key == key and all(map(is_plain, held.columns))
