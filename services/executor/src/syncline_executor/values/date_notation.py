"""Reads dates and times as people write them."""

import re

import duckdb

from syncline_executor.values.conversion import ISO, Column, Reading
from syncline_executor.values.sql import SPACE, case, groups, let, literal, matches, replaced, trimmed

DAY = r"[1-9]\d{3}-\d\d-\d\d"
_MINUTE = r"([01]\d|2[0-3]):[0-5]\d"
CLOCK = rf"{_MINUTE}:[0-5]\d"
ZONE = r"(?:Z|[+-](?:0\d|1[0-5])(?::?[0-5]\d(?::[0-5]\d)?)?)"

_MONTHS = [
    "January jan januar jänner janvier janv enero ene gennaio gen januari",
    "February feb februar février févr febrero febbraio februari",
    "March mar märz mär mrz mars marzo maart mrt",
    "April apr avril avr abril abr aprile",
    "May mai mayo maggio mag mei",
    "June jun juni juin junio giugno giu",
    "July jul juli juillet juil julio luglio lug",
    "August aug août agosto ago augustus",
    "September sep sept septembre septiembre settembre set",
    "October oct oktober okt octobre octubre ottobre ott",
    "November nov novembre noviembre",
    "December dec dezember dez décembre déc diciembre dic dicembre",
]
_CLOCK = r"(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:([AP])\.?M\.?)? ?(?:(?:UTC|GMT)?(" + ZONE + ")|(UTC|GMT))?"
_CLOCK_PARTS = ("hour", "minute", "second", "fraction", "half", "zone", "utc")
_WEEKDAY = r"(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*\.?,? )?"
_YEAR_LAST = r"(\d\d?)([./-]) ?(\d\d?)[./-] ?([1-9]\d{3})"
_LEADING_DATE = r"^\D*(\d\d?[./-]\D*\d\d?[./-]\D*\d+)"
_DAY_COUNT = "may be a spreadsheet's day count. Format the column as dates, or map DATE '1899-12-30' + x::integer"
_SHORT_YEAR = r"\d\d?[./ -]+(\d\d?|\pL+)[./ -]+\d\d|\pL+\.? \d\d?,? \d\d"
_NOTHING = "CAST(NULL AS VARCHAR)"
_EMPTY = f"{SPACE}*(0000-00-00( 00:00:00(\\.0+)?)?)?{SPACE}*"  # MySQL's way to say no date


def read_time(column: Column) -> Reading:
    """To `HH:MM:SS[.fraction][zone]`."""
    text = _tidy(column.sql)
    normal = case((matches(text, r"24:00(:00)?"), "'24:00:00'"), otherwise=_clock(text))
    return Reading(normal, "'is not a time of day'", column.sql)


def read_moment(column: Column) -> Reading:
    """To `YYYY-MM-DD HH:MM:SS[.fraction][zone]`."""
    text, date_format = column.sql, column.notation.date_format
    in_iso = rf"({DAY}([T ]{CLOCK}(\.\d+)?{ZONE}?)?)?"
    if column.notation == ISO or (not date_format and (column.hasty or column.is_all(in_iso))):
        return _read_iso(text)
    if date_format:
        return _read_by_format(column, date_format)
    orders = _settle(column)
    day_first, month_first = _both_ways()
    chosen = case(
        (f"{day_first} IS NULL OR {month_first} IS NULL", f"coalesce({day_first}, {month_first})"),
        (f"{day_first} = {month_first}", day_first),
        *((f"__date.mark = '{mark}'", day_first if first else month_first) for mark, first in orders.items()),
    )
    day = f"coalesce({_year_last('__split.day', chosen)}, {_evident_day('__split.day')})"
    choice = f"'could be ' || strftime({day_first}, '%-d %B') || ' or ' || strftime({month_first}, '%-d %B')"
    option = f"{column.notation.place}.date_format"
    reason = case(
        (matches("__split.day", _SHORT_YEAR), f"'has a year of two digits. Set {option}'"),
        _day_count(text),
        (f"{day} IS NOT NULL", "'has no valid time of day'"),
        otherwise=f"coalesce({_year_last('__split.day', choice)} || '. Set {option}', "
        f"'is not a valid date. If it is written in another way, set {option}')",
    )
    usual = case(*(_reordered(text, mark, first) for mark, first in orders.items()), otherwise=text)
    return Reading(_moment(text, day), let("__split", _split(text), reason), usual, _EMPTY)


def _reordered(text: str, mark: str, day_first: bool) -> tuple[str, str]:
    day, month = (1, 4) if day_first else (4, 1)
    parts = [f"substr({text}, 7, 4)", "'-'", f"substr({text}, {month}, 2)", "'-'", f"substr({text}, {day}, 2)"]
    return f"{text} LIKE '__{mark}__{mark}____%'", f"concat({', '.join(parts)}, substr({text}, 11))"


def _read_iso(text: str) -> Reading:
    day = r"(?:\d{3}[1-9]|\d\d[1-9]\d|\d[1-9]\d\d|[1-9]\d{3})-\d\d-\d\d"
    spaced = replaced(f"replace({text}, ' ', '')", r"^(.{10})T?", r"\1 ")
    normal = case(
        (matches(text, day), f"{text} || ' 00:00:00'"),
        (matches(text, rf"{day}[T ]{CLOCK}(\.\d+)? ?{ZONE}?"), spaced),
        (matches(text, rf"{day}[T ]{_MINUTE} ?{ZONE}?"), replaced(spaced, r"^(.{16})", r"\1:00")),
    )
    return Reading(normal, case(_day_count(text), otherwise="'is not a valid date'"), text, _EMPTY)


def _day_count(text: str) -> tuple[str, str]:
    return matches(text, r"\d{5}"), literal(_DAY_COUNT)


def _read_by_format(column: Column, date_format: str) -> Reading:
    text, option = column.sql, f"{column.notation.place}.date_format"
    if fault := _format_fault(column, date_format):
        return Reading(_NOTHING, literal(f"cannot be read, because {option} {fault}"), _NOTHING, _EMPTY)

    def parsed(sql: str) -> str:
        # %Y also takes 26, as a year in antiquity.
        found = f"try_strptime({sql}, {literal(date_format)})"
        return let("__parsed", found, case(("year(__parsed) BETWEEN 1000 AND 9999", "__parsed")))

    # One setting serves all of a source's columns, so a time may follow, and ISO dates stay readable.
    iso_too = not re.search("%Y.*%-?d.*%-?m", date_format)
    days = [] if re.search("%-?[HIzXcT]", date_format) else [f"CAST({parsed('__split.day')} AS DATE)"]
    days.append(_iso_day("__split.day") if iso_too else "CAST(NULL AS DATE)")
    day = f"coalesce({', '.join(days)})"
    normal = f"coalesce(CAST({parsed(trimmed(text))} AS VARCHAR), {_moment(text, day)})"
    reason = literal(f"is not a date in the form {date_format} ({option})")
    usual = text if iso_too else _NOTHING
    if plain := re.fullmatch(r"%([dm])([./-])%(?!\1)[dm]\2%Y", date_format):
        usual = case(_reordered(text, plain[2], plain[1] == "d"), otherwise=text)
    return Reading(normal, reason, usual, _EMPTY)


def _format_fault(column: Column, date_format: str) -> str | None:
    if "%Z" in date_format:
        return "has %Z, and the names of time zones are ambiguous. Use %z"
    if not re.search("%-?[YyGxc]", date_format):
        return "has no year. Write it like %d.%m.%Y"
    try:
        column.db.execute(f"SELECT try_strptime('', {literal(date_format)})").fetchall()
    except duckdb.Error:
        return "is not a strptime format. Write it like %d.%m.%Y"
    return None


def _settle(column: Column) -> dict[str, bool]:
    """For each separator that the column settles, whether the day comes first."""
    text = column.sql
    day_first, month_first = _both_ways()
    dates = f"regexp_extract({text}, {literal(_LEADING_DATE)}, 1)"
    # Materialized, or DuckDB moves the costly filter below the DISTINCT and runs it on every row.
    found = column.db.sql(
        f"WITH __dates AS MATERIALIZED (SELECT DISTINCT {dates} AS __text FROM {column.rows} "
        f"WHERE {text} NOT LIKE '____-__-__%') SELECT DISTINCT __date.mark, {day_first} IS NOT NULL "
        f"FROM (SELECT {groups(_tidy('__text'), _YEAR_LAST, 'a', 'mark', 'b', 'year')} AS __date FROM __dates) "
        f"WHERE ({day_first} IS NULL) <> ({month_first} IS NULL)"
    ).fetchall()
    orders = {first for _, first in found}
    if len(orders) > 1:
        return {}
    # No country writes the month first with dots, so only a column that does so casts doubt on them.
    return ({} if False in orders else {".": True}) | dict(sorted(found))


def _tidy(text: str) -> str:
    return f"upper(trim({replaced(text, SPACE + '+', ' ')}))"


def _split(text: str) -> str:
    return groups(_tidy(text), _WEEKDAY + r"(.*?)(?:(?:T|,? )(\d\d?:\d\d.*))?", "day", "clock")


def _moment(text: str, day: str) -> str:
    clock = case(("__split.clock = ''", "'00:00:00'"), otherwise=_clock("__split.clock"))
    return let("__split", _split(text), f"CAST({day} AS VARCHAR) || ' ' || {clock}")


def _clock(text: str) -> str:
    hour = "TRY_CAST(__clock.hour AS INTEGER)"
    hours = case(
        ("__clock.half = ''", hour), (f"{hour} BETWEEN 1 AND 12", f"{hour} % 12 + if(__clock.half = 'P', 12, 0)")
    )
    spelled = (
        f"lpad(CAST({hours} AS VARCHAR), 2, '0') || ':' || __clock.minute || ':' || lpad(__clock.second, 2, '0') "
        "|| rtrim('.' || __clock.fraction, '.0') || if(__clock.utc = '', __clock.zone, 'Z')"
    )
    valid = f"{hour} < 24 AND __clock.minute < '60' AND __clock.second < '60'"
    return let("__clock", groups(text, _CLOCK, *_CLOCK_PARTS), case((valid, spelled)))


def _date(year: str, month: str, day: str) -> str:
    return f"TRY_CAST({year} || '-' || {month} || '-' || {day} AS DATE)"


def _both_ways() -> tuple[str, str]:
    return _date("__date.year", "__date.b", "__date.a"), _date("__date.year", "__date.a", "__date.b")


def _year_last(text: str, body: str) -> str:
    return let("__date", groups(text, _YEAR_LAST, "a", "mark", "b", "year"), body)


def _iso_day(text: str) -> str:
    return case((matches(text, r"\d{4}-\d\d-\d\d") + f" AND {text} >= '0001'", f"TRY_CAST({text} AS DATE)"))


def _evident_day(text: str) -> str:
    """A date that starts with its year or names its month."""
    numbers = {name.upper(): number for number, names in enumerate(_MONTHS, 1) for name in names.split()}
    named = f"{list(numbers.values())}[list_position({list(numbers)}, __date.month)]"
    forms = [
        (r"([1-9]\d{3})[./-](\d\d?)[./-](\d\d?)", ("year", "month", "day"), "__date.month"),
        (r"((?:19|20)\d\d)(\d\d)(\d\d)", ("year", "month", "day"), "__date.month"),
        (r"(\d\d?)(?:ST|ND|RD|TH)?[./ -]*(\pL+)[.,/ -]*([1-9]\d{3})", ("day", "month", "year"), named),
        (r"(\pL+)[./ -]+(\d\d?)(?:ST|ND|RD|TH)?[,/ -]+([1-9]\d{3})", ("month", "day", "year"), named),
    ]
    days = [
        let("__date", groups(text, pattern, *names), _date("__date.year", month, "__date.day"))
        for pattern, names, month in forms
    ]
    return f"coalesce({_iso_day(text)}, {', '.join(days)})"
