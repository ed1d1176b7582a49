"""What a cell's number format says about its meaning: it may be a date, a duration, or a code with leading zeros."""

import re
from datetime import datetime, time, timedelta
from functools import cache
from typing import Any, Literal

from syncline_connectors.kit.formats.workbook.sheet import Broken, cell_of

Kind = Literal["date", "time", "duration", "code", "number"]

BUILT_IN = {
    **dict.fromkeys([*range(14, 18), 22, *range(27, 32), *range(34, 37), *range(50, 59), *range(71, 75), 77, 81], "d"),
    **dict.fromkeys([*range(18, 22), 32, 33, 45, 47, 75, 76, 78, 80], "h"),
    **dict.fromkeys([46, 79], "[h]"),
}
"""A stand-in for each format that a workbook names only by its number, if that is not one for plain numbers."""
FIRST_SURE_DAY = 61
"""Excel counts a 29 February 1900, which is day 60."""
MOST_DAYS = 3_000_000
"""A larger number is no date or duration, whatever its format."""
_LONGEST = 1000
"""Excel allows 255 characters. The patterns below would take minutes for a million."""
_LITERAL = r'"[^"]*"|[\\_*].'
_DECORATION = r"\[(?![<>=]|(?i:h+|m+|s+)\])[^\]]*\]"
_PREFIX = re.compile(r'(?:"[^"]*"|\\.)+(?=0{3,}(?:;|$))')
"""Text before a row of zeros, as in `"D-"00000`."""
_CODE = re.compile(r"(?:\[(<=|<|>=|>)(\d+)\])?([0#o+()/ -]+)")


@cache
def kind_of(look: str) -> Kind:
    bare = re.sub(f"{_LITERAL}|{_DECORATION}|(?i:general)", "", look[:_LONGEST]).partition(";")[0].lower()
    if re.search(r"\[[hms]+\]", bare):
        return "duration"
    if re.search("[dy]", bare) or ("m" in bare and not re.search("[hs]", bare)):
        return "date"
    return "time" if re.search("[hs]", bare) else "code" if _code_patterns(look) else "number"


def number_in(look: str, number: float, *, from_1904: bool = False) -> Any:
    """The value of a cell that holds the number."""
    kind = kind_of(look)
    if kind == "code" and number >= 0 and number.is_integer():
        return _as_code(look, int(number))
    if kind in ("code", "number") or not abs(number) < MOST_DAYS:
        return cell_of(number)
    elapsed = timedelta(milliseconds=round(number * 86_400_000))
    if kind != "duration" and timedelta() <= elapsed < timedelta(days=1) and not (from_1904 and kind == "date"):
        return (datetime.min + elapsed).time()
    if kind == "duration" or (kind == "time" and number < FIRST_SURE_DAY):
        return cell_of(elapsed)
    if not from_1904 and elapsed.days == FIRST_SURE_DAY - 1:
        return Broken("1900-02-29")
    # Only programs that count from 30 December write a day before 1900.
    zero = datetime(1904, 1, 1) if from_1904 else datetime(1899, 12, 31 if 0 < number < FIRST_SURE_DAY else 30)
    try:
        moment = zero + elapsed
    except OverflowError:
        return cell_of(number)
    return moment.date() if moment.time() == time() else moment


@cache
def _code_patterns(look: str) -> list[re.Match[str]]:
    """Such as `00000` or `000-00-0000`. A format may have one for short numbers and one for long ones."""
    if len(look) > _LONGEST:
        return []
    # A literal zero is kept apart from the zeros that stand for digits.
    plain = re.sub(_LITERAL, lambda found: found[0].strip('"\\').replace("0", "o"), _split(look)[1])
    patterns = []
    for section in plain.split(";"):
        found = _CODE.fullmatch(section)
        if found is None or not re.search("0.*[0#]|o", found[3]) or re.search("#/|0/0+$|^# ", found[3]):
            return []
        patterns.append(found)
        if not found[1]:
            break
    return patterns


def _as_code(look: str, number: int) -> str:
    pattern = "0"
    for found in _code_patterns(look):
        bound = int(found[2] or 0)
        holds = {"<": number < bound, "<=": number <= bound, ">": number > bound, ">=": number >= bound}
        if holds.get(found[1], True):
            pattern = found[3]
            break
    digits, first, shown = str(number), min(at for at, mark in enumerate(pattern + "0") if mark in "0#"), ""
    for at, mark in reversed(list(enumerate(pattern))):
        if mark in "0#":
            taken = digits if at == first else digits[-1:]
            shown, digits = (taken or mark.strip("#")) + shown, digits[:-1]
        else:
            shown = mark.replace("o", "0") + shown
    return _split(look)[0] + shown


def _split(look: str) -> tuple[str, str]:
    """The text that a code begins with, and the rest of its format."""
    bare = re.sub(_DECORATION, "", look)
    prefix = _PREFIX.match(bare)
    if prefix is None:
        return "", bare
    return re.sub(r'"([^"]*)"|\\(.)', r"\1\2", prefix[0]), bare[prefix.end() :]
