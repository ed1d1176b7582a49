"""The rule for what a table gets once its rows are in: indexes, which would slow the load, and whatever only the new
rows meet. No row needs any of it, so a step that fails is left to the next run.
"""

from dataclasses import replace

from syncline_connectors.ddl import Ddl
from syncline_connectors.definitions import Constraint, TableDefinition
from syncline_executor.schema.design import Design
from syncline_executor.schema.evolution import Step, Surroundings, prerequisites, with_column, without
from syncline_executor.schema.memory import AFTER_THE_LOAD, Aspect, Memory, memory_of


def unsettled(wanted: Design, last: Memory) -> list[Aspect]:
    """What the source has changed since it was last followed."""
    now = memory_of(wanted)
    return [each for each in {**last, **now} if each[0] in AFTER_THE_LOAD and last.get(each) != now.get(each)]


def settling(
    ddl: Ddl, held: TableDefinition, wanted: Design, aspect: Aspect, last: Memory, around: Surroundings
) -> tuple[Step | None, TableDefinition]:
    """The step, if one is needed, and the table after it."""
    (about, name), whole = aspect, wanted.table
    if about == "constraint":
        message, statements, held = _constraint(ddl, held, whole, name, has_changed=aspect in last)
    elif name:
        message, statements, held = _column(ddl, held, whole, about, name)
    else:
        was, held = held.comment, replace(held, comment=whole.comment)
        message, statements = "The table has another comment.", ddl.comment(held) * (was != whole.comment)
    first = prerequisites(ddl, whole, statements, around)
    return Step("changed", message, (*first, *statements), aspect=aspect) if statements else None, held


def numbers_to_skip(ddl: Ddl, held: TableDefinition, wanted: Design, around: Surroundings) -> list[str]:
    """The source may have given out numbers that no row has any more. A sequence is never turned back."""
    statements, theirs = [], {each.name: each.numbering for each in wanted.table.columns}
    for column in held.columns:
        ours, given = column.numbering, theirs.get(column.name)
        if ours and given and given.last is not None and _is_behind(ours.last, given.last, ours.descends):
            statements += ddl.move_numbering(held, column, given.last)
    for each in wanted.table.shared:
        own = around.shared.get(each.name) if any(each.name in (c.default or "") for c in held.columns) else None
        if own and each.last is not None and _is_behind(own.last, each.last, "INCREMENT BY -" in own.sql):
            statements += ddl.move_sequence(each.name, each.last)
    return statements


def _is_behind(ours: int | None, theirs: int, descends: bool) -> bool:
    return ours is None or (theirs < ours if descends else ours < theirs)


def _constraint(
    ddl: Ddl, held: TableDefinition, whole: TableDefinition, name: str, *, has_changed: bool
) -> tuple[str, list[str], TableDefinition]:
    def named(table: TableDefinition) -> Constraint | None:
        return next((each for each in table.constraints if each.name == name and each.kind != "primary key"), None)

    was, now, statements = named(held), named(whole), []
    # A database spells a definition in its own way, so the two texts tell nothing.
    if was and now and not has_changed:
        return "", [], held
    if was:
        held = without(held, was)
        statements += ddl.drop_constraint(held, was)
    if now:
        held = replace(held, constraints=(*held.constraints, now))
        statements += ddl.add_constraint(held, now)
    message = f"The {now.kind} {name} is made." if now else f"The source no longer has the index {name}."
    return message, statements, held


def _column(
    ddl: Ddl, held: TableDefinition, whole: TableDefinition, about: str, name: str
) -> tuple[str, list[str], TableDefinition]:
    if not all(any(each.name == name for each in table.columns) for table in (held, whole)):
        return "", [], held
    was, wanted = held.column(name), whole.column(name)
    if about == "comment":
        now = replace(was, field=was.field.model_copy(update={"description": wanted.field.description}))
        held = with_column(held, now)
        return f"{name} has another comment.", ddl.comment(held, now) * (now != was), held
    if about == "null":
        message, now = f"{name} is NOT NULL.", replace(was, nullable=was.nullable and wanted.nullable)
    else:
        message, now = f"{name} has another default.", replace(was, default=wanted.default)
    held = with_column(held, now)
    return message, ddl.change_column(held, was, now) if now != was else [], held
