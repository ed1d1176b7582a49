"""What an expression may be, and that it can reach nothing outside its record."""

import hashlib

import duckdb
import pytest

from syncline_common.specs.expressions import parse
from syncline_executor.engine import open_engine, rows, types_of
from syncline_executor.mapping.mapper import fingerprint
from syncline_executor.mapping.value import Value


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ('round(net * 1.19, 2) -- with "tax"', ["net"]),
        ("list_transform(images, lambda url: base || url)", ["images", "base"]),
        ("doc -> 'a' ->> 'b'", ["doc"]),
        ("name.lower() || address.city", ["name", "address"]),
        ("ref('category', code)", ["code"]),
        ("current_date", []),
    ],
)
def test_columns_that_an_expression_uses(text, columns):
    assert sorted(parse(text).columns) == sorted(columns)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1; drop table seen", "not an SQL expression"),
        ("a), (b", "not an SQL expression: syntax error"),
        ("(select max(key) from seen)", "subquery"),
        ("sum(price)", "combines many records"),
        ("row_number() over ()", "window"),
        ("random()", "another result on each call"),
        ("unnest(images)", "many records of one"),
        ("ref(kind, code)", "record type in quotes"),
        ("(" * 3000 + "1" + "+1)" * 3000, "expression"),
    ],
    ids=lambda value: value[:30],
)
def test_refused_expressions(text, message):
    with pytest.raises(ValueError, match=message):
        parse(text)


def test_engine_reaches_no_file_variable_or_setting(tmp_path):
    (tmp_path / "run").mkdir()
    (outside := tmp_path / "outside.txt").write_text("text")
    with open_engine(tmp_path / "run", "100MB") as engine:
        for sql in (
            f"FROM read_text('{outside}')",
            f"FROM read_text('{tmp_path}/run/../outside.txt')",
            f"COPY (SELECT 1) TO '{outside}'",
            "SELECT getenv('PATH')",
            "LOAD httpfs",
            "SET enable_external_access = true",
        ):
            with pytest.raises(duckdb.Error):
                rows(engine, sql)


def fingerprint_of(engine, **sql):
    row = "SELECT " + ", ".join(f"{value} AS {name}" for name, value in sql.items())
    values = {name: Value(name, of) for name, of in types_of(engine, row).items()}
    return rows(engine, f"SELECT {fingerprint(values)} FROM ({row})")[0][0]


def test_fingerprints_are_pinned_and_tell_values_apart(tmp_path):
    with open_engine(tmp_path, "100MB") as engine:
        stored = int.from_bytes(hashlib.md5(",5:price4,3:sku7;24.9Größe".encode()).digest()[:8])
        assert fingerprint_of(engine, sku="'Größe'", price="24.90", note="NULL::TEXT") == stored
        pairs = [("'ab'", "'c'"), ("'a'", "'bc'"), ("''", "'abc'"), ("NULL::TEXT", "'abc'"), ("'abc'", "NULL::TEXT")]
        assert len({fingerprint_of(engine, a=a, b=b) for a, b in pairs}) == len(pairs)
