"""The tables of a web page, which many programs export as `.xls`. Each is a sheet, and its cells are text."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from lxml import etree

from syncline_connectors.errors import UnreadableSource
from syncline_connectors.kit.formats.text import text_blocks
from syncline_connectors.kit.formats.workbook.sheet import Grid, Sheet, cell_of, check_span

_DECLARATION = rb"""(?i)<(?:meta[^>]+charset|\?xml[^>]+encoding)\s*=\s*["']?([\w.:-]+)"""
_SPACES = re.compile(r"[ \t\r\n\f]+")
_BREAK = "\u2028"
_NOT_A_ROUNDED_NUMBER = re.compile(r"^0\d|[^\W\d]|[:/]|\d-\d|\d\.\d\d?\.\d")


@contextmanager
def sheets_of(stream: BinaryIO, name: str, encoding: str | None) -> Iterator[list[Sheet]]:
    text = "".join(text_blocks(stream, name, encoding, _DECLARATION))
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, no_network=True, huge_tree=True)
    page = etree.fromstring(text.encode(), parser)
    if page is None or page.find(".//table") is None or page.xpath("//input[@type='password']"):
        raise UnreadableSource(f"{name} is a web page, perhaps one that asks for a login. Get the file itself.")
    tags = re.findall(r"(?i)</table\s*>|<t[rd][\s>]", text[-(1 << 20) :])
    if not tags or not tags[-1].startswith("</"):
        raise UnreadableSource(f"{name} ends inside a table. Get the file again if it was cut short.")
    etree.strip_elements(page, "script", "style", with_tail=False)
    for element in list(page.iter("br", "p", "div", "li")):
        # lxml reads a control character in the page's own text, but refuses to set one.
        etree.SubElement(element, "span").text = _BREAK
    yield [Sheet(f"Table {at}", True, _grid(table, name).rows) for at, table in enumerate(page.iter("table"), 1)]


def _grid(table: Any, name: str) -> Grid:
    grid, covered_until = Grid(name), dict[int, int]()
    rows = table.xpath("tr | thead/tr | tbody/tr | form/tr") + table.xpath("tfoot/tr")
    for number, row in enumerate(rows, 1):
        column = 0
        for cell in row.iterchildren("td", "th"):
            while covered_until.get(column, 0) > number:
                column += 1
            if cell.find(".//table") is None:
                grid.put(number, column, _value(cell))
            across, down = (_span(cell.get(which)) for which in ("colspan", "rowspan"))
            covered_until |= dict.fromkeys(range(column, column + across), number + down) if down > 1 else {}
            column += across
            check_span(number, column, name)
    return grid


def _span(given: str | None) -> int:
    return min(1000, max(1, int(given))) if given and given.isdecimal() and len(given) < 9 else 1


def _value(cell: Any) -> Any:
    lines = _SPACES.sub(" ", "".join(cell.itertext())).split(_BREAK)
    text = "\n".join(line.strip(" ") for line in lines).strip()
    if not _NOT_A_ROUNDED_NUMBER.search(text):
        with suppress(ValueError):  # Excel notes the number beside what it shows
            return cell_of(float(cell.get("x:num", "")))
    return text or None
