"""Turns valid inputs into odd ones. The same seed always gives the same input."""

import io
import json
import re
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

STRETCHED_BYTES = 200_000
"""Long enough that a parser which takes quadratic time runs into the cap."""
NUMBERS = ["0", "-1", "255", "65536", "1048577", "2147483648", "9" * 20, "9" * 5000, "1e999999999", "0.0", "nan", "٣"]
PIECES = [
    *(text.encode() for text in ("\0", "\r", "\n", "\t", " ", "\xa0", "\ufeff", "\u2028", "İ", "²", "😀", "--", "/*")),
    *(bytes([mark]) for mark in b"\"'`\\,;:.()[]{}<>&*#%$@?!|=-+/"),
    *(b"{{", b"}}", b"{{ a }}", b"\\ud800", b"\\u0000", b"&#0;", b"<![CDATA[", b"%00", b"%ff", b"$a$", b"null"),
    *(b"\xff", b"\xff\xfe", b"\xc3", b"\xed\xa0\x80", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\0\0\0\0"),
]
VALUES = [None, True, 0, -1, 1.5, 2**63, 10**400, "", " ", "\0", [], [[]], [None], {}, {"": None}, {"a": {"b": [1]}}]


def mutated(seeds, random):
    data = random.choice(seeds)
    if data.startswith(b"PK\3\4") and random.random() < 0.85:
        return _in_a_member(data, random)
    if data.startswith((b'{"', b"[{")) and b"\n" not in data and random.random() < 0.7:
        return json.dumps(_in_a_value(json.loads(data), random)).encode()
    return _in_the_bytes(data, seeds, random)


def zipped(members):
    """Without the time of day, so that it is the same on each run."""
    with ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(ZipInfo(name), content, ZIP_DEFLATED)
    return file.getvalue()


def members_of(data):
    with ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _in_a_member(data, random):
    members = members_of(data)
    name = random.choices(list(members), [1 + 4 * ("sheet1" in name) for name in members])[0]
    if random.random() < 0.05:
        del members[name]
    else:
        members[name] = _in_the_bytes(members[name], list(members.values()), random)
    return zipped(members)


def _in_a_value(value, random):
    if isinstance(value, dict | list) and value and random.random() < 0.93:
        at = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if isinstance(value, dict) and random.random() < 0.1:
            value[_in_a_text(at, random)] = value.pop(at)
        else:
            value[at] = _in_a_value(value[at], random)
        return value
    return _in_a_text(value, random) if isinstance(value, str) and random.random() < 0.7 else random.choice(VALUES)


def _in_a_text(text, random):
    return _in_the_bytes(text.encode(), [text.encode()], random).decode(errors="replace")


def _in_the_bytes(data, others, random):
    for _ in range(random.choice((1, 1, 2, 4))):
        start = random.randint(0, len(data))
        end = min(len(data), start + random.choice((0, 1, 1, 2, 4, 16, 64)))
        other, chance = random.choice(others), random.random()
        if chance < 0.3:
            new = random.choice(PIECES)
        elif chance < 0.5:
            new = random.randbytes(min(4, end - start))
        elif chance < 0.65 and (numbers := list(re.finditer(rb"\d+", data[:20_000]))):
            (start, end), new = random.choice(numbers).span(), random.choice(NUMBERS).encode()
        elif chance < 0.78:
            new = other[(at := random.randint(0, len(other))) : at + random.choice((4, 16, 64))]
        elif chance < 0.86 and len(data) < STRETCHED_BYTES:
            part = data[start:end] or random.choice(PIECES)
            new = part * (random.choice((300, 5_000, STRETCHED_BYTES)) // len(part))
        else:
            new, end = b"", len(data) if chance > 0.96 else end
        data = data[:start] + new + data[end:]
    return data
