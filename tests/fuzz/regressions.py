"""Inputs that once went wrong. They are each parser's first cases."""

from tests.fuzz.mutations import zipped

_ZIP = zipped({"a.csv": b"sku\nA\n"})
REGRESSIONS = {
    "archive": [_ZIP[:-6] + b"\xff\xff\0\0" + _ZIP[-2:]],
    "html": [b"<table><tr><td>sku</td></tr>" + b"</table>" * 60_000 + b"<tr>"],
    "yaml": [b"a: {" + b"0," * 200_000 + b"}", b"\xc2\xa0: " + b"{" * 100_000],
    "console_yaml": [b"- a\n" * 500_000, b"{" * 30_000],
    "expression": [b"(" * 19_000 + b"1", b"a:b(c[1:2], lambda x: x.d::DECIMAL(10, 2))[1]"],
    "rate": [b"1/" + b" " * 200_000 + b"x"],
    "copy_side": [b"n" * 300, b"file" + b":///" * 50_000],
    "soql": [b"\\'" * 45_000],
    "number_format": [b"[" * 200_000],
    "sql": [b"/* " * 60_000, b"\\'" * 60_000, b" ".join(b"$a%d$" % number for number in range(30_000))],
    "definition": [b"/* " * 60_000 + b" " * spaces for spaces in range(3)],
    "gaql": [b"SELECT a FROM b WHERE c" + b" " * 90_000 + b"d", b"\\'" * 45_000],
    "mongo_query": [b'{"$binary": {"base64": ""}}'],
}
