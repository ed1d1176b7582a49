"""Every type of each database, with its extreme values and some seeded random ones."""

import math
import random
import struct
from datetime import UTC, datetime, timedelta
from uuid import UUID

from bson import Binary, Code, DatetimeMS, DBRef, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp

DRAWN = 6
_PIECES = [*"\"',\\{}[]?=% \t\n\r\x01é߷\ufeff🧵", "NULL", "null", "\\.", "007", "1,5"]


class Draws:
    def __init__(self, seed):
        self.rng = random.Random(seed)

    def some(self, draw):
        return [draw() for _ in range(DRAWN)]

    def texts(self):
        return ["", " ", "NULL", *self.some(lambda: "".join(self.rng.choices(_PIECES, k=self.rng.randrange(1, 7))))]

    def integers(self, bits, *, signed=True):
        least = -(2 ** (bits - 1)) if signed else 0
        return [least, least + 2**bits - 1, 0, *self.some(lambda: least + self.rng.getrandbits(bits))]

    def decimals(self, whole, places):
        def digits(most):
            return "".join(self.rng.choices("0123456789", k=self.rng.randint(1, most)))

        drawn = self.some(lambda: f"{self.rng.choice('+-')}{int(digits(whole))}.{digits(places)}")
        return [f"{'9' * whole}.{'9' * places}", f"-0.{'0' * (places - 1)}1", "0", "1.50", *drawn]

    def floats(self, form):
        size = struct.calcsize(form)
        return list(filter(math.isfinite, self.some(lambda: struct.unpack(form, self.rng.randbytes(size))[0])))

    def moments(self, first=datetime(1, 1, 1), last=datetime.max):
        span = (last - first) // timedelta(microseconds=1)
        return [first, last, *self.some(lambda: first + timedelta(microseconds=self.rng.randrange(span)))]

    def blobs(self):
        return [b"", b"\0", b"AP9h", bytes(range(256)), *self.some(lambda: self.rng.randbytes(self.rng.randrange(9)))]


POSTGRES_TYPES = """
    create type mood as enum ('sad', 'so, "so"'); create type pair as (n integer, word text);
    create domain short as varchar(3); create domain amounts as numeric[]; create extension citext;
"""


def postgres_values(seed):
    """By type, in PostgreSQL's spelling."""
    draw, endless = Draws(seed), ["infinity", "-infinity"]
    return {
        "smallint": draw.integers(16),
        "integer": draw.integers(32),
        "bigint": draw.integers(64),
        "numeric": [*draw.decimals(60, 60), "NaN", *endless, "1e1000", "1e-1000", "5.5", "0.125"],
        "numeric(12, 2)": [*draw.decimals(10, 2), "NaN"],
        "numeric(3, -2)": ["99900", "-100"],
        "money": ["92233720368547758.07", "-92233720368547758.08", *draw.decimals(10, 2)],
        "real": [*draw.floats("f"), "3.4028235e38", "1e-45", "0.1", "-0", "NaN", *endless],
        "double precision": [*draw.floats("d"), "1.7976931348623157e308", "5e-324", "-0", "NaN", *endless],
        "boolean": ["true", "false"],
        **{name: draw.texts() for name in ("text", "varchar(30)", "char(30)", "name", "citext")},
        "bytea": [f"\\x{blob.hex()}" for blob in draw.blobs()],
        "date": [*(each.date() for each in draw.moments()), "4713-01-01 BC", "5874897-12-31", *endless],
        "time": [*(each.time() for each in draw.moments()), "24:00:00"],
        "timestamp": [*draw.moments(), "4713-01-01 00:00:00.5 BC", "294276-12-31 23:59:59.999999", *endless],
        "timestamptz": [*draw.moments(), "0044-03-15 10:00+02 BC", "294276-12-31 23:59:59.999999Z", *endless],
        "timetz(3)": ["00:00:00+15:59", "24:00:00-15:59", "10:00:00.123Z"],
        "interval": ["178000000 years", "-1 mons +2 days -00:00:00.000001", "26:00:00"],
        "json": ['{"b": 1,  "a": [1.10, 1e400], "b": "\\u00e9"}', "null", '"x"', "12345678901234567890.10"],
        "jsonb": ['{"a": [1.10, {"": null}], "NaN": "🧵"}', "null", '""', "1e50", "[[1], [2]]"],
        "uuid": draw.some(lambda: UUID(int=draw.rng.getrandbits(128))),
        "xml": ["<a b='1'>&amp;</a>", ""],
        "jsonpath": ["$.a[*] ? (@ > 1)"],
        '"char"': ["a", "\\377"],
        "bit(3)": ["101", "000"],
        "varbit": ["", "0" * 70],
        "oid": [0, 2**32 - 1],
        "pg_lsn": ["FFFFFFFF/0"],
        "inet": ["::1", "10.0.0.1/8"],
        "cidr": ["10.0.0.0/8"],
        "macaddr": ["08:00:2b:01:02:03"],
        "macaddr8": ["08:00:2b:01:02:03:04:05"],
        "tsvector": ["a:1 'b c':2B", ""],
        "tsquery": ["a & !b:*"],
        "point": ["(0.1,1e300)"],
        "line": ["{1,2,3}"],
        "lseg": ["[(0,0),(1,1)]"],
        "box": ["(1,1),(0,0)"],
        "path": ["[(0,0),(1,1)]"],
        "polygon": ["((0,0),(1,1),(1,0))"],
        "circle": ["<(0,0),0.1>"],
        "int8range": ["empty", "(,5)"],
        "numrange": ["[1.50,2)"],
        "tstzrange": ["[2026-01-01Z,infinity]"],
        "datemultirange": ["{}", "{[2026-01-01,2026-02-01),[2027-01-01,)}"],
        "pg_snapshot": ["10:20:10,14"],
        "mood": ["sad", 'so, "so"'],
        "pair": ["(1,)", '(,"a ""b""")'],
        "short": ["abc"],
        "int2vector": ["1 2"],
        "amounts": ["{1.5,2.25}", "{{1},{NaN}}"],
    }


POSTGRES_ARRAYS = ("numeric", "money", "real", "text", "timestamptz", "box")
"""One for each way in which items travel. Each takes DuckDB seconds to plan."""


def mysql_values(seed, *, mariadb):
    """By type. A value in a list of one is SQL."""
    draw, sizes = Draws(seed), {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
    own = {"uuid": [str(UUID(int=5))], "inet6": ["::1"], "inet4": ["10.0.0.1"]} if mariadb else {}
    return own | {
        **{name: draw.integers(bits) for name, bits in sizes.items()},
        **{f"{name} unsigned": draw.integers(bits, signed=False) for name, bits in sizes.items()},
        "boolean": [0, 1],
        "bit(1)": [0, 1],
        "bit(64)": draw.integers(64, signed=False),
        "year": [1901, 2155],
        "decimal(65, 30)": draw.decimals(35, 30),
        "decimal(5, 2) zerofill": ["1.5", "999.99"],
        "float": [*draw.floats("f"), 3.402823466e38, 1.17549435e-38, 0.1, 16777216],
        "double": [*draw.floats("d"), 1.7976931348623157e308, 2.2250738585072014e-308],
        "float(7, 2)": [0.1, 99999.99],
        "double(7, 2)": [0.1, -99999.99],
        **{name: draw.texts() for name in ("char(30)", "varchar(30)", "tinytext", "longtext")},
        "varchar(9) character set latin1": ["Größe €"],
        "text character set utf16": ["🧵"],
        "varbinary(256)": draw.blobs(),
        "blob": draw.blobs(),
        "binary(3)": [b"a", b"\0\xff "],
        "date": [each.date() for each in draw.moments()],
        "datetime(6)": draw.moments(),
        "timestamp(6) null": draw.moments(datetime(1970, 1, 1, 9, 0, 1), datetime(2038, 1, 19, 12, 14, 7)),
        "time(6)": [*(each.time() for each in draw.moments()), "838:59:59", "-838:59:59", "-00:00:00.5", "24:00:00"],
        "json": ['{"a": [1.5, 18446744073709551615, null], "": "🧵"}', "null", '"x"', "1e300"],
        "enum('', 'a,b', '1')": ["", "a,b", "1"],
        "set('a', 'b')": ["", "a,b"],
        "geometry": [["st_geomfromtext('polygon((0 0, 1 1, 1 0, 0 0))')"]],
        "point": [["point(0.1, 1e300)"]],
    }


def sqlite_values(seed):
    draw = Draws(seed)
    floats = [*draw.floats("d"), 1.7976931348623157e308, 5e-324, math.inf, -math.inf]
    return {
        "integer": draw.integers(64),
        "real": floats,
        "text": [*draw.texts(), "a\0b"],
        "blob": draw.blobs(),
        "numeric": [*draw.integers(64), *draw.floats("d"), 5.5, 0.125],
        "boolean": [0, 1],
        "uuid": ["a-1", 7],
        "date": ["0001-01-01", "9999-12-31"],
        "time": ["23:59:59.999999"],
        "json": ['{"a": 1.10}', '"x"'],
        "datetime": ["2026-03-08 02:30:00"],
        "timestamptz": ["1960-06-01 10:00:00.000001+00:00"],
        "": [5.5, 0.125, 7, "7", "x"],
    }


def bson_values(seed):
    draw = Draws(seed)
    moments = [each.replace(microsecond=each.microsecond // 1000 * 1000, tzinfo=UTC) for each in draw.moments()]
    digits = ["1.50", "1.5", "1E+3", "-0", "NaN", "-Infinity", "9.999999999999999999999999999999999E+6144", "1E-6176"]
    return {
        "string": [*draw.texts(), "a\0b", "0123456789abcdef01234567"],
        "bool": [True, False],
        "null": [None],
        "int": draw.integers(32),
        "long": list(map(Int64, draw.integers(64))),
        "double": [*draw.floats("d"), 5.0, -0.0, 5e-324, math.inf, math.nan],
        "decimal": list(map(Decimal128, [*digits, *draw.decimals(17, 17)])),
        "date": [*moments, DatetimeMS(-(2**63)), DatetimeMS(2**63 - 1)],
        "binData": [*draw.blobs(), Binary(b"0" * 16, 3), Binary(b"ab", 128)],
        "uuid": draw.some(lambda: Binary(draw.rng.randbytes(16), 4)),
        "objectId": draw.some(lambda: ObjectId(draw.rng.randbytes(12))),
        "regex": [Regex("^a.*", "im")],
        "javascript": [Code("f()"), Code("g(x)", {"x": 1})],
        "timestamp": [Timestamp(2**32 - 1, 1)],
        "bounds": [MinKey(), MaxKey()],
        "ref": [DBRef("other", 7)],
    }
