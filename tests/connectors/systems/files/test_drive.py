"""What is peculiar to Google Drive. test_places.py has what it shares with the other places."""

import io
import json
from contextlib import closing

import openpyxl
import pytest
from pydantic import ValidationError

from syncline_common.specs.source import Source
from syncline_connectors.conformance import ReplaceConformance, SourceConformance, records
from syncline_connectors.errors import ConnectionFailed, InvalidTask, TransientError, UnreadableSource
from syncline_connectors.protocol import ReadRequest
from syncline_connectors.shared import Shared
from syncline_connectors.systems.files import CONNECTOR
from syncline_connectors.systems.files.places import drive, place_for
from tests.connectors.examples import GOOGLE
from tests.connectors.page_examples import install
from tests.servers.google import error
from tests.servers.google_drive import FOLDER, SHEET, SHORTCUT, Drive
from tests.servers.rest_shop import HANG_UP, Reply, running_shop

EXAMPLES = [("files", {"url": "gdrive://1AbC/in", "endpoint": "http://SERVER", **GOOGLE})]


@pytest.fixture
def system(monkeypatch):
    monkeypatch.setattr(drive, "Shared", lambda: Shared(wait=lambda seconds: None))
    with running_shop(Drive()) as running:
        yield running


@pytest.fixture
def connection(system):
    with CONNECTOR.connect(CONNECTOR.settings(**system.channel())) as opened:
        yield opened


@pytest.fixture
def rows(connection, tmp_path):
    def read(name, **options):
        with connection.read(ReadRequest(Source(channel="c", object=name, **options), tmp_path, ["sku"])) as reading:
            return [(batch.items, row["sku"]) for batch in reading.batches for row in records(batch)]

    return read


@pytest.fixture
def put(system, tmp_path):
    def upload(name, content, top="0Shared"):
        (tmp_path / "upload").write_bytes(content)
        with closing(place_for(CONNECTOR.settings(**system.channel(top)))) as place:
            place.put(tmp_path / "upload", name)

    return upload


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for title, sku in sheets.items():
        for row in (["sku"], [sku]):
            (book[title] if title in book else book.create_sheet(title)).append(row)
    book.save(file)
    return file.getvalue()


class TestReading(SourceConformance):
    types, name = ["files"], "things.json"

    @pytest.fixture
    def fill(self, system):
        return lambda given: system.add(self.name, json.dumps(given).encode())


class TestReplacing(ReplaceConformance):
    types, name = ["files"], "things.parquet"


def test_examples_of_the_manual_run(bench, system):
    install(bench, "google-drive.md", system)
    bench.channel("drive", "files", **system.channel("0Shared/Suppliers"))
    bench.products()
    folder = system.add("2026", None, [system.add("Suppliers", mimeType=FOLDER)], FOLDER)
    system.add("Prices", workbook(Sheet="A"), [folder], SHEET)
    assert [bench.did(task) for task in ("drive-prices", "drive-feed")] == [{"created": 1}] * 2
    assert list(system.contents.values())[-1].splitlines()[1].startswith(b"1,A,")


def test_native_sheet_is_a_workbook_and_other_native_files_are_passed_over(system, rows):
    system.add("Prices 1/2", workbook(Old="a", New="b"), mimeType=SHEET)
    system.add("Minutes", mimeType="application/vnd.google-apps.document")
    assert rows("*", sheet="New") == rows("Prices 1／2.xlsx", sheet="New") == [("Prices 1／2.xlsx", "b")]


def test_sheet_that_is_too_large_to_export_points_to_the_sheets_channel(system, rows):
    system.add("Big", bytes(11 << 20), mimeType=SHEET)
    with pytest.raises(UnreadableSource, match=r"10 MB.*google_sheets"):
        rows("Big.xlsx")


def test_name_is_matched_exactly_and_stays_text_in_the_query(system, rows):
    for name in ["it's \\ or name = 'b.csv", "a.csv", "A.csv"]:
        system.add(name, f"sku\n{name[0]}\n".encode())
    system.add("a.csv", b"sku\nold\n", trashed=True)
    assert [sku for name in ("it's \\ or name = 'b.csv", "a.csv") for _, sku in rows(name)] == ["i", "a"]


@pytest.mark.parametrize("name", ["a.csv", "a*", "in/*.csv", "**/c.csv"])
def test_name_that_occurs_twice_is_refused_only_where_it_is_read(system, rows, name):
    for _ in range(2):
        system.add("a.csv", b"sku\na\n")
        system.add("c.csv", b"sku\nc\n", [system.add("in", mimeType=FOLDER)])
    system.add("b.csv", b"sku\nb\n")
    assert rows("b*") == [("b.csv", "b")]
    with pytest.raises(InvalidTask, match="has 2 items named"):
        rows(name)


def test_shortcut_stands_for_its_file(system, rows):
    target = {"targetId": system.add("real", b"sku\na\n", ["Mine"]), "targetMimeType": "text/csv"}
    system.add("a.csv", mimeType=SHORTCUT, shortcutDetails=target)
    assert rows("*.csv") == [("a.csv", "a")]


def test_folder_that_is_gone_or_partly_listed_is_not_taken_for_empty(system, rows):
    system.on("GET /drive/v3/files", Reply(200, {"files": [], "incompleteSearch": True}), times=1)
    with pytest.raises(TransientError, match="only a part"):
        rows("*.csv", consume=True)
    system.files["Mine"]["trashed"] = True
    for top in ("Mine", "Unshared"):
        with pytest.raises(ConnectionFailed, match=f"no folder with the id {top}"):
            CONNECTOR.connect(CONNECTOR.settings(**system.channel(top)))


def test_rate_limit_in_a_403_is_waited_out(system, rows):
    system.add("a.csv", b"sku\na\n")
    system.on("GET /drive/v3/files", error(403, "User rate limit exceeded.", "userRateLimitExceeded"), times=2)
    assert rows("a.csv") == [("a.csv", "a")]


def test_upload_in_pieces_survives_a_lost_reply_and_keeps_the_files_id(system, put, monkeypatch):
    monkeypatch.setattr(drive, "PIECE_BYTES", 256 << 10)
    kept, content = system.add("a.csv", b"old"), bytes(range(256)) * 2500
    system.on("PUT", lambda call: system.properly(call) and HANG_UP, times=1)
    put("a.csv", content)
    put("empty.csv", b"")
    assert list(system.contents.items()) == [(kept, content), (list(system.files)[-1], b"")]


def test_writing_spares_a_native_sheet_and_explains_a_service_accounts_lack_of_room(system, put):
    sheet = system.add("Plan", b"tabs", mimeType=SHEET)
    with pytest.raises(InvalidTask, match="native sheet"):
        put("Plan.xlsx", b"new")
    with pytest.raises(InvalidTask, match="only in a shared drive"):
        put("a.csv", b"new", "Mine")
    assert system.contents == {sheet: b"tabs"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": "gdrive://1AbC"}, "give either"),
        ({"url": "gdrive://drive.google.com/x", "service_account": "{}"}, "gdrive://ID/FOLDER"),
        ({"url": "s3://bucket", "service_account": "{}"}, "does not go with"),
    ],
)
def test_settings_are_checked(settings, message):
    with pytest.raises(ValidationError, match=message):
        CONNECTOR.settings(**settings)
