"""The sheets of an xlsx workbook.

calamine reads the cells. But it gives an error, a formula without a result and empty text as an empty cell, knows too
little of number formats, and takes memory for every cell up to the farthest. So each sheet's XML is surveyed first.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from functools import partial
from itertools import chain, repeat
from posixpath import join, normpath
from typing import IO, Any, BinaryIO
from zipfile import ZipFile

from lxml import etree
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from syncline_connectors.errors import UnreadableSource
from syncline_connectors.kit.formats.packing import failing_if_damaged
from syncline_connectors.kit.formats.records import MAX_RECORD_BYTES
from syncline_connectors.kit.formats.workbook.looks import BUILT_IN, FIRST_SURE_DAY, MOST_DAYS, kind_of, number_in
from syncline_connectors.kit.formats.workbook.sheet import Broken, Cells, Sheet, cell_of, check_span

MAX_UNPACKED_BYTES = 1 << 30
_SAFELY = {"resolve_entities": False, "no_network": True}
_KNOWN_TO_CALAMINE = {*range(14, 23), 45, 46, 47}
_TOO_MANY_DAYS = 10**9
"""calamine fails on a whole sheet for such a duration, or for a date so far back."""
_LETTERS = re.compile("[A-Z]{1,3}")
_RANGE = re.compile(r"([A-Z]{1,3})(\d{1,9}):([A-Z]{1,3})(\d{1,9})")


@contextmanager
def sheets_of(stream: BinaryIO, name: str) -> Iterator[list[Sheet]]:
    try:
        with failing_if_damaged(name), ZipFile(stream) as archive:
            if "xl/workbook.xml" not in archive.namelist():
                raise UnreadableSource(f"{name} is an office document, but not an xlsx workbook. Save it as one.")
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise UnreadableSource(f"{name} unpacks to more than 1 GB, the limit for a workbook. Save it as CSV.")
            if archive.testzip():
                raise UnreadableSource(f"{name} is damaged. Get the file again.")
            survey = _Survey(archive)
            stream.seek(0)
            with CalamineWorkbook.from_filelike(stream) as book:
                yield [
                    Sheet(
                        each.name,
                        each.visible == SheetVisibleEnum.Visible,
                        partial(_rows, book, each.name, survey, name),
                    )
                    for each in book.sheets_metadata
                    if each.typ == SheetTypeEnum.WorkSheet
                ]
    except (CalamineError, KeyError, etree.LxmlError):
        raise UnreadableSource(f"{name} is not a valid workbook. Open it in a spreadsheet and save it again.") from None


def _rows(book: CalamineWorkbook, title: str, survey: "_Survey", name: str) -> Iterator[Cells]:
    corrected, height, width = survey.of_sheet(title, f'{name}: the sheet "{title}"')
    sheet = book.get_sheet_by_name(title)
    margin = [None] * (sheet.start[1] if sheet.start else 0)
    rows: Iterator[list[Any]] = chain(sheet.iter_rows() if sheet.start else (), repeat([]))
    for number, values in zip(range(1, height + 1), rows, strict=False):
        cells = [*margin, *map(cell_of, values)]
        cells += [None] * (width - len(cells))
        for column, cell in corrected.get(number, {}).items():
            cells[column] = cell
        yield cells


class _Survey:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        relations, book = self._part("xl/_rels/workbook.xml.rels"), self._part("xl/workbook.xml")
        targets = {each.get("Id"): normpath(join("/xl", each.get("Target", ""))).lstrip("/") for each in relations}
        self._paths = {
            sheet.get("name"): targets[value]
            for sheet in book.iter("{*}sheet")
            for attribute, value in sheet.items()
            if attribute.endswith("}id")
        }
        self._uncalculated = _is_set(book.find("{*}calcPr"), "fullCalcOnLoad")
        self._from_1904 = _is_set(book.find("{*}workbookPr"), "date1904")
        styles = self._part("xl/styles.xml") if "xl/styles.xml" in archive.namelist() else etree.Element("none")
        own = {int(each.get("numFmtId", 0)): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/*")}
        numbers = {str(at): int(each.get("numFmtId", 0)) for at, each in enumerate(styles.iterfind("{*}cellXfs/*"))}
        looks = {style: own.get(number, BUILT_IN.get(number, "")) for style, number in numbers.items()}
        self._looks = {style: look for style, look in looks.items() if kind_of(look) != "number"}
        self._misread = [
            style
            for style, look in self._looks.items()
            if kind_of(look) == "code" or numbers[style] not in {*own, *_KNOWN_TO_CALAMINE}
        ]

    def of_sheet(self, title: str, what: str) -> tuple[dict[int, dict[int, Any]], int, int]:
        """The cells that calamine would give wrongly, by row and column; and the height and width of all."""
        corrected: dict[int, dict[int, Any]] = {}
        arrays: list[tuple[range, range]] = []
        number = height = width = 0
        with self._archive.open(self._paths[title]) as xml:
            for index, row in enumerate(_row_elements(xml, what)):
                if not index:
                    find = partial(etree.XPath, namespaces={"x": etree.QName(row).namespace or ""}, smart_strings=False)
                    references, unplaced, suspects = map(find, ["x:c[*]/@r", "x:c[not(@r)]", self._suspects()])
                    zeros = find("x:c[x:v=0]")
                number, cells = int(row.get("r") or number + 1), suspects(row)
                places = _places(row) if unplaced(row) else {}
                letters = _LETTERS.findall("".join(references(row)))
                filled = [at for cell, at in places.items() if len(cell)]
                filled += [_column(max(letters, key=lambda each: (len(each), each)))] if letters else []
                if filled:
                    height, width = max(height, number), max(width, max(filled) + 1)
                    check_span(height, width, what)
                for cell in cells:
                    value = self._value(cell)
                    if self._is_too_large(cell, value):
                        raise UnreadableSource(
                            f"{what} has a number in row {number} that is too large for its format of a date or a "
                            "duration. Format the cell as a number."
                        )
                    corrected.setdefault(number, {})[places[cell] if places else _column(cell.get("r"))] = value
                    arrays += _array_of(cell) if value == Broken(None) else []
                # Only the first cell of an array formula has the formula.
                arrays = [(rows, columns) for rows, columns in arrays if number < rows.stop]
                for cell in zeros(row) if arrays else ():
                    column = places[cell] if places else _column(cell.get("r"))
                    if any(column in columns for _, columns in arrays):
                        corrected.setdefault(number, {})[column] = Broken(None)
        return corrected, height, width

    def _suspects(self) -> str:
        def styled(styles: list[str]) -> str:
            return f"""contains(" {" ".join(styles)} ", concat(" ", @s, " "))""" if styles else "false()"

        no_result = "string(x:v)='' or x:v=0" if self._uncalculated else "not(x:v) or x:v='' and not(@t='str')"
        unsure = f"x:v<{FIRST_SURE_DAY} or x:v>={MOST_DAYS}"
        numeric = f"{styled(self._misread)} or ({unsure}) and {styled(list(self._looks))}"
        return (
            f"x:c[x:f and not(x:is) and ({no_result}) or @t='e' and x:v or x:is='' "
            f"or @s and (not(@t) or @t='n') and x:v!='' and ({numeric})]"
        )

    def _value(self, cell: Any) -> Any:
        held = cell.findtext("{*}v")
        if cell.find("{*}is") is not None:
            return ""
        if cell.find("{*}f") is not None and (not held or (self._uncalculated and re.fullmatch(r"[0.]+", held))):
            return Broken(None)
        if cell.get("t") == "e":
            return Broken(held or "#ERROR")
        return number_in(self._looks.get(cell.get("s"), ""), float(held), from_1904=self._from_1904)

    def _is_too_large(self, cell: Any, value: Any) -> bool:
        kind = kind_of(self._looks.get(cell.get("s"), ""))
        if kind in ("code", "number") or not isinstance(value, int | Decimal):
            return False
        return value <= -_TOO_MANY_DAYS or (kind == "duration" and value >= _TOO_MANY_DAYS)

    def _part(self, path: str) -> Any:
        return etree.XML(self._archive.read(path), etree.XMLParser(**_SAFELY))


def _row_elements(xml: IO[bytes], what: str) -> Iterator[Any]:
    parser, pending = etree.XMLPullParser(["end"], tag=["{*}row", "{*}sheetData"], **_SAFELY), 0
    while block := xml.read(1 << 16):
        parser.feed(block)
        pending += len(block)
        for _, row in parser.read_events():
            if row.tag.endswith("sheetData"):
                return
            pending = 0
            yield row
            row.clear()
            row.getparent().remove(row)
        if pending > MAX_RECORD_BYTES:
            raise UnreadableSource(f"{what} has a row of more than {MAX_RECORD_BYTES >> 20} MB. Save it as CSV.")


def _is_set(element: Any, flag: str) -> bool:
    return element is not None and element.get(flag) in ("1", "true")


def _places(row: Any) -> dict[Any, int]:
    """A cell that does not name its column follows the one before it."""
    places, column = {}, -1
    for cell in row.iterfind("{*}c"):
        places[cell] = column = _column(cell.get("r")) if cell.get("r") else column + 1
    return places


def _array_of(cell: Any) -> list[tuple[range, range]]:
    formula = cell.find("{*}f")
    if formula.get("t") != "array" or not (span := _RANGE.fullmatch(formula.get("ref", ""))):
        return []
    return [(range(int(span[2]), int(span[4]) + 1), range(_column(span[1]), _column(span[3]) + 1))]


def _column(reference: str) -> int:
    letters = reference.rstrip("0123456789").encode()
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))) - 1
