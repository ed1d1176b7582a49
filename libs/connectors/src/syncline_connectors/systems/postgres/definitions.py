"""Reads tables' definitions from the system catalogs."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from syncline_connectors.definitions import MADE, ColumnDefinition, Constraint, ForeignKey, Numbering, TableDefinition
from syncline_connectors.kit.sql_text import atoms, qualified_names
from syncline_connectors.systems.postgres.catalog import columns_of
from syncline_connectors.systems.postgres.columns import Column
from syncline_connectors.systems.postgres.session import Cursor
from syncline_connectors.systems.postgres.shared_objects import LAST_NUMBER, SEQUENCE_OPTIONS, in_order, shared_objects

_LISTED_AS = """(
    SELECT CASE WHEN pg_table_is_visible(o.oid) THEN '' ELSE s.nspname || '.' END || o.relname
    FROM pg_class o JOIN pg_namespace s ON s.oid = o.relnamespace WHERE o.oid = {})"""
_OWN = """n.nspname NOT IN ('pg_catalog', 'information_schema') AND NOT EXISTS (
    SELECT FROM pg_depend WHERE classid = '{}'::regclass AND objid = {} AND deptype = 'e')"""
_TABLES = f"""
    SELECT c.oid, {_LISTED_AS.format("c.oid")}, n.nspname,
           CASE WHEN c.relispartition THEN 'partition' WHEN c.relkind = 'p' THEN 'partitioned'
                WHEN c.relkind IN ('v', 'm') THEN 'view'
                WHEN EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid) THEN 'inheriting' ELSE 'table' END,
           ARRAY(SELECT {_LISTED_AS.format("inhparent")} FROM pg_inherits WHERE inhrelid = c.oid ORDER BY inhseqno),
           obj_description(c.oid, 'pg_class'), obj_description(c.reltype, 'pg_type'),
           ARRAY(SELECT 'the trigger ' || tgname FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal
                 UNION SELECT 'the rule ' || rulename FROM pg_rewrite WHERE ev_class = c.oid AND ev_type <> '1'
                 UNION SELECT 'the policy ' || polname FROM pg_policy WHERE polrelid = c.oid
                 UNION SELECT 'the statistics ' || stxname FROM pg_statistic_ext WHERE stxrelid = c.oid
                 UNION SELECT 'the grants' FROM aclexplode(c.relacl) WHERE grantee <> c.relowner
                 UNION SELECT 'the storage settings' WHERE c.reloptions IS NOT NULL OR c.relpersistence = 'u'
                 UNION SELECT 'the partitioning' WHERE c.relkind = 'p'
                 UNION SELECT 'the inheritance' FROM pg_inherits WHERE inhrelid = c.oid AND NOT c.relispartition
                 ORDER BY 1)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relpersistence <> 't' AND {{}} ORDER BY n.nspname, c.relname
"""
_NAMES = """ARRAY(
    SELECT attname::text FROM unnest({}) WITH ORDINALITY u (attnum, place)
    JOIN pg_attribute a ON a.attrelid = {} AND a.attnum = u.attnum ORDER BY place)"""
_FOREIGN_KEYS = f"""
    -- PostgreSQL repeats a key for each partition of its parent.
    SELECT conrelid, conname, {_NAMES.format("conkey", "conrelid")}, {_LISTED_AS.format("confrelid")},
           {_NAMES.format("confkey", "confrelid")}, confupdtype::text, confdeltype::text, confmatchtype = 'f',
           CASE WHEN condeferred THEN 'DEFERRABLE INITIALLY DEFERRED' WHEN condeferrable THEN 'DEFERRABLE' ELSE '' END,
           convalidated, obj_description(k.oid, 'pg_constraint')
    FROM pg_constraint k WHERE conrelid = ANY($1::oid[]) AND contype = 'f' AND conparentid = 0 ORDER BY conname
"""
_COLUMNS = f"""
    SELECT a.attrelid, a.attname, format_type(a.atttypid, a.atttypmod), NOT a.attnotnull,
           CASE WHEN a.attcollation <> t.typcollation THEN a.attcollation::regcollation::text END,
           pg_get_expr(f.adbin, f.adrelid), a.attgenerated::text, a.attidentity::text,
           s.seqrelid::regclass::text, {SEQUENCE_OPTIONS}, CASE WHEN $2 THEN {LAST_NUMBER} END, s.seqincrement < 0
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    LEFT JOIN pg_attrdef f ON (f.adrelid, f.adnum) = (a.attrelid, a.attnum)
    LEFT JOIN LATERAL (
        SELECT q.* FROM pg_depend d JOIN pg_sequence q ON q.seqrelid = d.objid
        WHERE (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, a.attrelid, a.attnum)
          AND d.classid = 'pg_class'::regclass AND d.deptype IN ('a', 'i') ORDER BY d.deptype DESC LIMIT 1) s ON true
    WHERE a.attrelid = ANY($1::oid[]) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum
"""
_CONSTRAINTS = f"""
    SELECT conrelid, CASE contype WHEN 'p' THEN 'primary key' WHEN 'u' THEN 'unique constraint' WHEN 'c' THEN 'check'
                                  ELSE 'exclusion constraint' END,
           conname, CASE WHEN contype IN ('p', 'u') THEN {_NAMES.format("conkey", "conrelid")} ELSE '{{}}' END,
           pg_get_constraintdef(oid), obj_description(oid, 'pg_constraint')
    FROM pg_constraint WHERE conrelid = ANY($1::oid[]) AND contype IN ('p', 'u', 'c', 'x')
    UNION ALL
    SELECT indrelid, CASE WHEN indisunique THEN 'unique index' ELSE 'index' END, c.relname,
           CASE WHEN indpred IS NULL AND indexprs IS NULL AND (SELECT amname FROM pg_am WHERE oid = c.relam) = 'btree'
                THEN {_NAMES.format("(indkey::int2[])[0:indnkeyatts - 1]", "indrelid")} ELSE '{{}}' END,
           pg_get_indexdef(indexrelid), obj_description(indexrelid, 'pg_class')
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE indrelid = ANY($1::oid[]) AND indisvalid AND NOT EXISTS (
        SELECT FROM pg_constraint WHERE conrelid = indrelid AND conindid = indexrelid AND contype <> 'f')
    ORDER BY 3
"""
_EXTRAS = f"""
    SELECT DISTINCT CASE prokind WHEN 'p' THEN 'the procedure ' ELSE 'the function ' END || proname
    FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
    WHERE {_OWN.format("pg_proc", "p.oid")}
      AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'i')
    UNION SELECT 'the sequence ' || relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind = 'S' AND relpersistence <> 't' AND {_OWN.format("pg_class", "c.oid")}
      AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype <> 'n')
      AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid)
    ORDER BY 1
"""
_TAKEN = """
    SELECT c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN pg_index i ON i.indexrelid = c.oid
    LEFT JOIN pg_depend d ON (d.classid, d.objid) = (c.tableoid, c.oid) AND c.relkind = 'S' AND d.deptype IN ('a', 'i')
    LEFT JOIN pg_class owner ON owner.oid = coalesce(i.indrelid, d.refobjid)
    WHERE n.nspname = $1 AND owner.relname IS DISTINCT FROM $2 AND c.relname = ANY($3::name[])
"""
_ACTIONS = {"a": "NO ACTION", "r": "RESTRICT", "c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}
WITHOUT_SEARCH_PATH = "SET LOCAL search_path = ''; SET LOCAL standard_conforming_strings = on"


def definitions(cursor: Cursor, only: int | None = None) -> list[TableDefinition]:
    """Of all tables, or of the one with this oid. Call it last in a transaction, whose search path it empties."""
    chosen = f"c.oid = {only}" if only else _OWN.format("pg_class", "c.oid")
    tables = cursor.execute(_TABLES.format(chosen)).fetchall()
    oids = [oid for oid, *_ in tables]
    typed, keys = columns_of(cursor, oids), _by_table(cursor.execute(_FOREIGN_KEYS, [oids]))
    cursor.execute(WITHOUT_SEARCH_PATH)
    # Looking at a sequence locks it, and a server has room for only some thousand locks.
    attributes = _by_table(cursor.execute(_COLUMNS, [oids, bool(only)]))
    constraints = {
        oid: tuple(_constraint(*row) for row in rows)
        for oid, rows in _by_table(cursor.execute(_CONSTRAINTS, [oids])).items()
    }
    needs = {oid: _names_in(attributes[oid], constraints.get(oid, ())) for oid in oids}
    known = shared_objects(cursor, {name for names in needs.values() for name in names}, positions=bool(only))
    return [
        TableDefinition(
            name,
            "postgres",
            tuple(_column(typed[oid][row[0]], known, *row[1:]) for row in attributes[oid] if row[0] in typed[oid]),
            kind,
            tuple(inherits),
            schema,
            constraints.get(oid, ()),
            tuple(_foreign_key(*row) for row in keys[oid]),
            in_order(needs[oid], known),
            comment,
            extras=tuple(others),
            made=mark == MADE,
        )
        for oid, name, schema, kind, inherits, comment, mark, others in tables
    ]


def extras(cursor: Cursor) -> list[str]:
    return [text for (text,) in cursor.execute(_EXTRAS)]


def names_taken(cursor: Cursor, table: TableDefinition, names: Collection[str]) -> list[str]:
    return [name for (name,) in cursor.execute(_TAKEN, [table.schema, table.bare_name, list(names)])]


def _by_table(rows: Iterable[Any]) -> dict[int, list[Any]]:
    found = defaultdict(list)
    for oid, *row in rows:
        found[oid].append(row)
    return found


def _names_in(columns: list[Any], constraints: Iterable[Constraint]) -> list[str]:
    """A serial's sequence is a part of its column."""
    texts = [each.sql for each in constraints]
    for _, declared, _, collation, default, _, _, sequence, *_ in columns:
        texts += [declared, collation, "" if _is_serial(default, sequence) else default]
    return qualified_names(" ".join(filter(None, texts)))


def _is_serial(default: str | None, sequence: str | None) -> bool:
    return sequence is not None and default == "nextval('{}'::regclass)".format(sequence.replace("'", "''"))


def _column(typed: Column, known: dict[str, Any], *row: Any) -> ColumnDefinition:
    declared, nullable, collation, default, generated, identity, sequence, options, last, descends = row
    numbering = None
    if identity and sequence:
        numbering = Numbering("always" if identity == "a" else "by default", sequence, options, last, descends)
    elif _is_serial(default, sequence):
        numbering = Numbering("serial", sequence, options, last, descends)
    labels = next((each.labels for each in in_order(qualified_names(declared), known) if each.labels), ())
    is_enum = typed.type.is_enum
    return ColumnDefinition(
        typed.field,
        declared,
        nullable,
        collation,
        None if generated or numbering else default,
        f"GENERATED ALWAYS AS ({default}) {'STORED' if generated == 's' else 'VIRTUAL'}" if generated else None,
        numbering,
        base_type="enum" if is_enum else typed.type.name,
        labels=labels if is_enum else (),
    )


def _constraint(kind: Any, name: str, columns: list[str], sql: str, comment: str | None) -> Constraint:
    if kind.endswith("index"):
        sql = sql[next(at for atom, at in atoms(sql, "postgres") if atom == "USING") :]
    return Constraint(kind, name, tuple(columns), sql, comment)


def _foreign_key(
    name: str, columns: list[str], parent: str, theirs: list[str], update: str, delete: str, *rest: Any
) -> ForeignKey:
    return ForeignKey(name, tuple(columns), parent, tuple(theirs), _ACTIONS[update], _ACTIONS[delete], *rest)
