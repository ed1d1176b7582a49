"""A real tap and a real target from PyPI, and scripts that misbehave as such programs do."""

import csv
import json
import os
import sys
from textwrap import dedent

import psutil
import pytest

from syncline_common.security.policy.policy import Policy
from syncline_connectors.errors import ConnectionFailed
from syncline_connectors.kit.programs.schemas import kind_of
from syncline_connectors.systems.singer import CONNECTOR
from syncline_connectors.systems.singer.catalog import Entry
from syncline_connectors.systems.singer.settings import SingerSettings, Stream
from tests.executor import bench as benches
from tests.servers.packages import environment

PRELUDE = """
import json, os, sys, time
given = lambda option: json.load(open(sys.argv[sys.argv.index(option) + 1])) if option in sys.argv else None
say = lambda type, **more: print(json.dumps({"type": type, **more}), flush=True)
record = lambda sku, price=1: say("RECORD", stream="items", record={"sku": sku, "price": price})
schema = {"properties": {"sku": {"type": "string"}, "price": {"type": ["null", "number"]}}}
if "--discover" in sys.argv:
    sys.exit(print(json.dumps({"streams": [{"tap_stream_id": "items", "schema": schema}]})))
"""
SECRET = "canary/p@ss"


@pytest.fixture
def programs(tmp_path, monkeypatch):
    folder = tmp_path / "programs"
    folder.mkdir()
    monkeypatch.setattr(benches, "OWN_MACHINE", Policy(own_machine=True, programs=folder))
    return folder


@pytest.fixture
def script(programs):
    def write(body):
        (programs / "script").write_text(f"#!{sys.executable} -IS\n{PRELUDE}{dedent(body)}")
        (programs / "script").chmod(0o755)

    return write


@pytest.fixture
def tap(bench, script):
    """The task reads the script's stream `items`."""
    bench.products()
    bench.channel("feed", "singer", tap="script", config={"api_token": SECRET})
    bench.source = {"channel": "feed", "object": "items"}
    bench.task(source=bench.source | {"bookmark": True})
    return script


@pytest.fixture
def target(bench, script):
    bench.channel("sink", "singer", target="script", folder=str(bench.folder))
    bench.task(destination={"channel": "sink", "action": "append"}, retries=0)
    bench.prices(A=1, B=2, C=3)
    return script


def test_real_tap_feeds_a_real_target_and_gets_its_state_back(bench, programs):
    for name in ("tap-jsonl", "target-csv"):
        (programs / name).symlink_to(environment(name))
    folder = str(bench.folder)
    bench.channel("feed", "singer", tap="tap-jsonl", folder=folder, config={"path": "*.jsonl", "stream_name": "items"})
    files = {"file_naming_scheme": "{stream_name}-{timestamp}.csv", "timestamp_format": "%Y%m%d-%H%M%S-%f"}
    bench.channel("sink", "singer", target="target-csv", folder=folder, config=files)
    mapping = {"sku": "sku", "double": "price * 2", "day": "day + 1"}
    bench.task(
        source={"channel": "feed", "object": "items", "bookmark": True},
        destination={"channel": "sink", "action": "append"},
        mapping=mapping,
    )
    (bench.folder / "a.jsonl").write_text('{"sku": "007", "price": 1.25, "day": "2026-02-28"}\n')
    assert bench.did() == {"created": 1}
    assert "a.jsonl" in bench.head().cursor
    (bench.folder / "b.jsonl").write_text('{"sku": "Größe", "price": 2, "day": null}\n')
    (bench.folder / "a.jsonl").unlink()
    assert bench.did() == {"created": 1}
    assert all(name in bench.head().cursor for name in ("a.jsonl", "b.jsonl"))
    written = [path.read_text().splitlines() for path in sorted(bench.folder.glob("products-*.csv"))]
    rows = [(row["sku"], float(row["double"]), row["day"]) for lines in written for row in csv.DictReader(lines)]
    assert rows == [("007", 2.5, "2026-03-01"), ("Größe", 4, "")]


@pytest.mark.parametrize("death", ["sys.exit(f'refused {given(\"--config\")}')", "os.kill(os.getpid(), 9)"])
def test_tap_that_dies_halfway_loses_nothing_and_removes_nothing(bench, tap, death):
    whole = """
        for number in range((given("--state") or 0), COUNT):
            record(f"P{number}"), say("STATE", value=number + 1)
            if number == DEATH_AT: DEATH
    """
    bench.task("mirror", source=bench.source, on_missing="delete")

    def becomes(count, death_at=None):
        tap(whole.replace("COUNT", str(count)).replace("DEATH_AT", str(death_at)).replace("DEATH", death))

    becomes(8)
    assert (bench.did(), bench.did("mirror")) == ({"created": 8}, {"neutral": 8})
    becomes(8, death_at=6)
    assert bench.run("mirror").status == "failed"
    becomes(12, death_at=9)
    error = bench.run().error
    assert ("not read to its end" in error.message, "canary" in error.message) == (True, False)
    assert (len(bench.shop_prices()), bench.head().cursor) == (8, "8")
    becomes(12)
    run = bench.run()
    assert (run.counts.read, run.counts.created, bench.head().cursor) == (4, 4, "12")


def test_program_sees_nothing_of_synclines_environment(bench, tap, monkeypatch):
    monkeypatch.setenv("SYNCLINE_SECRET_KEY", "private")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "private")
    tap('record("A"), say("STATE", value=dict(os.environ))')
    bench.did()
    seen = json.loads(bench.head().cursor)
    assert set(seen) <= {"PATH", "HOME", "TMPDIR", "LANG", "TZ", "__CF_USER_TEXT_ENCODING"}
    assert not os.access(seen["HOME"], os.F_OK)


def test_garbled_line_fails_alone_and_holds_the_bookmark_back(bench, tap):
    tap('record("A"), print(\'{"type": "RECO\'), record("B", "much"), say("RECORD", stream="x"), say("STATE", value=3)')
    assert (bench.did(), bench.head().cursor) == ({"created": 1, "failed": 2}, None)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("", "catalog: properties"),
        ('say("BATCH", stream="items")', "batch_config"),
        ('record("A"), say("STATE", value=given("--config"))', "credential in its state"),
    ],
)
def test_read_that_cannot_be_trusted_fails(bench, tap, body, said):
    tap(body)
    assert said in bench.run().error.message
    assert bench.shop_prices() == []


def test_silent_tap_is_stopped(bench, tap):
    bench.channel("feed", "singer", tap="script", catalog="none", timeout="1s")
    tap("time.sleep(100)")
    assert "silent" in bench.run().error.message
    assert not [child for child in psutil.Process().children() if "--config" in child.cmdline()]


def test_config_that_the_tap_rewrites_is_kept_until_another_is_applied(bench, tap):
    tap("""
        config = given("--config")
        record(str(len(config["api_token"]))), say("STATE", value=1)
        json.dump({"api_token": config["api_token"] + "+"}, open(sys.argv[2], "w"))
    """)
    bench.did(), bench.did()
    bench.channel("feed", "singer", tap="script", config={"api_token": "short"})
    bench.did()
    assert [sku for sku, _ in bench.shop_prices()] == ["11", "12", "5"]


def test_record_that_a_target_refuses_fails_alone(bench, target):
    target("""
        schema, *records, state = map(json.loads, sys.stdin)
        if any(each["record"]["sku"] == "B" for each in records): sys.exit("B is sold out")
        open("stored", "a").writelines(each["record"]["sku"] for each in records)
        print(json.dumps(state["value"]))
    """)
    assert bench.did() == {"created": 2, "failed": 1}
    assert "sold out" in bench.failures()["B"].message
    assert (bench.folder / "stored").read_text() == "AC"


def test_record_counts_only_once_the_target_has_confirmed_it(bench, target):
    target("sys.stdin.read()")
    assert "confirmed no record" in bench.run().error.message
    target('print(sys.stdin.readlines()[-1]), open("out.csv", "w")')
    bench.channel("sink", "singer", target="script")
    assert 'a "folder"' in bench.run().error.message
    target("print(sys.stdin.readlines()[-1])")
    assert bench.did() == {"created": 3}


def test_target_that_is_down_is_not_started_for_every_record(bench, target):
    target('open("starts", "a").write("x"), sys.exit("no connection")')
    bench.prices(**{f"P{number}": 1 for number in range(500)})
    assert bench.run().counts.failed == 500
    assert len((bench.folder / "starts").read_text()) == 8


def test_only_a_program_in_the_operators_folder_runs(programs):
    (programs / "plain").touch()
    for name, policy in [("sh", Policy(own_machine=True)), *((n, Policy(programs=programs)) for n in ("sh", "plain"))]:
        with (
            pytest.raises(ConnectionFailed, match="policy denies"),
            CONNECTOR.connect(SingerSettings(tap=name).under(policy)),
        ):
            pass
    for name in ("../sh", "/bin/sh", "a b", ".", "sh\n"):
        with pytest.raises(ValueError, match="tap"):
            SingerSettings(tap=name)


@pytest.mark.parametrize(
    ("schema", "kind"),
    [
        ({"type": ["null", "string"], "format": "date-time"}, "timestamptz"),
        ({"type": "string", "format": "singer.decimal"}, "decimal"),
        ({"anyOf": [{"type": "string", "format": "date-time"}, {"type": ["string", "null"]}]}, "text"),
        ({"type": ["integer", "number"]}, "decimal"),
        ({"type": ["array", "string"]}, "json"),
        ({"$ref": "other.json"}, "any"),
        (True, "any"),
    ],
)
def test_schema_tells_the_kind(schema, kind):
    assert kind_of(schema) == kind


@pytest.mark.parametrize(
    ("default", "options", "wanted", "selected"),
    [
        ({}, {}, [], "id a b"),
        ({"selected-by-default": True}, {}, [], "id a"),
        ({"selected-by-default": True}, {}, ["B"], "id a b"),
        ({"selected-by-default": True}, {"fields": ["b"]}, ["a"], "id b"),
    ],
)
def test_selected_fields_are_the_taps_defaults_and_those_asked_for(default, options, wanted, selected):
    notes = {"id": {"inclusion": "automatic"}, "a": default, "b": {}, "c": {"inclusion": "unsupported"}}
    entry = Entry(
        tap_stream_id="s",
        schema={"properties": {name: {"description": f"Its {name}"} for name in notes}},
        metadata=[{"breadcrumb": ["properties", name], "metadata": note} for name, note in notes.items()],
    )
    fields = entry.chosen(Stream(**options), wanted)
    given = entry.selecting(fields, Stream())["metadata"]
    assert [note["breadcrumb"][1:] for note in given if note["metadata"]["selected"]] == [
        *((n,) for n in selected.split()),
        (),
    ]
    assert fields[0].description == "Its id"


@pytest.mark.parametrize("told", [True, False])
def test_child_stream_is_read_with_its_ancestors_selected(bench, programs, told):
    parents = {"items": "orders", "orders": "shops", "shops": None, "other": None}
    notes = {name: {"parent-tap-stream-id": parent} if told and parent else {} for name, parent in parents.items()}
    streams = [
        {"tap_stream_id": name, "schema": {}, "metadata": [{"breadcrumb": [], "metadata": note}]}
        for name, note in notes.items()
    ]
    body = """
        chosen = {each["tap_stream_id"] for each in given("--catalog")["streams"] if each["metadata"][0]["metadata"]["selected"]}
        say("SCHEMA", stream="items"), say("RECORD", stream="orders", record={"sku": "order"})
        if chosen == {"items", "orders", "shops"}: record("A")
    """  # noqa: E501
    prelude = PRELUDE.replace('[{"tap_stream_id": "items", "schema": schema}]', repr(streams))
    (programs / "script").write_text(f"#!{sys.executable} -IS\n{prelude}{dedent(body)}")
    (programs / "script").chmod(0o755)
    options = {} if told else {name: {"parent": parent} for name, parent in parents.items() if parent}
    bench.products()
    bench.channel("feed", "singer", tap="script", streams=options)
    bench.task(source={"channel": "feed", "object": "items"})
    assert (bench.did(), bench.shop_prices()) == ({"created": 1}, [("A", 1)])


@pytest.mark.parametrize(("mode", "status"), [("a", "success"), ("w", "failed")])
def test_target_that_overwrites_its_earlier_output_fails_the_run(bench, target, mode, status):
    target(f"""
        schema, *records, state = sys.stdin
        open("products.jsonl", "{mode}").writelines(records), print(state)
    """)
    bench.task(destination={"channel": "sink", "action": "append"}, chunk_size=1)
    run = bench.run()
    assert run.status == status
    assert status == "success" or "has overwritten products.jsonl" in run.error.message
