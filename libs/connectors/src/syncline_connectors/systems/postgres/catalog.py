"""Describes tables, views and queries from the system catalogs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import psycopg

from syncline_common.specs.params import Params
from syncline_connectors.definitions import MADE
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Description, Field
from syncline_connectors.kit.names import field_named, quote, require_distinct, table_named
from syncline_connectors.sql.selection import bare_query
from syncline_connectors.systems.postgres.binding import succeeded, through_settings
from syncline_connectors.systems.postgres.columns import Column, ColumnType
from syncline_connectors.systems.postgres.session import Cursor

_COUNTED = ("integer", "decimal")
_TABLES = """
    SELECT c.oid, n.nspname, c.relname, pg_table_is_visible(c.oid),
           c.relispartition OR n.nspname IN ('pg_catalog', 'information_schema')
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relpersistence <> 't' {} ORDER BY 2, 3
"""
_LIKELY = f"""
    SELECT * FROM (
        SELECT * FROM ({_TABLES.format("")}) AS t (oid, schema, name, visible, unlisted)
        ORDER BY strpos(lower(replace($1, '""', '"')), lower(name)) = 0, unlisted, lower(left(name, 2)) <> lower($2)
        LIMIT 100) AS likely
    ORDER BY 2, 3
"""
"""Those that a name may spell, and some to offer. A first load of thousands asks for each before it is there."""
_RELATIONS = """
    SELECT c.oid, c.oid::regclass::text, obj_description(c.oid, 'pg_class'), obj_description(c.reltype, 'pg_type'),
           c.relkind IN ('r', 'p') AND NOT c.relhasrules AND NOT c.relrowsecurity AND NOT EXISTS (
               SELECT FROM pg_trigger g
               WHERE NOT g.tgisinternal AND g.tgtype & 7 = 7  -- BEFORE INSERT, FOR EACH ROW
                 AND (g.tgrelid = c.oid OR g.tgrelid IN (SELECT relid FROM pg_partition_tree(c.oid))))
    FROM pg_class c WHERE c.oid = ANY($1::oid[])
"""
_COLUMNS = """
    SELECT a.attrelid, a.attname, a.atttypid, a.atttypmod, col_description(a.attrelid, a.attnum),
           (a.attnotnull OR t.typnotnull) AND NOT a.atthasdef AND t.typdefault IS NULL AND a.attidentity = '',
           a.attgenerated = '' AND a.attidentity <> 'a', a.attidentity = 'a',
           CASE WHEN a.attidentity <> '' THEN pg_get_serial_sequence(
               coalesce(pg_partition_root(a.attrelid), a.attrelid::regclass)::text, a.attname)
           -- Without joins, which grow with the square of the tables while the catalogs have no statistics.
           WHEN a.atthasdef THEN (
               SELECT (SELECT min(d.refobjid::regclass::text) FROM pg_depend d
                       WHERE (d.classid, d.objid) = (f.tableoid, f.oid) AND d.refclassid = 'pg_class'::regclass
                         AND (SELECT relkind FROM pg_class WHERE oid = d.refobjid) = 'S')
               FROM pg_attrdef f WHERE (f.adrelid, f.adnum) = (a.attrelid, a.attnum)
                 AND pg_get_expr(f.adbin, f.adrelid) ~ '^nextval[(][^+]*::regclass[)]$') END
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    WHERE a.attrelid = ANY($1::oid[]) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum
"""
_UNIQUE = """
    SELECT i.indrelid, c.relname, i.indisprimary,
           ARRAY(SELECT a.attname::text FROM unnest(i.indkey::int2[]) WITH ORDINALITY k (attnum, place)
                 JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.attnum
                 WHERE k.place <= i.indnkeyatts ORDER BY k.place)
    FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
    WHERE i.indrelid = ANY($1::oid[]) AND i.indisunique AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL
    ORDER BY NOT i.indisprimary, c.relname
"""
_CONSTRAINTS_OF_ONE_COLUMN = """
    SELECT conrelid, conname, attname FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = conkey[1]
    WHERE conrelid = ANY($1::oid[]) AND cardinality(conkey) = 1
"""
_TYPES = """
    -- Plain storage tells int2vector and oidvector from arrays.
    WITH RECURSIVE beneath (asked, asked_modifier, type, modifier, is_array) AS (
        SELECT type, modifier, type, modifier, false FROM unnest($1::oid[], $2::int4[]) AS asked (type, modifier)
        UNION
        SELECT b.asked, b.asked_modifier, CASE WHEN t.typtype = 'd' THEN t.typbasetype ELSE t.typelem END,
               greatest(b.modifier, t.typtypmod), b.is_array OR t.typtype <> 'd'
        FROM beneath b JOIN pg_type t ON t.oid = b.type
        WHERE t.typtype = 'd' OR (t.typcategory = 'A' AND t.typstorage <> 'p' AND NOT b.is_array))
    SELECT b.asked, b.asked_modifier, format_type(b.asked, b.asked_modifier),
           (SELECT typname FROM pg_type WHERE oid = b.asked AND typtype = 'd'),
           t.typname, b.modifier, b.is_array,
           format_type(CASE WHEN b.is_array THEN t.typarray ELSE t.oid END, -1),
           format_type(CASE WHEN b.is_array THEN t.typarray ELSE t.oid END, b.modifier),
           t.typdelim::text, scale(0::money::numeric), t.typtype = 'e'
    FROM beneath b JOIN pg_type t ON t.oid = b.type
    WHERE t.typtype <> 'd' AND (t.typcategory <> 'A' OR t.typstorage = 'p' OR b.is_array)
"""


@dataclass(frozen=True)
class Relation:
    sql: str
    """What follows FROM."""
    description: Description
    columns: dict[str, Column]
    stores_as_given: bool = False
    """No trigger, rule or policy can change or drop a new row."""
    constrained: dict[str, str] = field(default_factory=dict)
    """The column of each constraint that has just one."""
    made: bool = False

    def taking_identities(self, match: Sequence[str]) -> "Relation":
        """A copy gets the source's numbers, even where it is defined to make its own. The match is enough to tell
        a copy that has lost its mark in a dump.
        """
        columns = {
            name: replace(column, field=column.field.model_copy(update={"writable": True}))
            if column.always and (self.made or name in match)
            else column
            for name, column in self.columns.items()
        }
        fields = [column.field for column in columns.values()]
        return replace(self, columns=columns, description=self.description.model_copy(update={"fields": fields}))

    def column(self, name: str) -> Column:
        return self.columns.get(name) or self.columns[field_named(name, self.description).name]


def all_relations(cursor: Cursor) -> list[Relation]:
    tables = cursor.execute(_TABLES.format("")).fetchall()
    return _relations(cursor, {oid: _name(*names) for oid, *names, unlisted in tables if not unlisted})


def relation_named(cursor: Cursor, name: str, database: str) -> Relation:
    return _relations(cursor, dict([table_called(cursor, name, database)]))[0]


def table_called(cursor: Cursor, name: str, database: str) -> tuple[int, str]:
    """Its oid, and its name as it is listed. Only a name that is not spelled so takes a look at all tables."""
    alike = cursor.execute(_TABLES.format("AND c.relname IN ($1, $2)"), [name, name.partition(".")[2]]).fetchall()
    exact = [(oid, _name(*parts)) for oid, *parts, _ in alike if name in (_name(*parts), ".".join(parts[:2]))]
    if len(exact) == 1:
        return exact[0]
    tables = cursor.execute(_LIKELY, [name, name.rpartition(".")[2][:2]]).fetchall()
    names = {oid: _name(*parts) for oid, *parts, _ in tables}
    offered = {names[oid]: oid for oid, *_, unlisted in tables if not unlisted}
    # The other spellings count only if they are meant, so that a message offers each table once.
    for oid, schema, table, visible, _ in tables:
        spellings = [f"{s}.{t}" for s in (schema, quote(schema)) for t in (table, quote(table))]
        for spelling in spellings + [table, quote(table)] * visible:
            if spelling.casefold() == name.casefold():
                offered.setdefault(spelling, oid)
    oid = table_named(name, offered, database)
    return oid, names[oid]


def query_relation(cursor: Cursor, query: str, params: Params) -> Relation:
    """Preparing the query alone runs nothing, and proves that it is one whole statement."""
    bare, server = through_settings(cursor, bare_query(query), params), cursor.connection.pgconn
    sql = f"({bare})"
    succeeded(server.prepare(b"", bare.encode()))
    try:
        succeeded(server.prepare(b"", f"SELECT * FROM {sql} t".encode()))
    except (psycopg.errors.SyntaxError, psycopg.errors.FeatureNotSupported):
        raise InvalidTask("The query must be one SELECT, which changes nothing.") from None
    result = succeeded(server.describe_prepared(b""))
    names = [(result.fname(place) or b"").decode() for place in range(result.nfields)]
    require_distinct(names)
    types = [(result.ftype(place), result.fmod(place)) for place in range(result.nfields)]
    columns = _typed(cursor, [Field(name=name) for name in names], types)
    description = Description(name="query", fields=[column.field for column in columns])
    return Relation(sql, description, dict(zip(names, columns, strict=True)))


def _name(schema: str, table: str, visible: bool) -> str:
    return table if visible else f"{schema}.{table}"


def _typed(cursor: Cursor, fields: Sequence[Field], types: Sequence[tuple[int, int]]) -> list[Column]:
    asked = set(types)
    rows = cursor.execute(_TYPES, [[oid for oid, _ in asked], [modifier for _, modifier in asked]])
    known = {(oid, modifier): (native, domain, ColumnType(*base)) for oid, modifier, native, domain, *base in rows}
    return [
        Column(untyped.model_copy(update={"native_type": native, **base.traits()}), base, domain)
        for untyped, (native, domain, base) in zip(fields, map(known.__getitem__, types), strict=True)
    ]


def columns_of(cursor: Cursor, oids: list[int]) -> dict[int, dict[str, Column]]:
    attributes = cursor.execute(_COLUMNS, [oids]).fetchall()
    fields = [
        Field(name=name, description=comment, required=required, writable=writable)
        for _, name, _, _, comment, required, writable, *_ in attributes
    ]
    columns: dict[int, dict[str, Column]] = defaultdict(dict)
    typed = _typed(cursor, fields, [attribute[2:4] for attribute in attributes])
    for (oid, name, *_, always, sequence), column in zip(attributes, typed, strict=True):
        columns[oid][name] = replace(
            column, sequence=sequence if column.field.kind in _COUNTED else None, always=always
        )
    return columns


def _relations(cursor: Cursor, names: dict[int, str]) -> list[Relation]:
    oids, columns = [list(names)], columns_of(cursor, list(names))
    primary_keys, unique = {}, defaultdict[int, list[list[str]]](list)
    constrained: dict[int, dict[str, str]] = defaultdict(dict)
    for oid, index, is_primary, indexed in cursor.execute(_UNIQUE, oids):
        if is_primary:
            primary_keys[oid] = indexed
        if indexed not in unique[oid]:
            unique[oid].append(indexed)
        if len(indexed) == 1:
            constrained[oid][index] = indexed[0]
    for oid, constraint, name in cursor.execute(_CONSTRAINTS_OF_ONE_COLUMN, oids):
        constrained[oid][constraint] = name

    relations = {}
    for oid, sql, comment, mark, stores_as_given in cursor.execute(_RELATIONS, oids):
        description = Description(
            name=names[oid],
            description=comment,
            fields=[column.field for column in columns[oid].values()],
            primary_key=primary_keys.get(oid, []),
            unique=unique[oid],
        )
        relations[oid] = Relation(sql, description, columns[oid], stores_as_given, constrained[oid], mark == MADE)
    return [relations[oid] for oid in names if oid in relations]
