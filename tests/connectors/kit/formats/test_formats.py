import gzip
import io
import json
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from syncline_connectors.errors import InvalidTask, UnreadableSource
from syncline_connectors.fields import SEVERAL
from syncline_connectors.kit.formats import json_text, packing
from syncline_connectors.kit.formats.json_text import Scanner


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


def xlsx(*rows, **others):
    book = openpyxl.Workbook()
    for sheet, content in [(book.active, rows), *((book.create_sheet(name), rest) for name, rest in others.items())]:
        for row in content:
            sheet.append(row)
    return saved(book)


def xls(*rows):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Prices")
    for number, row in enumerate(rows):
        for column, value in enumerate(row):
            if value == "#N/A":
                sheet.row(number).set_cell_error(column, 0x2A)
            else:
                look = "yyyy-mm-dd hh:mm" if isinstance(value, date | time) else "General"
                sheet.write(number, column, value, xlwt.easyxf(num_format_str=look))
    return saved(book)


def zipped(**members):
    with ZipFile(file := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name.replace("_", "."), content)
    return file.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO(), write_page_checksum=True)
    return file.getvalue()


TABLE = [["sku", "name"], ["007", "Größe €"], ["NA", "Tür"]]
RECORDS = [dict(zip(TABLE[0], row, strict=True)) for row in TABLE[1:]]
XML = "<list><item><sku>007</sku><name>Größe €</name></item><item><sku>NA</sku><name>Tür</name></item></list>"
CSV = "\n".join(map(",".join, TABLE)).encode()
SAMPLES = {
    "a.xlsx": xlsx(*TABLE),
    "a.xls": xls(*TABLE),
    "a.json": json.dumps({"count": 2, "links": [], "data": {"items": RECORDS}}, indent=1).encode(),
    "a.jsonl": "\n".join(map(json.dumps, RECORDS)).encode(),
    "a.xml": XML.encode(),
    "a.parquet": parquet(sku=["007", "NA"], name=["Größe €", "Tür"]),
    "a.csv.gz": gzip.compress(CSV),
    "a.zip": zipped(a_csv=CSV, readme_txt="Hello"),
}
OTHER_SPELLINGS = {
    "workbook.csv": SAMPLES["a.xlsx"],
    "tabs.xls": CSV.replace(b",", b"\t"),
    "book.zip": zipped(a_xlsx=SAMPLES["a.xlsx"]),
    "export": json.dumps(RECORDS, ensure_ascii=False).encode("utf-16"),
    "lines.json": SAMPLES["a.jsonl"],
    "export.dat": b'\n<?xml version="1.0" encoding="windows-1252"?>' + XML.encode("cp1252"),
    "narrow.xml": f'<?xml version="1.0" encoding="utf-16"?>{XML}'.encode(),
    "wide.xml": f'<?xml version="1.0" encoding="UTF-16"?>{XML}'.encode("utf-16"),
    "spaces.xml": re.sub("<(/?)", r"<\1p:", XML).replace(">", ' xmlns:p="urn:p">', 1).encode(),
    "dtd.xml": b'<!DOCTYPE list SYSTEM "absent.dtd">' + XML.encode(),
}


@pytest.mark.parametrize("name", [*SAMPLES, *OTHER_SPELLINGS])
def test_every_format_gives_the_same_records(read, name):
    result = read((SAMPLES | OTHER_SPELLINGS)[name], name)
    assert (result.names, result.rows, result.bad) == (TABLE[0], list(map(tuple, TABLE[1:])), {})


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("share", [0, 0.1, 0.7, 0.9])
def test_a_file_that_was_cut_short_fails_the_read(read, name, share):
    content = SAMPLES[name].rstrip(b"\0\xff")
    with pytest.raises(UnreadableSource, match=name):
        read(content[: int(len(content) * share)], name)


@pytest.mark.parametrize("name", ["a.xlsx", "a.csv.gz", "a.zip", "a.parquet"])
def test_a_flipped_bit_fails_the_read_or_harms_nothing(read, name):
    content = SAMPLES[name]
    for place in range(12, len(content), len(content) // 23):
        try:
            result = read(content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :], name)
        except UnreadableSource:
            continue
        assert result.rows == list(map(tuple, TABLE[1:])), place


@pytest.mark.parametrize("book", [xlsx, xls])
def test_a_cell_keeps_its_value(read, book):
    cells = [4006381333931, 0.1 + 0.2, 1 / 3, date(2026, 4, 3), datetime(2026, 4, 3, 14, 30), time(8, 5), True]
    result = read(book(["sku", *"abcdef"], cells), "a.xlsx")
    assert result.rows == [
        ("4006381333931", "0.3", "0.3333333333333333", "2026-04-03", "2026-04-03T14:30:00", "08:05:00", "true")
    ]


@pytest.mark.parametrize("book", [xlsx, xls])
def test_a_row_with_an_error_or_a_stray_cell_fails_alone(read, book):
    rows = [[None, "sku", "price"], [None, "A", "#N/A"], [None, "B", 2], [None, "C", 3, "check this"], [None, "D", 4]]
    result = read(book(*rows), "a.xlsx", wanted=("sku", "price"))
    assert (result.rows, result.lines) == ([("B", "2"), ("D", "4")], [3, 5])
    assert "price shows the error #N/A" in result.bad["a.xlsx:2"]
    assert "outside the header" in result.bad["a.xlsx:4"]


def test_a_formula_without_a_result_is_not_an_empty_cell(read):
    result = read(xlsx(["sku", "price"], ["A", "=1+1"], ["B", timedelta(hours=30)]), "a.xlsx")
    assert (result.rows, "without a result" in result.bad["a.xlsx:2"]) == ([("B", "30:00:00")], True)


def test_the_sheet_is_the_one_named_or_the_only_one_with_the_tasks_columns(read):
    book = xlsx(["Read me first"], Old=[["sku"], ["B"]], Prices=[["sku", "price"], ["A", 1]])
    result = read(book, "a.xlsx", wanted=("sku", "price"))
    assert (result.rows, 'Only "Prices" was read' in result.warnings[0]) == ([("A", "1")], True)
    with pytest.raises(UnreadableSource, match=r'columns: "Old", "Prices"\. Set source\.sheet'):
        read(name="a.xlsx")
    assert read(name="a.xlsx", sheet="old").rows == [("B",)]


def test_numbers_beside_text_with_commas_ask_for_the_decimal_mark(read):
    with pytest.raises(UnreadableSource, match=r'"price" holds both.*source\.decimal'):
        read(xlsx(["sku", "price"], ["A", 1.234], ["B", "0,5"]), "a.xlsx")
    assert read(name="a.xlsx", decimal=",").rows == [("A", "1,234"), ("B", "0,5")]


def test_json_keeps_every_digit_and_tells_each_records_line(read):
    result = read('[\n{"sku": 1, "net": 12345678901234567.89, "more": {"w": [0.10]}},\n7,\n{"sku": 2}]', "a.json")
    assert result.rows == [("1", "12345678901234567.89", '{"w":[0.10]}'), ("2", None, None)]
    assert (result.lines, list(result.bad)) == ([2, 4], ["a.json:3"])


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("block_bytes", [1, 1000])
def test_json_lines_may_have_any_line_ends(read, monkeypatch, end, block_bytes):
    monkeypatch.setattr("syncline_connectors.kit.formats.text.BLOCK_BYTES", block_bytes)
    result = read(end.join(['{"sku": "A"}', "", '{"sku": "B"}', "oops", ""]).encode(), "a.jsonl")
    assert (result.rows, result.lines, list(result.bad)) == ([("A",), ("B",)], [1, 3], ["a.jsonl:4"])


def test_a_broken_line_of_json_lines_fails_alone(read):
    result = read('{"sku": "A"}\n{"sku": oops}\n\n{"sku": "B", "sku": "C"}\n{"sku": "D"}\n', "a.jsonl")
    assert (result.rows, list(result.bad)) == ([("A",), ("D",)], ["a.jsonl:2", "a.jsonl:4"])


_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text('a"\\ä\n😀', max_size=90),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab", max_size=3), inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(_VALUES, max_size=6), st.integers(1, 40))
def test_json_reads_the_same_wherever_its_blocks_end(values, size):
    text = json.dumps(values, indent=1)
    scanner = Scanner((text[start : start + size] for start in range(0, len(text), size)), "a.json")
    assert [scanner.value().record for _ in scanner.items()] == json.loads(text, parse_float=Decimal)


PRODUCTS = """<shop><head><name>Catalogue</name></head><list>
<product sku="A"><img>a.jpg</img><price currency="EUR">1.50</price><text>Big <b>drill</b>!</text>
  <tiers><tier from="1"><net>3</net></tier><tier from="10"><net>2</net></tier></tiers></product>
<product sku="B"><img>b.jpg</img><img>c.jpg</img><price/><tiers><tier from="1"><net>
  5
</net></tier></tiers></product>
</list></shop>"""


def test_xml_gives_attributes_and_repeated_elements_one_shape(read):
    wanted = ("sku", "tiers/tier[@from='1']/net", "tiers/tier/@from[*]")
    result = read(PRODUCTS, "a.xml", wanted=wanted)
    columns = dict(zip(result.names, zip(*result.rows, strict=True), strict=True))
    assert columns.pop("tiers")[1] == '[{"tier":[{"@from":"1","net":[{"#text":"5"}]}]}]'
    assert columns == {
        "sku": ("A", "B"),
        "img": ("a.jpg", SEVERAL + '["b.jpg","c.jpg"]'),
        "price": ("1.50", ""),
        "price/@currency": ("EUR", None),
        "text": ("Big <b>drill</b>!", None),
        wanted[1]: ("3", "5"),
        wanted[2]: ('["1","10"]', '["1"]'),
    }


@pytest.mark.parametrize("name", ["नाम", "ชื่อ", "gro\u0308ße", "col·lecció"])
def test_an_xml_attribute_may_have_a_name_in_any_script(read, name):
    result = read(f'<l><item sku="A" {name}="1"><price {name}="2">3</price></item></l>', "a.xml")
    assert result.rows == [("A", "1", "3", "2")]


def test_xml_loses_no_text_of_a_record_or_after_a_child(read):
    assert read('<l><stock sku="A">5</stock></l>', "a.xml").rows == [("A", "5")]
    assert read('<l><p sku="A"><t><b>Big</b> saw <i/></t></p></l>', "a.xml").rows == [("A", "<b>Big</b> saw <i/>")]


def test_an_xml_path_that_finds_several_values_fails_its_record(read):
    result = read(PRODUCTS, "a.xml", wanted=("sku", "tiers/tier/net"), records_path="list/product")
    assert ([row[0] for row in result.rows], "occurs 2 times" in result.bad["a.xml:2"]) == (["B"], True)


@pytest.mark.parametrize("path", ["../head/name", "/shop", "tiers[", "tiers/tier[0]"])
def test_an_xml_path_stays_inside_its_record(read, path):
    with pytest.raises(InvalidTask, match="not a path inside a record"):
        read(PRODUCTS, "a.xml", wanted=("sku", path))


def far_cell():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "sku", "x"
    return saved(book)


@pytest.mark.parametrize(
    ("name", "content", "options", "cause"),
    [
        ("a.xml", '<!DOCTYPE a [<!ENTITY e SYSTEM "a.csv">]><a><b><sku>&e;</sku></b></a>', {}, "uses an entity"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY e "x">]><a><b sku="&e;"/></a>', {}, "uses an entity"),
        ("a.xml", '<!DOCTYPE a SYSTEM "a.dtd"><a><b sku="T&uuml;r"/></a>', {}, "uses an entity"),
        ("a.xml", "<a><b><sku>T&uuml;r</sku></b></a>", {}, "ntity"),
        ("a.xml", "<a>" * 101, {}, "100 levels"),
        ("a.xml", '<a><new sku="1"/><old sku="2"/></a>', {}, "such as: new, old"),
        ("a.xml", XML, {"records_path": "product"}, "such as: item"),
        ("a.xml", "<!DOCTYPE html><html><body>Log in</body></html>", {}, "web page"),
        ("a.json", "[" * 100_000, {}, "100 levels"),
        ("a.json", '{"a":' * 101, {}, "100 levels"),
        ("a.json", '[{"sku": NaN}]', {}, "NaN is not"),
        ("a.json", '[{"sku": 1},\n{"sku": 2,}]', {}, "a.json:2: this is not valid JSON (it has a trailing comma"),
        ("a.json", '[{"sku": 1},\n]', {}, "trailing comma"),
        ("a.json", '{"items": [{"sku": 1}],}', {}, "trailing comma"),
        ("a.json", '[{"sku": 1, "tags": [1, ]}]', {}, "trailing comma"),
        ("a.json", '// Prices\n[{"sku": 1}]', {}, "it has a comment"),
        ("a.json", '[{"sku": 1} /* old */]', {}, "it has a comment"),
        ("a.json", '[{"sku": 1, // old\n"a": 2}]', {}, "it has a comment"),
        ("a.json", '{\n// old\n"items": []}', {}, "it has a comment"),
        ("a.json", "[{'sku': 1}]", {}, "double quotes"),
        ("a.json", '[{"sku":\xa01}]', {}, "no-break space"),
        ("a.json", '[\n{"sku": "Tür"}]'.encode("cp1252"), {}, "a.json:2: this line is not valid UTF-8. Set source.enc"),
        ("a.json", '[{"sku": 1}]'.encode("utf-16-le"), {}, "such as utf-16le"),
        ("a.xml", XML.encode("cp1252"), {}, "a.xml:1: this line is not valid UTF-8. Set source.encoding"),
        ("a.xml", f'<?xml version="1.0" encoding="UTF-8"?>{XML}'.encode("cp1252"), {}, "that the file declares"),
        ("a.json", '{"new": [{"sku": 1}], "old": [{"sku": 2}]}', {}, 'one of: "new", "old"'),
        ("a.json", '{"sku": 1, "variants": [{"sku": 2}]}', {}, 'one of: "variants", "$"'),
        ("a.json", '{"errors": []}', {}, "has no records"),
        ("a.json", '{"data": []}', {"records_path": "items"}, "Its lists: data"),
        ("a.jsonl", json.dumps(RECORDS, indent=1), {}, "Set source.format to json"),
        ("a.xlsx", far_cell(), {}, "spans more than"),
        ("a.xlsx", SAMPLES["a.xlsx"], {"sheet": "Prices"}, 'one of: "Sheet"'),
        ("a.zip", SAMPLES["a.zip"], {"member": "*.xml"}, "It has: a.csv, readme.txt"),
        ("a.gz", gzip.compress(gzip.compress(gzip.compress(CSV))), {}, "packed more than"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_what_cannot_be_read_without_guessing_names_the_cause(read, name, content, options, cause):
    with pytest.raises(UnreadableSource, match=re.escape(cause)):
        read(content, name, **options)


@pytest.mark.parametrize("pack", [gzip.compress, lambda content: zipped(a_csv=content)], ids=["gzip", "zip"])
def test_a_file_that_unpacks_too_far_is_refused(read, monkeypatch, pack):
    monkeypatch.setattr(packing, "ANY_RATIO_BYTES", 1000)
    with pytest.raises(UnreadableSource, match="200 times its size"):
        read(pack(b"sku\n" + b"A\n" * 1_000_000), "a.bin")


@pytest.mark.parametrize(
    ("name", "start", "piece"),
    [("a.json", '[{"sku": "', "x"), ("a.jsonl", '{"sku": "', "x"), ("a.xml", "<a><b><sku/>", f"<c>{'x' * 993}</c>")],
    ids=["json", "jsonl", "xml"],
)
def test_a_record_past_the_limit_is_refused(read, name, start, piece):
    content = start + piece * ((json_text.MAX_RECORD_BYTES + (5 << 20)) // len(piece)) + "</b></a>"
    with pytest.raises(UnreadableSource, match="longer than 16 MB"):
        read(content, name)


def test_a_zip_is_read_like_a_glob(read):
    result = read(zipped(b_csv="sku\nB", a_csv="sku\nA", logo_png="x"), "all.zip")
    assert (result.origins, "logo.png" in result.warnings[0]) == (["all.zip/a.csv", "all.zip/b.csv"], True)
    assert read(name="all.zip", member="b.*").rows == [("B",)]


def test_a_declared_encoding_comes_before_the_tasks(read):
    content = '<?xml version="1.0" encoding="windows-1250"?><l><p><sku>Łódź</sku></p></l>'.encode("cp1250")
    assert read(content, "a.xml", encoding="windows-1252").rows == [("Łódź",)]


def records(result):
    return [{name: v for name, v in zip(result.names, row, strict=True) if v is not None} for row in result.rows]


FEED = """<rss xmlns:media="urn:m" xmlns:g="urn:g"><channel>
<item g:kind="x"><sku>A</sku><title>Stool</title><media:title>Photo</media:title><g:price>3</g:price></item>
<item kind="y"><sku>B</sku><media:title>Sketch</media:title></item></channel></rss>"""


@pytest.mark.parametrize("default", ["", ' xmlns="urn:rss"'])
def test_namespaces_tell_names_apart_and_are_dropped_elsewhere(read, default):
    assert records(read(FEED.replace("<rss", f"<rss{default}"), "a.xml")) == [
        {"g:kind": "x", "sku": "A", "title": "Stool", "media:title": "Photo", "price": "3"},
        {"kind": "y", "sku": "B", "media:title": "Sketch"},
    ]


def test_a_task_may_name_any_prefix(read):
    first = records(read(FEED, "a.xml", wanted=("sku", "g:price", "media:title[*]")))[0]
    assert (first["g:price"], first["media:title[*]"]) == ("3", '["Photo"]')


def test_markup_in_one_record_leaves_the_others_text(read):
    content = "<l><p><sku>A</sku><name>Stool</name></p><p><sku>B</sku><name><b>Lamp</b></name></p></l>"
    assert read(content, "a.xml").rows == [("A", "Stool"), ("B", "<b>Lamp</b>")]


@pytest.mark.parametrize("wrapped", ["{}", "<children>{}</children>"])
@pytest.mark.parametrize("root", ["{}", "<tree>{}</tree>"])
@pytest.mark.parametrize("options", [{}, {"records_path": "category"}, {"wanted": ("id", "name", "note")}])
def test_records_inside_records_of_the_same_name_are_all_read(read, wrapped, root, options):
    leaf = '<category id="3"><name>Stools</name><note>new</note></category>'
    branch = f'<category id="2"><name>Seats</name>{wrapped.format(leaf)}</category>'
    tree = root.format(f'<category id="1">{wrapped.format(branch)}<name>All</name></category>')
    assert records(read(tree, "a.xml", **{"wanted": ("id",)} | options)) == [
        {"id": "1", "name": "All"},
        {"id": "2", "name": "Seats"},
        {"id": "3", "name": "Stools", "note": "new"},
    ]


def test_an_inner_element_that_only_refers_to_a_record_or_is_used_as_a_field_is_no_record(read):
    content = (
        '<l><p sku="A"><name>Set</name><see><p sku="B"/></see><parts><p sku="C"><name>Leg</name></p></parts></p></l>'
    )
    assert [row[0] for row in read(content, "a.xml").rows] == ["A", "C"]
    assert [row[0] for row in read(name="a.xml", wanted=("sku", "parts")).rows] == ["A"]


def test_xml_records_in_two_places_are_not_told_apart_by_an_optional_field(read):
    content = '<l><new><p sku="A" name="a" note="x"/></new><old><p sku="B" name="b"/></old></l>'
    with pytest.raises(UnreadableSource, match="several places"):
        read(content, "a.xml", wanted=("sku", "note"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", '[{"sku": "A", "Valid From": 1}, {"SKU": "B", "valid_from": 2}, {"sku": "C", "validFrom": 3}]'),
        (
            "a.xml",
            "<l><p sku='A'><valid-from>1</valid-from></p><p sku='B'><ValidFrom>2</ValidFrom></p>"
            "<p sku='C'><valid_from>3</valid_from></p></l>",
        ),
    ],
    ids=["json", "xml"],
)
@pytest.mark.parametrize("batch", [1, 100])
def test_records_of_one_file_may_spell_a_name_differently(read, monkeypatch, name, content, batch):
    monkeypatch.setattr("syncline_connectors.kit.formats.records.BATCH_RECORDS", batch)
    assert read(content, name).rows == [("A", "1"), ("B", "2"), ("C", "3")]


def test_names_that_one_record_has_side_by_side_stay_apart(read, monkeypatch):
    content = '{"sku": "A", "a_b": 1}\n{"sku": "B", "ab": 2}\n{"sku": "C", "a_b": 3, "ab": 4}\n'
    assert read(content, "a.jsonl").rows == [("A", "1", None), ("B", None, "2"), ("C", "3", "4")]
    monkeypatch.setattr("syncline_connectors.kit.formats.records.BATCH_RECORDS", 2)
    assert 'has "a_b" and "ab"' in read(name="a.jsonl").bad["a.jsonl:3"]
    assert read(name="a.jsonl", wanted=("sku", "a_b", "ab")).rows[1:] == [("B", None, "2"), ("C", "3", "4")]
