"""Reads the types, collations, sequences and extensions that tables' definitions name."""

from collections.abc import Collection, Iterable, Mapping

from syncline_connectors.definitions import MADE, Constraint, SharedObject
from syncline_connectors.kit.sql_text import qualified_names, split_name
from syncline_connectors.systems.postgres.session import Cursor

SEQUENCE_OPTIONS = """
    'AS ' || format_type(s.seqtypid, NULL) || format(
        ' START WITH %s INCREMENT BY %s MINVALUE %s MAXVALUE %s CACHE %s', s.seqstart, s.seqincrement, s.seqmin,
        s.seqmax, s.seqcache) || CASE WHEN s.seqcycle THEN ' CYCLE' ELSE '' END"""
LAST_NUMBER = (
    "CASE WHEN has_sequence_privilege(s.seqrelid, 'USAGE, SELECT') THEN pg_sequence_last_value(s.seqrelid) END"
)
_ASKED = """unnest($1::text[], $2::name[], $3::name[]) asked (spelled, schema, name)
    JOIN pg_namespace n ON n.nspname = asked.schema"""
_TYPES = f"""
    -- The mark is on the type's array type, whose comment no dump shows.
    SELECT spelled, CASE t.typtype WHEN 'e' THEN 'enum' WHEN 'd' THEN 'domain' ELSE 'type' END,
           CASE t.typtype
           WHEN 'e' THEN 'AS ENUM'
           WHEN 'd' THEN 'AS ' || format_type(t.typbasetype, t.typtypmod) || coalesce(
               (SELECT ' COLLATE ' || t.typcollation::regcollation FROM pg_type b
                WHERE b.oid = t.typbasetype AND b.typcollation <> t.typcollation), '')
               || coalesce(' DEFAULT ' || pg_get_expr(t.typdefaultbin, 0), '')
           WHEN 'c' THEN (
               SELECT 'AS (' || coalesce(string_agg(
                   quote_ident(attname) || ' ' || format_type(atttypid, atttypmod) || CASE
                   WHEN attcollation <> b.typcollation THEN ' COLLATE ' || attcollation::regcollation ELSE '' END,
                   ', ' ORDER BY attnum), '') || ')'
               FROM pg_attribute JOIN pg_type b ON b.oid = atttypid WHERE attrelid = t.typrelid AND NOT attisdropped)
           WHEN 'r' THEN (
               SELECT 'AS RANGE (subtype = ' || format_type(rngsubtype, NULL)
                   || coalesce(', subtype_diff = ' || nullif(rngsubdiff::oid, 0)::regproc, '') || ')'
               FROM pg_range WHERE rngtypid = t.oid)
           ELSE '' END,
           coalesce((SELECT format_type(rngtypid, NULL) FROM pg_range r
                     WHERE t.typtype = 'm' AND (to_jsonb(r) ->> 'rngmultitypid')::oid = t.oid), ''),
           ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder),
           ARRAY(SELECT ARRAY[conname::text, pg_get_constraintdef(oid)] FROM pg_constraint
                 WHERE contypid = t.oid AND contype = 'c' ORDER BY conname),
           NOT t.typnotnull, obj_description(t.oid, 'pg_type'), obj_description(t.typarray, 'pg_type')
    FROM {_ASKED} JOIN pg_type t ON (t.typname, t.typnamespace) = (asked.name, n.oid)
    WHERE t.typtype IN ('e', 'd', 'r', 'm') OR (SELECT relkind FROM pg_class WHERE oid = t.typrelid) = 'c'
"""
_OTHERS = f"""
    -- The columns of pg_collation differ between releases.
    SELECT spelled, 'collation', '(provider = ' || CASE c.collprovider
               WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END
           || ', deterministic = ' || c.collisdeterministic
           || coalesce(', locale = ' || quote_literal(coalesce(j ->> 'colllocale', j ->> 'colliculocale')),
                       format(', lc_collate = %L, lc_ctype = %L', c.collcollate, c.collctype))
           || coalesce(', rules = ' || quote_literal(j ->> 'collicurules'), '') || ')', NULL::bigint
    FROM {_ASKED} JOIN pg_collation c ON (c.collname, c.collnamespace) = (asked.name, n.oid), to_jsonb(c) j
    UNION ALL
    SELECT spelled, 'sequence', {SEQUENCE_OPTIONS}, CASE WHEN $4 THEN {LAST_NUMBER} END
    FROM {_ASKED} JOIN pg_class c ON (c.relname, c.relnamespace) = (asked.name, n.oid)
    JOIN pg_sequence s ON s.seqrelid = c.oid
    UNION ALL
    SELECT spelled, 'extension', quote_ident(extname), NULL FROM {_ASKED}, LATERAL (
        SELECT tableoid, oid FROM pg_type WHERE (typname, typnamespace) = (asked.name, n.oid)
        UNION ALL SELECT tableoid, oid FROM pg_proc WHERE (proname, pronamespace) = (asked.name, n.oid)
        UNION ALL SELECT tableoid, oid FROM pg_operator WHERE (oprname, oprnamespace) = (asked.name, n.oid)
        UNION ALL SELECT tableoid, oid FROM pg_opclass WHERE (opcname, opcnamespace) = (asked.name, n.oid)) member
    JOIN pg_depend d ON (d.classid, d.objid, d.deptype) = (member.tableoid, member.oid, 'e')
    JOIN pg_extension e ON e.oid = d.refobjid
"""


def shared_objects(cursor: Cursor, names: Collection[str], *, positions: bool = False) -> dict[str, SharedObject]:
    """These, and what they need in turn. A name that is left out is nothing that can be copied, such as a function."""
    found: dict[str, SharedObject] = {}
    asked: set[str] = set()
    while wanted := sorted({*names, *(name for each in found.values() for name in each.needs)} - asked):
        asked.update(wanted)
        given = [wanted, *map(list, zip(*map(split_name, wanted), strict=True))]
        for name, kind, sql, range_, labels, checks, nullable, comment, mark in cursor.execute(_TYPES, given):
            found[name] = SharedObject(
                kind,
                name,
                sql,
                tuple(qualified_names(f"{sql} {range_}")),
                tuple(labels),
                tuple(Constraint("check", check, sql=text) for check, text in checks),
                nullable,
                comment,
                made=mark == MADE,
            )
        for name, kind, sql, last in cursor.execute(_OTHERS, [*given, positions]):
            found[name] = SharedObject(kind, name, sql, last=last)
    return found


def in_order(names: Iterable[str], known: Mapping[str, SharedObject]) -> tuple[SharedObject, ...]:
    """Those that are known, each after what it needs."""
    ordered: dict[SharedObject, None] = {}
    for name in filter(known.__contains__, names):
        ordered |= dict.fromkeys([*in_order(known[name].needs, known), known[name]])
    return tuple(ordered)
