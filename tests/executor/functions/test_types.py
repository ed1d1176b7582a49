"""Each annotation, through the engine and the functions' process."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import duckdb
import pytest

from syncline_common.security.policy.code import Code
from syncline_executor.engine import open_engine, scalar
from syncline_executor.functions.library import library_for
from syncline_executor.functions.process import offer_of

CODE = """
from __future__ import annotations
import dataclasses, enum, os, syncline
from datetime import *
from decimal import Decimal
from typing import Any, TypedDict

class AwareDatetime: ...
class Line(TypedDict):
    sku: str
    net: Decimal
@dataclasses.dataclass
class Address:
    street: str
    number: int | None
class Size(str, enum.Enum):
    BIG = "big"

def echo(name, annotation, **options):
    exec(f"def {name}(value: {annotation}) -> {annotation}: return value", globals())
    syncline.function(**options)(globals()[name])

def giving(name, annotation):
    exec(f"def {name}(code: str) -> {annotation}: return eval(code)", globals())
    syncline.function(places=2)(globals()[name])

for kind in "str int float bool bytes Decimal date time datetime AwareDatetime Any Address".split():
    echo(f"same_{kind}", kind)
    giving(f"as_{kind}", kind)
echo("same_lines", "list[Line]", places=2)

@syncline.function
def greet(name: str | None, mark: str = "!") -> str:
    return f"{name}{mark}"

@syncline.function
def seen(net: Decimal) -> str:
    return repr(net)
"""
RESULTS = {
    "same_str(4006381333931)": "4006381333931",
    "same_str(NULL)": None,
    "same_int(9223372036854775807)": 2**63 - 1,
    "same_float(1.5)": 1.5,
    "same_bool(false)": False,
    "same_bytes('\\xFF'::BLOB)": b"\xff",
    "same_decimal(12345678901234567890.123456789)": Decimal("12345678901234567890.123456789"),
    "seen(1.50)": "Decimal('1.50')",
    "same_date(DATE '2026-01-02')": date(2026, 1, 2),
    "same_time(TIME '10:11:12')": time(10, 11, 12),
    "same_datetime(TIMESTAMP '2026-01-02 03:04:05.000006')": datetime(2026, 1, 2, 3, 4, 5, 6),
    "same_awaredatetime(TIMESTAMPTZ '2026-01-02 03:00+02')": datetime(2026, 1, 2, 1, tzinfo=UTC),
    """same_any('{"a": [0.10, null, "é"]}'::JSON)""": '{"a":[0.10,null,"é"]}',
    "same_address({'street': 'Elm', 'number': 7}).number": 7,
    """same_lines('[{"sku": 1, "net": "2.5"}, null]'::JSON)""": [{"sku": "1", "net": Decimal("2.5")}, None],
    "greet(NULL)": "None!",
    "greet('a', mark := '?')": "a?",
    "greet('a', NULL)": None,
    "as_str('Size.BIG')": "big",
    "as_float('1')": 1.0,
    "as_str('os.environ.get(\"SYNCLINE_SECRET_KEY\")')": None,
}
FAILURES = {
    "as_str('1')": "as_str() returned a value of type int instead of str",
    "as_str('chr(0xD800)')": "not valid Unicode",
    "as_int('True')": "type bool instead of int",
    "as_int('1.5')": "type float instead of int",
    "as_int('2**63')": "more than 64 bits",
    "as_bool('1')": "type int instead of bool",
    "as_decimal('Decimal(1) / 8')": "more than 2 places",
    "as_decimal('Decimal(10) ** 40')": "at most 36 digits",
    "as_decimal('0.5')": "type float instead of Decimal",
    "as_date('datetime(2026, 1, 2)')": "type datetime instead of date",
    "as_datetime('datetime.now(UTC)')": "a time with a zone",
    "as_awaredatetime('datetime.now()')": "a time without a zone",
    "as_any('{1, 2}')": "type set that JSON cannot hold",
    "as_address('Address(1, 2)')": "type int instead of str",
    "same_address({'street': 'Elm', 'number': 7.5})": "was given a value that is no int",
    "same_lines('text')": "was given a value of type str instead of list",
}


@pytest.fixture(scope="module")
def compute(tmp_path_factory):
    folder = tmp_path_factory.mktemp("functions")
    (folder / "kinds.py").write_text(CODE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SYNCLINE_SECRET_KEY", "not for the functions")
        names = [function.name for function in offer_of(Code((folder,))).items]
    with (
        open_engine(folder, "100MB") as engine,
        library_for(Code((folder,)), dict.fromkeys(names, "where"), silent=False) as library,
        library.within(engine),
    ):

        def compute(sql):
            try:
                return scalar(engine, f"SELECT {sql}")
            except duckdb.Error as error:
                return library.cause_of(error, discreet=True) or type(error)

        yield compute


def test_values_come_back_exactly(compute):
    assert {sql: compute(sql) for sql in RESULTS} == RESULTS


def test_value_that_does_not_suit_its_annotation_fails_rather_than_be_bent(compute):
    for sql, told in FAILURES.items():
        assert told in compute(sql), sql
    for sql in ("same_int(1.5)", "same_int('1'::VARCHAR)", "seen('1.234'::VARCHAR)"):
        assert compute(sql) is duckdb.BinderException, sql
