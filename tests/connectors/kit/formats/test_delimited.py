import random
import re

import pytest

from syncline_connectors.errors import InvalidTask, UnreadableSource
from syncline_connectors.kit.formats.delimited.pieces import MAX_ROW_BYTES

CLEAN = "sku,name\n1,Größe €\n2,Tür\n"
RECORDS = [("1", "Größe €"), ("2", "Tür")]
SAVED = {
    "clean": CLEAN,
    "UTF-8 with a mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16, big end first": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "a space after each comma": CLEAN.replace(",", ", "),
    "sep line": "sep=~\r\n" + CLEAN.replace(",", "~"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CRLF converted twice": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "Ctrl-Z": CLEAN + "\x1a",
    "title": "Prices, winter; 2026\n\n" + CLEAN,
    "padded title": "Prices,\n,\n" + CLEAN,
    "blank rows": '\n\nsku,name\n\n1,Größe €\n,\n   \n,,,,\n"",""\n2,Tür\n' + "\n" * 50,
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "a delimiter ends the header": CLEAN.replace("name", "name,"),
    "a delimiter ends the rows": "sku,name\n1,Größe €,\n2,Tür,\n",
    "spaces in the header": CLEAN.replace("sku,name", " sku\xa0, name "),
    "all in quotes": '"sku","name"\n"1","Größe €"\n"2","Tür"\n',
    "two files joined": "sku,name\n1,Größe €\nsku,name\n2,Tür\n",
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, way):
    result = read(SAVED[way])
    assert (result.names, result.rows, result.bad) == (["sku", "name"], RECORDS, {})


@pytest.mark.parametrize("way", ["clean", "semicolons", "tabs", "padded title", "empty columns", "blank rows"])
def test_the_header_is_found_without_wanted_names(read, way):
    assert read(SAVED[way], wanted=()).rows == RECORDS


def test_text_stays_text_and_only_an_unquoted_empty_cell_is_null(read):
    rows = read('sku,note\n007,NA\n7,NULL\n8,""\n9,\n10, a \n11,12" pipe\n12,"a ""b"",\r\nc"\n13,a\0b\n').rows
    assert [sku for sku, _ in rows[:2]] == ["007", "7"]
    assert [note for _, note in rows] == ["NA", "NULL", "", None, " a ", '12" pipe', 'a "b",\r\nc', "a\0b"]


def test_wanted_names_decide_the_delimiter_and_the_header(read):
    result = read("Supplier;ACME\nSKU;net, gross, tax\n1;2,5, 3,5\n")
    assert (result.names, result.rows, result.lines) == (["SKU", "net, gross, tax"], [("1", "2,5, 3,5")], [3])
    assert result.warnings == ["a.csv: the header is on line 2. The rows above it were not read."]


def test_a_total_under_the_table_reaches_the_executor_with_its_line(read):
    result = read("Prices\n\nsku,price\nA,1\nB,2\n,3\n" + ",\n" * 50)
    assert (result.rows, result.lines) == ([("A", "1"), ("B", "2"), (None, "3")], [4, 5, 6])


def test_a_space_before_a_quote_belongs_to_a_spaced_delimiter(read):
    assert read('sku, name, n\n1, "a, b", 2\n2, , 3\n').rows == [("1", "a, b", "2"), ("2", None, "3")]


def test_a_single_column_is_read(read):
    assert read("sku\nA\n\nsku\na;b\n").rows == [("A",), ("sku",), ("a;b",)]


@pytest.mark.parametrize("content", ["sku,name", "sku,name\n", "sku;name\r\n\r\n"])
def test_a_header_alone_gives_fields_and_no_rows(read, content):
    result = read(content)
    assert (result.names, result.rows) == (["sku", "name"], [])


def test_a_ragged_row_fails_alone_with_its_line(read):
    result = read('sku,name\n1,"a\nb"\n2,"x\ny",z\n3\n4,d\n5,e,\n')
    assert (result.rows, result.lines) == ([("1", "a\nb"), ("4", "d")], [2, 7])
    assert list(result.bad) == ["a.csv:4", "a.csv:6", "a.csv:8"]
    assert result.bad["a.csv:4"].startswith("This row has 3 cells, but the header has 2.")


def test_a_header_shorter_than_the_rows_is_not_taken_for_a_title(read):
    result = read("sku,price\nA,1,50\nB,2,50\nC,3,50\n")
    assert (result.names, result.rows, len(result.bad)) == (["sku", "price"], [], 3)


def test_a_value_that_spills_into_an_empty_column_fails_its_row(read):
    result = read("sku,price,\nA,1,\nB,2,50\nC,3,\n")
    assert (result.rows, list(result.bad)) == ([("A", "1"), ("C", "3")], ["a.csv:3"])


def test_a_column_without_a_name_is_named_by_its_place(read):
    assert read(",sku,name,\n0,A,a,x\n1,B,b,y\n").names == ["column_1", "sku", "name", "column_4"]


def test_doubled_names_are_numbered_and_never_confused(read):
    result = read("sku,price,Price,price_1\nA,1,2,3\n")
    assert result.names == ["sku", "price_2", "Price_3", "price_1"]
    assert "2 columns are called" in result.warnings[0]
    with pytest.raises(UnreadableSource, match="price_2 and Price_3"):
        read(wanted=("sku", "price"))


def test_text_after_a_closing_quote_fails_its_row(read):
    result = read('sku,name\n1,"Big" drill\n2,b\n')
    assert (result.rows, result.lines, list(result.bad)) == ([("2", "b")], [3], ["a.csv:2"])


@pytest.mark.parametrize("rest", ["", "\n3,c\n", '\n3,"c"\n4,d\n', '\n3,""\n'])
def test_an_unclosed_quote_fails_the_read(read, rest):
    with pytest.raises(UnreadableSource, match=r"a\.csv:3: a cell opens a quote"):
        read('sku,name\n1,a\n2,"b' + rest)


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_row_may_be_as_long_as_the_limit_and_no_longer(read, quote):
    cell = "x" * (MAX_ROW_BYTES - 3 - 2 * len(quote))
    assert len(read(f"sku,name\n1,{quote}{cell}{quote}\n2,b\n").rows[0][1]) == len(cell)
    with pytest.raises(UnreadableSource, match=r"a\.csv:2: this row is longer than 16 MB"):
        read(f"sku,name\n1,{quote}{cell}x{quote}\n2,b\n")


def test_settings_name_the_delimiter_and_the_encoding(read):
    result = read("sku:name\n1:Дрель\n".encode("cp1251"), delimiter=":", encoding="windows-1251")
    assert (result.rows, result.warnings) == ([("1", "Дрель")], [])


@pytest.mark.parametrize(
    "options", [{"encoding": "klingon"}, {"encoding": "hex"}, {"delimiter": '"'}, {"delimiter": "§"}]
)
def test_a_setting_that_cannot_work_is_refused(read, options):
    with pytest.raises(InvalidTask, match=next(iter(options))):
        read(CLEAN, **options)


def test_a_delimiter_that_the_file_names_and_that_cannot_work_is_the_files_fault(read):
    with pytest.raises(UnreadableSource, match="cannot be the delimiter"):
        read("sep=§\nsku§name\n1§a\n")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("size", [8, 9, 1000])
def test_bytes_that_are_not_utf8_fail_the_read_with_their_line_and_the_setting(read, small_blocks, size, end):
    small_blocks(size)
    content = ("sku,name\n" + "1,a\n" * 99 + "2,Łódź\n").replace("\n", end).encode("cp1250")
    with pytest.raises(UnreadableSource, match=r"a\.csv:101: this line is not valid UTF-8\. Set source\.encoding"):
        read(content)
    assert read(encoding="windows-1250").rows[-1] == ("2", "Łódź")


@pytest.mark.parametrize(
    ("written", "label"),
    [("utf-16-le", "utf-16le"), ("cp1252", "ISO-8859-1"), ("iso8859-15", "l9"), ("cp858", "cp858"), ("utf-16", "l2")],
)
def test_an_encoding_has_the_webs_name_or_pythons_and_a_byte_order_mark_comes_first(read, written, label):
    assert read(CLEAN.encode(written), encoding=label).rows == RECORDS


INCHES = 'sku,name\nA,"Classic stool\nB,Lamp\nC,Monitor 24"\n'


@pytest.mark.parametrize("delimiter", "\t|;")
def test_quotes_that_may_be_text_never_swallow_rows(read, delimiter):
    with pytest.raises(UnreadableSource, match=r"a\.csv:2: this line and the next 2 .* source\.quote"):
        read(INCHES.replace(",", delimiter))
    result = read(quote="none")
    assert (result.rows, result.lines) == ([("A", '"Classic stool'), ("B", "Lamp"), ("C", 'Monitor 24"')], [2, 3, 4])
    assert read(quote='"').rows == [("A", "Classic stool\nB,Lamp\nC,Monitor 24".replace(",", delimiter))]


def test_line_breaks_in_quotes_need_no_setting_where_the_lines_are_no_rows(read):
    assert read('sku\tname\nA\t"Stool\nwith 3 legs"\nB\tLamp\n').rows == [("A", "Stool\nwith 3 legs"), ("B", "Lamp")]


@pytest.mark.parametrize(
    ("cell", "options", "value"),
    [
        (r'"24\" monitor"', {}, '24" monitor'),
        (r'"Monitor 24\""', {}, 'Monitor 24"'),
        (r'"24\", black"', {}, '24", black'),
        (r'"\"C:\temp\\\""', {}, '"C:\\temp\\"'),
        (r'"C:\temp\"', {}, "C:\\temp\\"),
        (r"a\,b\\", {"escape": "\\"}, "a,b\\"),
        (r"\N", {"escape": "\\"}, None),
        (r"a\N\\N", {"escape": "\\"}, r"a\N\N"),
        (r'"a\tb\nc', {"escape": "\\", "quote": "none"}, '"a\tb\nc'),
        ("'it''s 24\", big'", {"quote": "'"}, "it's 24\", big"),
        ("'it^'s'", {"quote": "'", "escape": "^"}, "it's"),
    ],
)
@pytest.mark.parametrize("size", [1, 1000])
def test_other_quotes_and_escapes_give_the_cell_exactly(read, small_blocks, cell, options, value, size):
    small_blocks(size)
    result = read(f"sku,name\n1,{cell}\n2,b\n", **options)
    assert (result.rows, result.lines, result.bad) == ([("1", value), ("2", "b")], [2, 3], {})


def test_an_escaped_line_break_is_text_and_still_counts_as_a_line(read):
    result = read("sku,name\n1,a\\\nb\n2,c\n", escape="\\")
    assert (result.rows, result.lines) == ([("1", "a\nb"), ("2", "c")], [2, 4])


def test_a_backslash_before_a_quote_is_not_taken_for_an_escape_if_the_task_says_so(read):
    assert "source.escape" in read('sku,name\n1,"24\\" monitor"\n', escape="none").bad["a.csv:2"]


@pytest.mark.parametrize("way", ["UTF-8 with a mark", "semicolons", "tabs", "sep line", "blank rows", "empty columns"])
@pytest.mark.parametrize("header", [False, True], ids=["without a header", "with the same header"])
def test_columns_name_the_fields_of_a_file_without_a_header(read, way, header):
    content = SAVED[way].decode() if isinstance(SAVED[way], bytes) else SAVED[way]
    result = read(content if header else re.sub("sku.name.*\n", "", content), columns=["sku", "name"])
    assert (result.names, result.rows, result.bad) == (["sku", "name"], RECORDS, {})


def test_rows_that_do_not_fit_the_columns_fail(read):
    assert list(read("1,a,x\n2,b,y\n", columns=["sku", "name"]).bad) == ["a.csv:1", "a.csv:2"]


@pytest.mark.parametrize(
    ("end", "line_break", "in_last_row"),
    [
        ("B,12\n", True, False),
        ("B,12\r", True, False),
        ("B,12\n\x1a", True, False),
        ("B,12", False, True),
        ("B", False, False),
    ],
)
def test_a_read_tells_how_the_file_ends(read, end, line_break, in_last_row):
    ending = read(f"sku,price\nA,1\n{end}").ending
    assert (ending.line_break, ending.in_last_row) == (line_break, in_last_row)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf\n \n", "is empty"),
        (b"PK\x03\x04\x81\x00", "damaged"),
        (b"<!DOCTYPE html><p>Sign in", "web page"),
        (b'[{"sku": 1}]', "JSON"),
        (CLEAN.encode() + b"3,T\xfcr\n", "a.csv:4: this line is not valid UTF-8"),
        (CLEAN.encode("utf-16")[:-1], "not valid utf-16"),
        pytest.param(b"x" * 200_000, "no complete row", id="endless header"),
    ],
)
def test_what_cannot_be_read_names_the_cause(read, content, cause):
    with pytest.raises(UnreadableSource, match=re.escape(cause)):
        read(content)


@pytest.mark.parametrize("seed", range(40))
def test_rows_and_lines_are_true_wherever_blocks_end(read, small_blocks, seed):
    rng = random.Random(seed)
    small_blocks(rng.randrange(5, 90))
    end, delimiter = rng.choice(["\n", "\r\n", "\r"]), rng.choice(",;\t|")
    content, rows, lines, bad = delimiter.join(["sku", "a", "b"]) + end, [], [], []

    def spelled(cell):
        needs_quotes = cell == "" or re.search(f'^"|[{delimiter}\r\n]', cell or "")
        return '"' + cell.replace('"', '""') + '"' if needs_quotes else cell or ""

    for number in range(40):
        line = len(re.findall("\r\n?|\n", content)) + 1
        shape = rng.choice(["good"] * 5 + ["blank", "ragged", "misquoted"])
        count = rng.choice([0, 1, 3]) if shape == "ragged" else 2
        letters = ["x", "€", '"', delimiter, "\n", "\r\n", "\r", "\0"]
        cells = [rng.choice([None, *["".join(rng.choices(letters, k=rng.randrange(5)))] * 4]) for _ in range(count)]
        written = [str(number), *map(spelled, cells)]
        if shape == "misquoted":
            written[-1] = '"a"b'
        content += ("" if shape == "blank" else delimiter.join(written)) + end
        if shape == "good":
            rows.append((str(number), *cells))
            lines.append(line)
        elif shape != "blank":
            bad.append(f"a.csv:{line}")

    result = read(content.encode(rng.choice(["utf-8", "utf-16"])), quote='"')
    assert (result.rows, result.lines, set(result.bad)) == (rows, lines, set(bad))
