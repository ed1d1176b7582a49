"""Which tables a task copies, and under which names and keys."""

import pytest

from syncline_common.specs.tables import Tables
from syncline_connectors.definitions import ColumnDefinition, Constraint, ForeignKey, TableDefinition
from syncline_connectors.errors import ConnectorError
from syncline_connectors.fields import Field
from syncline_executor.run.choosing import choose

_COLUMNS = tuple(ColumnDefinition(Field(name=name), nullable=name == "mail") for name in ("id", "code", "mail", "up"))
_KEY, _CODE, _MAIL = (
    Constraint(kind, "", (name,))
    for kind, name in (("primary key", "id"), ("unique index", "code"), ("unique index", "mail"))
)


def table(name, constraints=(_KEY,), parent=None):
    keys = (ForeignKey("to_parent", ("up",), parent, ("id",)),) if parent else ()
    schema = name.partition(".")[0] if "." in name else "public"
    return TableDefinition(name, "postgres", _COLUMNS, schema=schema, constraints=constraints, foreign_keys=keys)


def chosen(listing, objects="*", into="postgres", destination=None, rules=None, **how):
    ends = {"source": {"channel": "a", "objects": objects}, "destination": {"channel": "b"} | (destination or {})}
    choice = choose(Tables(id="copy", objects=rules or {}, **ends), listing, into, **how)
    return {each.table.name: each for each in choice.tables}


@pytest.mark.parametrize(
    ("into", "destination", "names"),
    [
        ("postgres", {}, ["orders", "hr.people"]),
        ("sqlite", {"prefix": "x_"}, ["x_orders", "x_hr_people"]),
        ("postgres", {"schema": "raw"}, ["raw.orders", "raw.hr_people"]),
    ],
)
def test_schemas_stay_apart(into, destination, names):
    tables = chosen([table("orders"), table("hr.people")], into=into, destination=destination)
    assert [each.transfer.destination.object for each in tables.values()] == names


@pytest.mark.parametrize(
    ("constraints", "rules", "key"),
    [
        ((_CODE, _KEY), {}, ["id"]),
        ((_MAIL, _CODE), {}, ["code"]),
        ((_MAIL,), {}, []),
        ((_KEY, _CODE), {"exclude_fields": "id"}, ["code"]),
        ((_KEY,), {"key": "mail"}, ["mail"]),
    ],
)
def test_the_key_is_the_primary_key_or_a_unique_index_without_nulls(constraints, rules, key):
    assert chosen([table("t", constraints)], rules={"T": rules})["t"].transfer.key == key


def test_a_table_that_has_written_keeps_its_key_or_stops():
    written = {"t": chosen([table("t", (_CODE,))])["t"].transfer}
    assert chosen([table("t", (_KEY, _CODE))], written=written)["t"].transfer.key == ["code"]
    assert "delete the task copy.t" in chosen([table("t")], written=written)["t"].table.error.message


def test_no_two_tables_share_a_copy_and_no_copy_is_copied_again():
    tables = chosen([table("hr_people"), table("hr.people"), table("other")], into="sqlite")
    assert [name for name, each in tables.items() if each.table.error] == ["hr_people", "hr.people"]
    assert list(chosen([table("a"), table("old_a")], destination={"prefix": "old_"}, same_system=True)) == ["a"]
    assert "also the name of a source table" in chosen([table("a")], same_system=True)["a"].table.error.message


def test_a_mistyped_name_is_an_error_but_a_dropped_table_is_none():
    listing = [table("orders")]
    assert chosen(listing, ["orders", "odrers"])["odrers"].table.error.code == "object_not_found"
    written = {"gone": chosen([table("gone")])["gone"].transfer}
    assert list(chosen(listing, ["orders", "gone"], written=written)) == ["orders"]
    with pytest.raises(ConnectorError, match="selects nothing"):
        chosen(listing, "x*")
    with pytest.raises(ConnectorError, match='objects names "odrers"'):
        chosen(listing, rules={"odrers": {"exclude_fields": "mail"}})


@pytest.mark.parametrize(
    ("objects", "rules", "holds"),
    [
        ("*", {"parent": {"mask": "mail"}}, True),
        ("child", {}, False),
        ("*", {"parent": {"where": "id > 1"}}, False),
        ("*", {"child": {"exclude_fields": "up"}}, False),
    ],
)
def test_a_foreign_key_is_copied_only_if_it_can_hold(objects, rules, holds):
    tables = chosen([table("child", parent="parent"), table("parent")], objects, rules=rules)
    assert bool(tables["child"].definition.foreign_keys) == holds
    assert list(tables)[-1] == "child"
