"""The rules that decide the statements, without a database."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from syncline_connectors.definitions import ColumnDefinition, Constraint, TableDefinition
from syncline_connectors.fields import Field
from syncline_connectors.systems.bigquery.dialect import BigQueryDdl
from syncline_connectors.systems.mysql.ddl import MysqlDdl
from syncline_connectors.systems.postgres.ddl import PostgresDdl
from syncline_connectors.systems.snowflake.dialect import SnowflakeDdl
from syncline_connectors.systems.sqlite.ddl import SqliteDdl
from syncline_executor.schema.capacity import holds
from syncline_executor.schema.design import Design, Place, Written, design, name_in
from syncline_executor.schema.evolution import Surroundings, before_the_load
from syncline_executor.schema.memory import memory_of

PG, MY = PostgresDdl(), MysqlDdl(is_mariadb=False)
ALL = [PG, MY, SqliteDdl(), SnowflakeDdl(), BigQueryDdl()]


def column(declared, ddl=PG, name="c"):
    declared, required = declared.removesuffix(" not null"), declared.endswith(" not null")
    base, traits = ddl.traits(declared)
    return ColumnDefinition(Field(name=name, **traits), declared, not required, base_type=base)


def table(declared, ddl=PG):
    columns = (column("bigint not null", ddl, "id"), *([column(declared, ddl)] if declared else []))
    return TableDefinition("t", ddl.dialect, columns, constraints=(Constraint("primary key", "", ("id",)),))


def wanting(declared, basis="declared", ddl=PG):
    return Design(table(declared, ddl), {"id": "declared", "c": basis}, ("id",))


def steps(held, now, *, last=..., basis="declared", ddl=PG, **around):
    memory = {} if last is None else memory_of(wanting(held if last is ... else last, basis, ddl))
    plan = before_the_load(ddl, table(held, ddl), wanting(now, basis, ddl), memory, Surroundings(**around))
    return [(step.kind, *(sql.removeprefix('ALTER TABLE "t" ') for sql in step.statements)) for step in plan.steps]


ASIDE = ("incompatible", 'RENAME COLUMN "c" TO "c_old"')


@pytest.mark.parametrize(
    ("held", "now", "expected"),
    [
        ("integer", "integer", None),
        (None, "integer not null", ("added", 'ADD COLUMN "c" integer')),
        ("integer", "bigint", ("widened", 'ALTER COLUMN "c" TYPE bigint')),
        ("varchar(5)", "varchar(6)", ("widened", 'ALTER COLUMN "c" TYPE varchar(6)')),
        ("varchar(5)[]", "text[]", ("widened", 'ALTER COLUMN "c" TYPE text[]')),
        ("numeric(5,2)", "numeric(6,3)", ("widened", 'ALTER COLUMN "c" TYPE numeric(6,3)')),
        ("real", "double precision", ("widened", 'ALTER COLUMN "c" TYPE double precision')),
        ("timestamp(0)", "timestamp", ("widened", 'ALTER COLUMN "c" TYPE timestamp')),
        ("json", "jsonb", ("widened", 'ALTER COLUMN "c" TYPE jsonb')),
        ("date", "timestamp", ("widened", 'ALTER COLUMN "c" TYPE timestamp USING "c"::text::timestamp')),
        ("uuid", "text", ("widened", 'ALTER COLUMN "c" TYPE text USING "c"::text::text')),
        ("smallint", "numeric(4,1)", ("widened", 'ALTER COLUMN "c" TYPE numeric(6,1) USING "c"::text::numeric(6,1)')),
        ("date not null", "date", ("widened", 'ALTER COLUMN "c" DROP NOT NULL')),
        ("date", "date not null", None),
        ("date", None, ("kept",)),
        ("date not null", None, ("kept", 'ALTER COLUMN "c" DROP NOT NULL')),
        ("bigint", "integer", ("kept",)),
        ("text", "varchar(5)", ("kept",)),
        ("text", "integer", ASIDE),
        ("integer", "uuid", ASIDE),
        ("integer", "varchar(5)", ASIDE),
        ("bigint", "double precision", ASIDE),
        ("numeric(5,2)", "numeric(5,3)", ASIDE),
        ("timestamp", "date", ASIDE),
        ("timestamp", "timestamptz", ASIDE),
        ("bytea", "text", ASIDE),
    ],
)
def test_change_in_the_source_gives_its_statements(held, now, expected):
    assert steps(held, now) == ([expected] if expected else [])


@pytest.mark.parametrize(
    ("held", "now", "kind"),
    [
        ("text", "mediumtext", "widened"),
        ("varchar(300)", "tinytext", "kept"),
        ("int", "int unsigned", "incompatible"),
        ("int unsigned", "bigint", "widened"),
        ("tinyint(1)", "int", "widened"),
        ("float", "float(7,2)", "kept"),
        ("datetime", "timestamp", "incompatible"),
    ],
)
def test_mysql_types_are_compared_by_what_they_hold(held, now, kind):
    assert [step[0] for step in steps(held, now, ddl=MY)] == [kind]


@pytest.mark.parametrize(
    ("basis", "held", "now", "kinds"),
    [
        ("inferred", "bigint", "numeric", ["widened"]),
        ("inferred", "bigint", "text", []),
        ("inferred", "text", "bigint", []),
        ("inferred", "bigint[]", "text[]", []),
        ("unknown", "bigint", "text", []),
        ("typed", "text", "date", ["widened"]),
        ("typed", "bigint", "text", ["widened"]),
        ("typed", "bigint", "date", ["incompatible"]),
    ],
)
def test_values_alone_change_a_type_less_readily_than_the_task_does(basis, held, now, kinds):
    assert [step[0] for step in steps(held, now, basis=basis)] == kinds


def test_type_that_a_person_gave_stays_until_the_source_changes_it():
    assert steps("integer", "text", last="text") == []
    assert [step[0] for step in steps("integer", "varchar(20)", last="varchar(12)")] == ["widened"]


def test_without_a_memory_only_what_a_row_could_need_is_changed():
    assert steps("text", "uuid", last=None) == steps("jsonb", "json", last=None) == steps("date", None, last=None) == []
    assert [step[0] for step in steps("integer", "bigint", last=None)] == ["widened"]
    assert steps("date not null", None, last=None, inserts=False) == []


def test_field_that_a_part_of_the_records_lacks_is_not_dropped():
    last = memory_of(wanting("date", "inferred"))
    plan = before_the_load(PG, table("date"), wanting(None), last, Surroundings(has_all=False))
    assert (plan.steps, plan.memory) == ([], last)


@pytest.mark.parametrize(
    ("source", "declared", "types"),
    [
        (PG, "smallint", "smallint;smallint;INTEGER;NUMBER(5, 0);INT64"),
        (MY, "tinyint unsigned", "smallint;tinyint unsigned;INTEGER;NUMBER(3, 0);INT64"),
        (MY, "bigint unsigned", "numeric(20,0);bigint unsigned;TEXT;NUMBER(20, 0);NUMERIC"),
        (PG, "numeric(15,2)", "numeric(15,2);decimal(15,2);DECIMAL;NUMBER(15, 2);NUMERIC"),
        (PG, "numeric(40,10)", "numeric(40,10);decimal(40,10);TEXT;VARCHAR;BIGNUMERIC"),
        (PG, "numeric(90,45)", "numeric(90,45);longtext;TEXT;VARCHAR;STRING"),
        (PG, "numeric", "numeric;decimal(65,30);TEXT;NUMBER(38, 18);BIGNUMERIC"),
        (PG, "real", "real;float;REAL;FLOAT;FLOAT64"),
        (PG, "varchar(9)", "varchar(9);varchar(9);TEXT;VARCHAR;STRING"),
        (PG, "varchar(99999)", "varchar(99999);longtext;TEXT;VARCHAR;STRING"),
        (PG, "uuid", "uuid;char(36);TEXT;VARCHAR;STRING"),
        (PG, "time(3)", "time(3);time(3);TIME;TIME;TIME"),
        (MY, "time", "interval;time;TEXT;VARCHAR;STRING"),
        (MY, "timestamp", "timestamptz(0);datetime;TIMESTAMPTZ;TIMESTAMP_TZ;TIMESTAMP"),
        (PG, "integer[]", "bigint[];json;JSON;VARIANT;JSON"),
        (MY, "varbinary(9)", "bytea;varbinary(9);BLOB;BINARY;BYTES"),
        (PG, "inet", "text;longtext;TEXT;VARCHAR;STRING"),
    ],
)
def test_type_between_kinds_is_the_one_that_the_manual_gives(source, declared, types):
    assert [ddl.typed(column(declared, source)).type for ddl in ALL] == types.split(";")


_NUMBERS = st.one_of(
    st.sampled_from(["smallint", "integer", "bigint"]),
    st.integers(1, 100).flatmap(lambda most: st.integers(0, most).map(lambda places: f"numeric({most},{places})")),
    st.integers(1, 20_000).map("varchar({})".format),
)


@given(_NUMBERS, st.sampled_from(ALL))
def test_type_between_kinds_holds_the_sources_and_a_second_run_changes_nothing(declared, ddl):
    source = replace(table(declared), dialect="mysql" if ddl is PG else "postgres")
    wanted = design(
        ddl, Place("t"), [Written(each.field, each.name) for each in source.columns], ["id"], source, "mirror"
    )
    assert holds(wanted.table.column("c"), source.column("c"), "postgres")
    for last in ({}, memory_of(wanted)):
        assert before_the_load(ddl, wanted.table, wanted, last, Surroundings()).steps == []


def test_name_of_an_index_stays_unless_it_could_be_another_tables():
    source = table(None)
    assert name_in(PG, "t", "by_day", source) == "by_day"
    assert name_in(PG, "t", "by_day", source, taken={"by_day"}) == name_in(MY, "t", "by_day", source) == "t_by_day"
    assert name_in(PG, "old_t", "t_pkey", source) == "old_t_pkey"
    one, other = (name_in(PG, "é" * 31, name, source) for name in "ab")
    assert one != other and len(one.encode()) <= 63
