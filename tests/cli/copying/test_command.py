"""`syncline copy` as people call it."""

import csv
import io
import os
import pickle
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import syncline as library
from syncline.project.folder import check_offline, load_project
from tests.aging import age

ROOT = Path(__file__).parents[3]
ORDERS = ("id,zip,net", "1,007,1.50", "2,123,-2.00")


def names_in(folder):
    return [path.name for path in folder.iterdir()]


def columns(shop, table):
    return dict(shop.rows(f"select name, lower(type) from pragma_table_info('{table}')"))


def test_the_readmes_line_works_in_a_process_that_loads_no_service(here):
    line = next(line for line in (ROOT / "README.md").read_text().splitlines() if line.startswith("syncline copy"))
    (here / "examples").symlink_to(ROOT / "examples")
    command = [sys.executable, "-X", "importtime", "-m", *shlex.split(line)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": ""}, check=True)
    assert "3 read · 3 created" in done.stdout
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert loaded.isdisjoint({"fastapi", "redis", "aiokafka", "httpx"})


def test_a_missing_table_is_made_with_the_types_that_it_prints(syncline, shop, file):
    assert "decimal  net" in syncline("copy", file(*ORDERS), shop.url, "--key", "id", "--types", "id=text").out
    assert shop.rows("select * from list") == [("1", "007", 1.5), ("2", "123", -2)]
    again = syncline("copy", "list.csv", shop.url, "--json").json
    assert (again["status"], again["counts"]["neutral"], again["tables"][0]["key"]) == ("success", 2, ["id"])


def test_a_dry_run_makes_neither_database_nor_file(syncline, file, here):
    assert "2 to create" in syncline("copy", file(*ORDERS), "new.db", "--key", "id", "--dry-run").out
    assert "2 to create" in syncline("copy", "list.csv", "out/new.csv", "--dry-run").out
    syncline("copy", "list.csv", "new.db", "--key", "nothing", code=1)
    assert names_in(here) == ["list.csv"]


def test_without_a_key_only_an_empty_table_is_filled_unless_rows_are_appended(syncline, shop, file):
    shop.run("create table list (pk integer primary key, name text)")
    syncline("copy", file("name", "a", "a"), shop.url)
    assert "--key, or add all rows with --append" in syncline("copy", "list.csv", shop.url, code=2).err
    syncline("copy", "list.csv", shop.url, "--append")
    assert shop.rows("select count(*) from list") == [(4,)]


def test_map_and_where_compute_with_numbers_and_the_key_follows_the_mapping(syncline, shop, file):
    shop.run("create table t (sku text primary key, price decimal, zip text); insert into t values ('P1', 0, 'kept')")
    mapping = ["--map", "sku='P' || id", "--map", "price=round(net * 1.19, 2)"]
    assert (
        "1 modified · 1 skipped"
        in syncline("copy", file(*ORDERS), shop.url, "--table", "t", *mapping, "--where", "net > 0").out
    )
    assert shop.rows("select * from t") == [("P1", 1.79, "kept")]
    syncline("copy", "list.csv", shop.url, "--table", "all", "--key", "id", "--map", "*", "--map", "code=zip")
    syncline("copy", "list.csv", shop.url, "--table", "some", "--key", "id", "--map", "zip")
    assert (set(columns(shop, "all")), set(columns(shop, "some"))) == ({"id", "net", "code"}, {"id", "zip"})


def test_bad_rows_fail_alone_and_are_kept_with_their_reasons(syncline, shop, file, here):
    shop.run("create table list (id integer primary key, net decimal check (net > 0), note text)")
    file("id,net,note", "1,1,", "2,x,=1+1", "3,-1,", ",4,", "5,1,a", "5,2,b", "6,1,a,b,c")
    assert "1 created · 5 failed" in syncline("copy", "list.csv", shop.url, "--rejects", "bad.csv", code=3).out
    kept = {row["_origin"]: row for row in csv.DictReader(io.StringIO((here / "bad.csv").read_text()))}
    codes = ["invalid_value", "refused", "empty_key", "duplicate_key", "duplicate_key", "malformed_row"]
    assert [kept[f"list.csv:{line}"]["_error_code"] for line in range(3, 9)] == codes
    assert [kept["list.csv:3"][name] for name in ("id", "net", "note")] == ["2", "x", "'=1+1"]
    syncline("copy", file("id,net", "2,2"), shop.url, "--rejects", "bad.csv")
    assert (here / "bad.csv").read_text().split() == ["_origin,_error_code,_error"]


def test_a_query_can_fill_a_table_of_the_database_that_it_reads(syncline, shop):
    shop.run("create table a (n integer); insert into a values (1), (2)")
    syncline("copy", shop.url, shop.url, "--query", "select n * 2 as n from a", "--table", "b", "--key", "n")
    assert shop.rows("select n from b") == [(2,), (4,)]


def test_a_table_gets_neither_its_own_rows_nor_blank_ones(syncline, shop, file):
    shop.run("create table t (other text); insert into t values ('x')")
    assert (
        "are the same" in syncline("copy", shop.url, shop.url, "--object", "t", "--table", "T", "--append", code=2).err
    )
    assert "--map" in syncline("copy", file(*ORDERS), shop.url, "--table", "t", "--append", code=2).err
    assert shop.rows("select * from t") == [("x",)]


def test_a_link_names_the_table_whatever_it_leads_to(syncline, shop, file, here):
    (here / "latest.csv").symlink_to(here / file(*ORDERS, name="in/2027.csv"))
    syncline("copy", "latest.csv", shop.url)
    assert shop.rows("select count(*) from latest") == [(2,)]


def test_standard_output_has_only_the_rows(syncline, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\n".join(ORDERS).encode())))
    result = syncline("copy", "-", "-", "--where", "id = 1")
    assert (result.out.split(), "1 created" in result.err) == (["id,zip,net", "1,007,1.50"], True)


def test_a_file_is_replaced_only_if_it_differs_and_is_not_emptied_unasked(syncline, file, here):
    syncline("copy", file(*ORDERS), "out.xlsx")
    age(here / "out.xlsx")
    written = (here / "out.xlsx").stat().st_mtime_ns
    assert "2 unchanged" in syncline("copy", "list.csv", "out.xlsx").out
    assert "--allow-removals" in syncline("copy", "list.csv", "out.xlsx", "--where", "id > 5", code=1).err
    assert (here / "out.xlsx").stat().st_mtime_ns == written
    assert syncline("copy", "out.xlsx", "-", "--format", "jsonl").out.startswith('{"id":1,"zip":"007","net":1.5')


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("list.csv", "one source and one destination"),
        ("none.csv new.db", 'no file "none.csv"'),
        ("list.csv list.csv", "are the same"),
        ("list.csv new.db --append --key id", "neither --key nor --delete"),
        ("list.csv out.csv --append", "takes no --append"),
        ("list.csv out.csv --table t", "takes no --table"),
        ("list.csv - --json", "both the rows and --json"),
        ("list.csv new.db --types id=int", "The types: text, integer"),
        ("list.csv new.db --where (", "cannot be read"),
        ("list.csv new.db --rejects list.csv", "would replace"),
        ("list.csv new.db --set source.cursor.field=id", "takes no source.cursor"),
        ("list.csv new.db --set source.delimter=;", "delimter: this is not a key"),
        ("list.csv new.db --set destination.sheet=A", 'does not take "sheet"'),
        ("list.csv new.db --save list", "Give --key with --save"),
        ("*.csv new.db", "with --table"),
        (". new.db --key id", "--key is about one table"),
        (". out.csv", "It has: list.csv"),
    ],
)
def test_a_wrong_call_says_what_to_do_and_writes_nothing(syncline, file, here, arguments, said):
    file(*ORDERS)
    assert said in syncline("copy", *arguments.split(), code=2).err
    assert names_in(here) == ["list.csv"]


@pytest.mark.parametrize(
    ("url", "code"),
    [
        ("postgresql://me:Hunter2x@SERVER/none", 1),
        ("postgresql://me:${SECRET}@SERVER/none", 1),
        ("postgresql:/me:Hunter2x@SERVER/shop", 2),
        ("me:Hunter2x@SERVER/shop", 2),
        ("host=here password=Hunter2x", 2),
        ("oracle://me:Hunter2x@SERVER/shop", 2),
        ("mysql://me:Hunter2x@SERVER", 2),
        ("ftp://me:Hunter2x/#@SERVER/a.csv", 2),
    ],
)
def test_a_password_is_never_printed(syncline, file, postgres_server, monkeypatch, url, code):
    monkeypatch.setenv("SECRET", "Hunter2x")
    url = url.replace("SERVER", f"127.0.0.1:{urlsplit(postgres_server).port}")
    for arguments in ([file(*ORDERS), url], [url, "-", "--object", "t"], ["list.csv", url, "--json"]):
        assert "Hunter2x" not in repr(syncline("copy", *arguments, code=code))
    assert "Hunter2x" not in repr(syncline("copy", "a", "b", url, code=2))


def test_save_writes_a_valid_project_whose_channels_a_copy_can_name(syncline, postgres, file, here):
    arguments = ["--table", "orders", "--key", "id", "--map", "*", "--map", "note='${kept}'", "--save", "orders"]
    syncline("copy", file(*ORDERS, name="in/list.csv"), postgres.url, *arguments)
    check_offline(project := load_project(here))
    task, channels = project.entries["tasks"]["orders"].content, project.entries["channels"]
    assert (task["source"]["types"], task["mapping"]["note"]) == ({"id": "integer", "net": "decimal"}, "'${kept}'")
    assert [channels[task[end]["channel"]].content["url"] for end in ("source", "destination")] == [
        "./in",
        postgres.url,
    ]
    password = urlsplit(postgres.url).password
    assert [path.name for path in here.rglob("*") if path.is_file() and password in path.read_text()] == [".env"]
    assert ((here / ".env").stat().st_mode & 0o077, ".env" in (here / ".gitignore").read_text()) == (0, True)
    assert "already" in syncline("copy", "in/list.csv", postgres.url, *arguments, code=2).err
    assert "1,007,1.50,${kept}" in syncline("copy", "orders-destination", "-", "--object", "orders").out


def test_python_takes_an_arrow_table_or_whatever_streams_as_one(here):
    class Frame:
        def __arrow_c_stream__(self, requested_schema=None):
            return table.__arrow_c_stream__(requested_schema)

    table = pa.table(
        {
            "id": [1, 2],
            "zip": pa.DictionaryArray.from_arrays([1, 0], pa.array(["007", "12"], pa.string_view())),
            "tags": [["a"], None],
        }
    )
    assert library.copy(Frame(), here / "out.parquet").counts.created == 2
    assert pq.read_table(here / "out.parquet").to_pylist() == table.to_pylist()
    assert library.copy(table, "out.parquet").counts.neutral == 2
    assert "is not made" in library.copy([], "new.db", table="t", key="id").warnings[0]
    with pytest.raises(library.WrongCall, match="A dict cannot be a source"):
        library.copy({"id": [1]}, "out.csv")


def test_python_returns_failed_rows_and_raises_for_a_failed_copy(shop):
    result = library.copy([{"id": 1}, "no dict", {"id": None}], shop.url, table="t", key="id")
    assert (result.status, [failure.origin for failure in result.failures]) == ("partial_success", ["rows:2", "rows:3"])
    with pytest.raises(library.CopyFailed, match='no table or view "other"') as failed:
        library.copy(shop.url, "out.csv", object="other")
    assert pickle.loads(pickle.dumps(failed.value)).result.error.code == "object_not_found"


def test_an_iterable_that_breaks_off_raises_its_own_error_and_writes_nothing(here):
    def rows():
        yield {"id": 1}
        raise ValueError("the API went away")

    with pytest.raises(ValueError, match="the API went away"):
        library.copy(rows(), "new.db", table="t", key="id")
    assert names_in(here) == []
