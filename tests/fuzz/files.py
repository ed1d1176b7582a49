"""The formats of files, read as a files channel reads them."""

import gzip
import io
import tempfile
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter
import xlwt

from syncline_common.specs.source import Source
from syncline_connectors.errors import UnreadableSource
from syncline_connectors.kit import formats
from syncline_connectors.protocol import ReadRequest
from tests.fuzz.mutations import members_of, zipped
from tests.fuzz.running import Target

CSV = b'Prices of May\n\nsku;name;price\nA;"Drill; ""big""\nblue";1.200,50\nB;Saw;2,25\nC;;3\nTotal;;1.205,75\n'
TABS = "sku\tname\r\nA\tSäge\r\nB\t\\N\r\n"
JSON = b'{"meta": {"n": 2},\n "items": [{"sku": "A", "price": 1.50, "tags": ["\\u00e4", {"a": null}]}, {"sku": 2}]}'
LINES = b'{"sku": "A", "price": 1e3, "deep": {"a": [1, true]}}\n{"sku": "B\\n"}\n\n[1]\n'
XML = b"""<?xml version="1.0" encoding="UTF-8"?><!DOCTYPE shop><shop xmlns:g="urn:g"><head n="2"/><list>
<item sku="A"><img>a</img><g:price unit="EUR">1.50</g:price><text>Big <b>drill</b> &amp; <![CDATA[<bit>]]></text></item>
<item sku="B"><img>b</img><img>c</img><tiers><tier from="1"><net>3</net></tier></tiers></item></list></shop>"""
HTML = b"""<html><meta charset="utf-8"><table><tr><th>sku</th><th colspan="2">price</th></tr>
<tr><td rowspan="2">A<br>a</td><td x:num="1.5">1,50</td><td></td></tr><tr><td>2</td></tr></table></html>"""
EXCEL_XML = b"""<?xml version="1.0"?><Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet"><Styles>
<Style ID="d"><NumberFormat Format="dd.mm.yyyy"/></Style><Style ID="c"><NumberFormat Format="00000"/></Style></Styles>
<Worksheet Name="One"><Table><Column Index="2" Span="1" StyleID="d"/><Row><Cell><Data Type="String">sku</Data></Cell>
<Cell MergeAcross="1"><Data Type="String">day</Data></Cell></Row><Row Index="3"><Cell StyleID="c">
<Data Type="Number">7</Data></Cell><Cell Index="2"><Data Type="DateTime">2026-01-31T08:00:00</Data></Cell></Row>
<Row><Cell Formula="=1"/><Cell><Data Type="Number">45000.5</Data></Cell></Row></Table></Worksheet></Workbook>"""


def read(name, data):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / name).write_bytes(data)
        request = ReadRequest(Source(channel="supplier", object=name), Path(folder), ("sku",))
        for batch, _ in formats.read(path, name, request, []):
            batch.rows.validate(full=True)


def xlsx():
    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        book.set_properties({"created": datetime(2026, 1, 31)})
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["sku", "price", "day"])
        for row, look in enumerate(("dd.mm.yyyy", "[h]:mm", "00000", "h:mm"), 1):
            sheet.write_row(row, 0, [f"A{row}", row / 3])
            sheet.write_number(row, 2, 20.5 * row, book.add_format({"num_format": look}))
        sheet.write_formula("B6", "=1/0", value="#DIV/0!")
        sheet.write_array_formula("B7:B8", "{=LEN(A2:A3)}")
    return [zipped({name: part for name, part in members_of(file.getvalue()).items() if "theme" not in name})]


def xls():
    sheet = (book := xlwt.Workbook()).add_sheet("One")
    for row, cells in enumerate([("sku", "day"), ("A", date(2026, 1, 31)), (7, time(8)), (True, xlwt.Formula("1+1"))]):
        sheet.write(row, 0, cells[0])
        sheet.write(row, 1, cells[1], xlwt.easyxf(num_format_str="dd.mm.yyyy"))
    book.save(file := io.BytesIO())
    return [file.getvalue()]


def parquet():
    rows = [{"sku": "A", "price": Decimal("1.5"), "at": datetime(2026, 1, 31), "tags": [{"a": 1}]}, {"sku": "B"}]
    seeds = []
    for options in ({"store_schema": False}, {"use_deprecated_int96_timestamps": True, "compression": "none"}):
        pq.write_table(pa.Table.from_pylist(rows), file := io.BytesIO(), **options)
        seeds.append(file.getvalue())
    return seeds


def archives():
    packed = gzip.compress(CSV, mtime=0)
    return [packed, zipped({"a.csv": CSV, "in/b.jsonl": LINES}), zipped({"a.csv.gz": packed})]


_SEEDS = {
    "csv": ("a.csv", lambda: [CSV, TABS.encode(), TABS.encode("utf-16"), b"sep=|\nsku|n\n1|2\n"]),
    "json": ("a.json", lambda: [JSON, b'[\n{"sku": "A"}, {"sku": "B", "n": -0.1e-2}]']),
    "jsonl": ("a.jsonl", lambda: [LINES]),
    "xml": ("a.xml", lambda: [XML]),
    "xlsx": ("a.xlsx", xlsx),
    "xls": ("a.xls", xls),
    "html": ("a.xls", lambda: [HTML]),
    "excel_xml": ("a.xls", lambda: [EXCEL_XML]),
    "parquet": ("a.parquet", parquet),
    "archive": ("a.csv.gz", archives),
}
TARGETS = {name: Target(partial(read, file), seeds, (UnreadableSource,)) for name, (file, seeds) in _SEEDS.items()}
