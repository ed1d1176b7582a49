import io
import re
from datetime import date, datetime, time
from zipfile import ZipFile

import openpyxl
import pytest
import xlsxwriter
import xlwt

from syncline_connectors.errors import UnreadableSource
from tests.connectors.kit.formats.test_formats import saved, xls, xlsx


def rewritten(book, change, part="xl/worksheets/sheet1.xml"):
    with ZipFile(io.BytesIO(book)) as old, ZipFile(file := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name).decode()) if name == part else old.read(name))
    return file.getvalue()


def by_a_library(fill, **options):
    with xlsxwriter.Workbook(file := io.BytesIO(), options) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["sku", "price"])
        sheet.write_column(1, 0, ["A", "B", "C"])
        fill(book, sheet)
    return file.getvalue()


def formulas(_, sheet):
    sheet.write_formula("B2", "=1+1")
    sheet.write_formula("B3", "=1+2", value=3)
    sheet.write_number("B4", 0)


def test_a_librarys_placeholder_is_no_result_but_a_calculated_zero_is(read):
    result = read(by_a_library(formulas), "a.xlsx")
    assert (result.rows, "calculated first" in result.bad["a.xlsx:2"]) == ([("B", "3"), ("C", "0")], True)
    calculated = rewritten(by_a_library(formulas), lambda xml: xml.replace('fullCalcOnLoad="1"', ""), "xl/workbook.xml")
    assert read(calculated, "a.xlsx").rows == [("A", "0"), ("B", "3"), ("C", "0")]


def test_every_cell_of_an_array_formula_awaits_its_result(read):
    result = read(by_a_library(lambda _, sheet: sheet.write_array_formula("B2:B3", "{=LEN(A2:A3)}")), "a.xlsx")
    assert (result.rows, list(result.bad)) == ([("C", None)], ["a.xlsx:2", "a.xlsx:3"])


def test_a_last_row_of_only_formulas_without_results_fails(read):
    assert list(read(xlsx(["sku", "price"], ["A", 1], ["=A2", "=B2"]), "a.xlsx").bad) == ["a.xlsx:3"]


SPELLINGS = {
    "no positions": lambda xml: re.sub(r' r="\w+"', "", xml),
    "only rows have positions": lambda xml: re.sub(r' r="[A-Z]\d+"', "", xml),
    "single quotes": lambda xml: xml.replace('"', "'"),
    "a prefix": lambda xml: re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace("xmlns=", "xmlns:x="),
    "indented": lambda xml: re.sub("><(c|v|f|row)", r">\n <\1", xml),
}


@pytest.mark.parametrize("way", SPELLINGS)
def test_errors_and_missing_results_are_seen_however_the_sheet_is_written(read, way):
    book = xlsx(["sku", "price"], ["A", "#N/A"], ["B", 2], ["C", "=1+1"])
    result = read(rewritten(book, SPELLINGS[way]), "a.xlsx", wanted=("sku", "price"))
    assert (result.rows, list(result.bad)) == ([("B", "2")], ["a.xlsx:2", "a.xlsx:4"])
    assert "price shows the error #N/A" in result.bad["a.xlsx:2"]


def shown_in_xlsx(number, look):
    book = openpyxl.Workbook()
    book.active.append([None, "sku"])
    book.active.cell(2, 2, number).number_format = look
    return saved(book)


def shown_in_xls(number, look):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Prices")
    sheet.write(0, 1, "sku")
    sheet.write(1, 1, number, xlwt.easyxf(num_format_str=look))
    return saved(book)


@pytest.mark.parametrize("book", [shown_in_xlsx, shown_in_xls])
@pytest.mark.parametrize(
    ("number", "look", "value"),
    [
        (1067, "00000", "01067"),
        (801234, "00000", "801234"),
        (1067, "[$-407]00000;@", "01067"),
        (12345678, r"000\-00\-0000", "012-34-5678"),
        (1067, r"[<=99999]00000;00000\-0000", "01067"),
        (10671234, r"[<=99999]00000;00000\-0000", "01067-1234"),
        (301234, r"\0#", "0301234"),
        (1067, '"D-"00000', "D-01067"),
        (1067, r"\K\-00000;@", "K-01067"),
        (1067.5, "00000", "1067.5"),
        (1067, "#,##0", "1067"),
        (1067, "# ##0", "1067"),
        (1067, "0.00", "1067"),
        (7, '00 "days"', "7"),
        (3, "0 0/0", "3"),
        (0.19, "00%", "0.19"),
        (3, "0.00E+00", "3"),
        (3, "[Red]General", "3"),
        (1.25, "[h]:mm", "30:00:00"),
        (1.25, "hh:mm", "30:00:00"),
        (-0.5, "[h]:mm", "-12:00:00"),
        (0.00001, "[m]:ss.000", "0:00:00.864"),
        (0.5, "h:mm AM/PM", "12:00:00"),
        (59, "yyyy-mm-dd", "1900-02-28"),
        (61, "mmm", "1900-03-01"),
        (-1, "yyyy-mm-dd", "1899-12-29"),
        (2958465, "yyyy-mm-dd", "9999-12-31"),
        (4006381333931, "yyyy-mm-dd", "4006381333931"),
        (20260131, "[h]:mm", "20260131"),
    ],
)
def test_a_numbers_format_counts_only_where_it_changes_the_meaning(read, book, number, look, value):
    assert read(book(number, look), "a.xlsx").rows == [(value,)]


@pytest.mark.parametrize(("number", "look"), [(10**9, "[h]:mm"), (1e300, "[h]:mm"), (-4006381333931, "yyyy-mm-dd")])
def test_a_number_far_beyond_its_format_is_named(read, number, look):
    with pytest.raises(UnreadableSource, match="in row 2 that is too large for its format"):
        read(shown_in_xlsx(number, look), "a.xlsx")


def test_a_web_pages_cell_keeps_a_control_character_after_a_line_break(read):
    page = (
        "<html><table><tr><th>sku</th><th>note</th></tr><tr><td>A</td><td>a<br>b\vc<p>d</p>e</td></tr></table></html>"
    )
    assert read(page.encode(), "a.xls").rows == [("A", "a\nb\vcd\ne")]


def test_a_day_that_never_was_fails_its_row(read):
    assert "1900-02-29" in read(shown_in_xlsx(60, "yyyy-mm-dd"), "a.xlsx").bad["a.xlsx:2"]


@pytest.mark.parametrize("from_1904", [False, True])
@pytest.mark.parametrize("look", [14, 31, 57], ids=["short", "Chinese", "Japanese"])
def test_dates_are_read_in_both_epochs_and_in_every_built_in_format(read, from_1904, look):
    def fill(book, sheet):
        sheet.write_column(1, 1, [date(2026, 4, 3), date(1904, 1, 2)], book.add_format({"num_format": look}))

    result = read(by_a_library(fill, date_1904=from_1904), "a.xlsx")
    assert [day for _, day in result.rows] == ["2026-04-03", "1904-01-02", None]


@pytest.mark.parametrize("book", [xlsx, xls])
def test_columns_name_the_fields_of_a_sheet_without_a_header(read, book):
    result = read(book([None, "A", 1], [None, "B", 2]), "a.xlsx", columns=["note", "sku", "price", "stock"])
    assert (result.rows, result.lines) == ([(None, "A", "1", None), (None, "B", "2", None)], [1, 2])


def test_a_hidden_sheet_is_no_rival(read):
    book = openpyxl.load_workbook(io.BytesIO(xlsx(["sku"], ["A"], Old=[["sku"], ["B"]])))
    book["Old"].sheet_state = "hidden"
    assert read(saved(book), "a.xlsx").rows == [("A",)]


def cell(kind, value, attributes=""):
    return f'<Cell {attributes}><Data ss:Type="{kind}">{value}</Data></Cell>'


XML_2003 = f"""<?xml version="1.0" encoding="windows-1250"?><?mso-application progid="Excel.Sheet"?>
<Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet" xmlns:ss="urn:schemas-microsoft-com:office:spreadsheet">
<Styles><Style ss:ID="zip"><NumberFormat ss:Format="00000"/></Style>
<Style ss:ID="money"><NumberFormat ss:Format="Euro Currency"/></Style></Styles>
<Worksheet ss:Name="Old"><Table><Row>{cell("String", "sku")}{cell("String", "a")}</Row></Table>
<WorksheetOptions xmlns="urn:schemas-microsoft-com:office:excel"><Visible>SheetHidden</Visible></WorksheetOptions>
</Worksheet><Worksheet ss:Name="Prices"><Table><Column ss:Index="3" ss:StyleID="zip"/>
<Row>{"".join(cell("String", name) for name in ("sku", "a", "b", "c"))}</Row>
<Row ss:Index="3">{cell("String", "<B>Łó</B>dź")}{cell("Number", 1067, 'ss:Index="3"')}{cell("Boolean", 1)}</Row>
<Row>{cell("String", "007", 'ss:MergeAcross="1"')}{cell("Number", 1.5, 'ss:StyleID="money"')}</Row>
<Row>{cell("DateTime", datetime(2026, 4, 3).isoformat())}{cell("DateTime", f"1899-12-31T{time(8, 5)}.000")}</Row>
<Row>{cell("String", "E")}{cell("Error", "#N/A")}</Row><Row>{cell("String", "F")}<Cell ss:Formula="=1"/></Row>
</Table></Worksheet></Workbook>""".encode("cp1250")


@pytest.mark.parametrize("name", ["a.xls", "a.xml"])
def test_an_excel_2003_xml_workbook_is_read_as_any_other(read, name):
    result = read(XML_2003, name, wanted=("sku", "a"))
    assert result.rows == [
        ("Łódź", None, "01067", "true"),
        ("007", None, "1.5", None),
        ("2026-04-03", "08:05:00", None, None),
    ]
    assert (result.lines, list(result.bad)) == ([3, 4, 5], [f"{name}:6", f"{name}:7"])


PAGE = """<html><head><meta http-equiv="Content-Type" content="text/html; charset=windows-1250"><style>td {}</style>
</head><body><table><tr><td>Price list<td><table>
<thead><tr><th>sku<th>name<th>price</thead>
<tr><td>007<td rowspan=2>Łódź &amp;
   <b>more</b><br>next<td x:num="1234.567">1,234.57
<tr><td>B<td>&nbsp;
<tr><td colspan="2">C</td><td x:num>3</td></tr></table></table></body></html>""".encode("cp1250")


def test_a_web_pages_table_that_is_named_xls_is_read(read):
    assert read(PAGE, "a.xls").rows == [("007", "Łódź & more\nnext", "1234.567"), ("B", None, None), ("C", None, "3")]
    assert read("<table><tr><td>sku<tr><td>Tür</table>", "a.xls").rows == [("Tür",)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PAGE[:-45], "cut short"),
        (XML_2003[:-20], "cut short"),
        (b"<html><p>Not found", "web page"),
        (b"<html><table><tr><td>Password<td><input type=password></table>", "login"),
    ],
    ids=["HTML", "XML", "no table", "login"],
)
def test_what_is_named_xls_and_is_no_whole_table_fails_the_read(read, content, cause):
    with pytest.raises(UnreadableSource, match=cause):
        read(content, "a.xls")
