"""The real airbyte-source-faker, and scripts that misbehave as sources do."""

import json
import sys
from textwrap import dedent

import pytest
from ruamel.yaml import YAML

from syncline_common.security.policy.policy import Policy
from syncline_connectors.conformance import SourceConformance
from syncline_connectors.errors import ConnectionFailed, InvalidTask
from syncline_connectors.kit.programs.schemas import kind_of
from syncline_connectors.systems.airbyte import CONNECTOR
from syncline_connectors.systems.airbyte.catalog import Catalog, Stream
from tests.connectors.examples import SECRET
from tests.executor import bench as benches
from tests.manual.pages import ROOT, blocks
from tests.servers.packages import environment

EXAMPLES = [("airbyte", {"source": "source-shop", "config": {"credentials": {"phrase": SECRET}}})]
PRELUDE = """
import json, sys
given = lambda option: json.load(open(sys.argv[sys.argv.index(option) + 1])) if option in sys.argv else None
say = lambda type, **more: print(json.dumps({"type": type, **more}), flush=True)
record = lambda code, **more: say("RECORD", record={"stream": "things", "data": {"code": code}} | more)
ours = {"stream_descriptor": {"name": "things"}}
status = lambda status: say("TRACE", trace={"type": "STREAM_STATUS", "stream_status": ours | {"status": status}})
state = lambda at: say("STATE", state={"type": "STREAM", "stream": ours | {"stream_state": at}, "sourceStats": {}})
error = lambda kind, text: say("TRACE", trace={"type": "ERROR", "error": {"message": text, "failure_type": kind}})
if sys.argv[1] == "discover":
    schema = {"properties": {"code": {"type": "string"}, "a_text": {"type": "string"}}}
    stream = {"name": "things", "json_schema": schema, "supported_sync_modes": ["full_refresh", "incremental"]}
    stream |= {"source_defined_cursor": True, "source_defined_primary_key": [["code"]]}
    sys.exit(say("CATALOG", catalog={"streams": [stream]}))
"""


@pytest.fixture
def policy(tmp_path, monkeypatch):
    (tmp_path / "programs").mkdir()
    monkeypatch.setattr(benches, "OWN_MACHINE", Policy(own_machine=True, programs=tmp_path / "programs"))
    return benches.OWN_MACHINE


@pytest.fixture
def script(policy):
    def write(body):
        (policy.programs / "script").write_text(f"#!{sys.executable} -IS\n{PRELUDE}{dedent(body)}")
        (policy.programs / "script").chmod(0o755)

    return write


def opened(policy, source="script", **settings):
    return CONNECTOR.connect(CONNECTOR.settings(source=source, **settings).under(policy))


class TestConformance(SourceConformance):
    types = ["airbyte"]

    @pytest.fixture
    def connection(self, policy, script, tmp_path):
        script("""
            if sys.argv[1] == "check":
                sys.exit(say("CONNECTION_STATUS", connectionStatus={"status": "SUCCEEDED"}))
            for data in json.load(open("held")):
                record("", data=data)
            status("COMPLETE")
        """)
        with opened(policy, folder=str(tmp_path)) as source:
            yield source

    @pytest.fixture
    def fill(self, tmp_path):
        return lambda records: (tmp_path / "held").write_text(json.dumps(records))


def test_the_manuals_example_loads_a_real_source_and_gives_it_its_state_back(bench, policy):
    (policy.programs / "source-faker").symlink_to(environment("source-faker"))
    bench.products()
    channel, spec = (
        YAML(typ="safe", pure=True).load(b.text) for b in blocks(ROOT / "docs/connectors/airbyte.md") if b.file
    )
    bench.channel("faker", **channel)
    bench.task(task := "users-import", key=[], **spec)
    assert bench.did(task) == {"created": 20}
    assert bench.shop.rows("select min(id), max(id), count(address ->> 'city') from users") == [(1, 20, 20)]
    assert "updated_at" in json.loads(bench.head(task).cursor)[0]["stream"]["stream_state"]
    again = bench.run(task)
    assert (again.error, again.warnings, again.counts.read) == (None, [], 0)


def test_a_real_source_says_what_is_wrong_with_its_config(policy):
    (policy.programs / "source-faker").symlink_to(environment("source-faker"))
    refused = pytest.raises(ConnectionFailed, match=r"cannot connect.*'many' is not of type 'integer'")
    with opened(policy, "source-faker", config={"count": "many"}) as source, refused:
        source.test()


@pytest.fixture
def source(bench, script):
    """It has given A and B."""
    bench.products()
    bench.channel("feed", "airbyte", source="script", config={"api_token": SECRET})
    ends = {"channel": "feed", "object": "things"}
    bench.task(source=ends | {"bookmark": True}, key=[], mapping={"sku": "code"})
    bench.task("whole", source=ends, key=[], mapping={"sku": "code"}, on_missing="delete")
    script('print("a plain log"); record("A"); record("B"); state({"at": 1}); status("COMPLETE")')
    assert bench.did() == {"created": 2}
    return script


@pytest.mark.parametrize(
    ("body", "code", "said"),
    [
        ('error("config_error", "No " + given("--config")["api_token"]); sys.exit(1)', "connection_failed", "No ***"),
        ('error("system_error", "Broke")', "unreadable_source", "Broke"),
        ('status("INCOMPLETE")', "unreadable_source", "complete"),
        ('status("RUNNING")', "unreadable_source", "complete"),
        ('say("LOG", log={"level": "FATAL", "message": "Lost"}); sys.exit(3)', "unreadable_source", "3. It said: Lost"),
    ],
)
def test_a_read_that_does_not_end_well_sends_nothing_and_keeps_the_bookmark(bench, source, body, code, said):
    before = bench.head().cursor
    source(f'record("C"); state({{"at": 2}}); {body}')
    run = bench.run()
    assert (run.error.code, said in run.error.message, SECRET in run.error.message) == (code, True, False), run.error
    assert (run.counts.created, bench.head().cursor) == (0, before)


@pytest.mark.parametrize(
    "body",
    [
        'record("A"); print(\'{"type": "RECORD", "rec\'); status("COMPLETE")',
        'record("A"); record("B", meta={"changes": [{"field": "a_text", "change": "NULLED"}]}); status("COMPLETE")',
        'record("A"); error("system_error", "One page failed"); status("COMPLETE")',
    ],
    ids=["a broken line", "an emptied value", "an error"],
)
def test_a_read_with_a_gap_removes_nothing_and_keeps_the_bookmark(bench, source, body):
    before = bench.head().cursor
    bench.did("whole")
    source(f'{body}; state({{"at": 2}})')
    assert [bench.run(task, allow_removals=True).error for task in ("import", "whole")] == [None, None]
    assert (bench.shop.rows("select count(*) from products"), bench.head().cursor) == ([(2,)], before)


def test_a_source_that_says_nothing_of_the_stream_has_not_emptied_it(bench, source):
    bench.did("whole")
    source('record("A", stream="others")')
    assert "said nothing of things" in bench.run("whole", allow_removals=True).warnings[0]
    assert bench.shop.rows("select count(*) from products") == [(2,)]


def test_a_renewed_config_is_kept_even_if_the_source_then_fails(bench, source):
    renewed = 'say("CONTROL", control={"connectorConfig": {"config": {"api_token": "second-token"}}})'
    source(f'{renewed}; error("system_error", "second-token"); sys.exit(1)')
    assert "second-token" not in bench.run().error.message
    source('record(given("--config")["api_token"][:6] + str(given("--state")[0]["stream"]["stream_state"]["at"]))')
    bench.did()
    assert ("second1",) in bench.shop.rows("select sku from products")


def test_only_a_program_that_the_operator_offers_is_run(policy):
    with pytest.raises(ConnectionFailed, match="policy denies"), opened(policy, "sh"):
        pass


def test_a_stream_is_read_incrementally_only_by_a_cursor_that_it_takes():
    stream = Stream(name="t", json_schema={"properties": {"At": {}}}, supported_sync_modes=["incremental"])
    assert stream.configured("t", bookmarked=True, cursor_field="at")["cursor_field"] == ["At"]
    for changes, cursor, fault in (
        ({}, None, "cursor_fields"),
        ({"source_defined_cursor": True}, "at", "itself"),
        ({"supported_sync_modes": ["full_refresh"]}, None, "in full"),
    ):
        with pytest.raises(InvalidTask, match=fault):
            stream.model_copy(update=changes).configured("t", bookmarked=True, cursor_field=cursor)


def test_streams_of_one_name_are_told_apart_by_their_namespaces():
    streams = [Stream(name=name, namespace=space, json_schema={}) for space, name in ("at", "bt", "au")]
    assert list(Catalog(streams=streams).by_name()) == ["a.t", "b.t", "u"]


def test_airbytes_own_types_refine_those_of_json():
    local = {"type": ["null", "string"], "format": "date-time", "airbyte_type": "timestamp_without_timezone"}
    assert (kind_of(local), kind_of({"type": "number", "airbyte_type": "integer"})) == ("timestamp", "integer")
