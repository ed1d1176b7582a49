"""What a copy must not lose or change unasked."""

import signal

import pytest
from python_calamine import CalamineWorkbook
from xlsxwriter import Workbook

import syncline as library
from syncline.commands.copies import _ending_cleanly
from tests.aging import age


def test_a_code_does_not_become_a_number_in_a_later_file_unless_its_type_is_given(shop, file):
    library.copy(file("id,zip", "1,123"), shop.url, key="id")
    result = library.copy(file("id,zip", "001,5", "2,007", "3,1e5", "4,+49", "5,0", "6,-10"), shop.url)
    assert [(each.field, each.code) for each in result.failures] == [
        (name, "invalid_value") for name in ("id", "zip", "zip", "zip")
    ]
    assert shop.rows("select * from list") == [(1, 123), (5, 0), (6, -10)]
    assert library.copy(file("id,zip", "2,007"), shop.url, types={"zip": "integer"}).counts.created == 1


@pytest.mark.parametrize(("sheets", "flags"), [(["a", "notes"], []), (["notes"], ["--set", "destination.sheet=b"])])
def test_a_workbook_loses_other_sheets_only_if_that_is_allowed(syncline, file, sheets, flags):
    with Workbook("book.xlsx") as book:
        for name in sheets:
            book.add_worksheet(name).write(0, 0, "kept")
    assert '"notes"' in syncline("copy", file("id", "1"), "book.xlsx", *flags, code=1).err
    assert CalamineWorkbook.from_path("book.xlsx").sheet_names == sheets
    syncline("copy", "list.csv", "book.xlsx", *flags, "--allow-removals")
    assert len(CalamineWorkbook.from_path("book.xlsx").sheet_names) == 1


@pytest.mark.parametrize("rest", [["all.csv"], ["new.db", "--table", "t", "--rejects", "bad.csv"]])
def test_a_glob_does_not_get_to_read_what_its_copy_writes(syncline, file, rest):
    file("id", "1")
    assert "among the source's files" in syncline("copy", "*.csv", *rest, code=2).err


def test_a_table_is_itself_by_any_name_of_this_machine(postgres):
    postgres.run("create table a (id integer primary key)")
    with pytest.raises(library.WrongCall, match="are the same"):
        library.copy(postgres.url, postgres.url.replace("127.0.0.1", "localhost"), object="a", delete=True)


def test_corrected_rejects_arrive_without_the_apostrophes_of_their_file(shop, file, here):
    library.copy(file("id,note", "1,a", ",@ann"), shop.url, key="id", rejects="bad.csv")
    (here / "bad.csv").write_text((here / "bad.csv").read_text().replace(",'@ann", "2,'@ann"))
    age(here / "bad.csv")
    library.copy("bad.csv", shop.url, table="list")
    assert shop.rows("select note from list") == [("a",), ("@ann",)]


@pytest.mark.parametrize(("note", "warned"), [("@ann", True), ("rock'-n-roll", False)])
def test_an_apostrophe_that_a_copy_adds_is_told(syncline, file, note, warned):
    assert ("escape_formulas" in syncline("copy", file("id,note", f"1,{note}"), "-").err) == warned


def test_thousands_and_decimal_commas_stay_text_with_a_flag_that_can_be_typed(postgres, file):
    assert library.copy(file("id;n", "1;1.200", "2;17"), postgres.url).tables[0].types["n"] == "text"
    assert library.copy(file("id;n", "1;1,50"), "out.jsonl").warnings[0].endswith("with --set source.decimal=,")


def test_a_header_with_an_unnamed_index_is_the_header(shop, file):
    library.copy(file(",a", "0,x", "1,y"), shop.url)
    assert shop.rows("select column_1, a from list") == [(0, "x"), (1, "y")]


@pytest.mark.parametrize(
    ("lines", "said"), [(["name", "Li, Jo", "Doe, Al", "Roe, Bo"], "is on line 2"), (["1,a", "2,b"], "source.columns")]
)
def test_a_header_that_may_be_a_row_is_told(file, lines, said):
    assert said in library.copy(file(*lines), "out.csv").warnings[0]


def test_a_source_with_only_unreadable_rows_is_not_taken_for_empty(shop):
    with pytest.raises(library.CopyFailed, match="no row that can be read"):
        library.copy([(1, 2)], shop.url, table="a")


def test_a_second_sigterm_does_not_break_off_the_tidying():
    tidied = False
    with pytest.raises(KeyboardInterrupt), _ending_cleanly():
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            signal.raise_signal(signal.SIGTERM)
            tidied = True
    assert tidied
