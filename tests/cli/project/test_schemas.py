"""The schemas refuse what saving refuses for its shape. tests/manual checks that they accept every example."""

import json

import jsonschema_rs
import pytest
from ruamel.yaml import YAML

from syncline.project.schemas import schemas

TRANSFER = "source: {channel: a, object: b}\ndestination: {channel: c, object: d}\n"
REST = "type: rest\nurl: https://shop.example\nobjects: {items: {list: {get: /items}}}\n"


def as_an_editor_reads(text):
    return json.loads(json.dumps(YAML(typ="safe", pure=True).load(text), default=str))


@pytest.mark.parametrize(
    ("kind", "text", "valid"),
    [
        ("task", TRANSFER + "key: sku", True),
        ("task", TRANSFER + "maping: {}", False),
        ("task", "source: {channel: a, object: b}", False),
        ("task", TRANSFER + "mapping: {price: 1.10, active: true, code: {value: '007'}}", True),
        ("task", TRANSFER + "chunk_size: ${CHUNK}\nrenew: ${RENEW}\nduplicates: ${WHICH}", True),
        ("task", TRANSFER + "chunk_size: many", False),
        ("task", TRANSFER + "renew: 7", False),
        ("task", TRANSFER + "on_missing: remove", False),
        ("task", TRANSFER + "schedule: {daily: '08:00', timezone: Asia/Tokyo}\nnot_before: 2027-01-01", True),
        ("task", TRANSFER + "schedule: {evry: 10m}", False),
        ("task", "steps: [noop, noop: , continue_if: true, parallel: [noop, [invoke: a]]]", True),
        ("task", "steps: [invoce: a]", False),
        ("task", "steps: [noop]\nkey: sku", False),
        ("channel", "type: sqlite\nurl: a.db\nname: Shop\ndevelopment: {url: b.db}", True),
        ("channel", "type: sqlite", False),
        ("channel", "type: sqlit\nurl: a.db", False),
        ("channel", "type: sqlite\nurl: a.db\nrate_limit: 5/s", False),
        ("channel", "type: sqlite\nurl: a.db\ndevelopment: {uri: b.db}", False),
        ("channel", "type: postgres\nurl: {secret_file: shop-url}", True),
        ("channel", REST + "auth: {bearer: {secret_file: token}}\ndevelopment: {concurrency: 1}", True),
        ("channel", REST + "auth: {baerer: token}", False),
        ("syncline", "", True),
        ("syncline", "notifications: {ops: {email: ops@example.com, events: failure}}", True),
        ("syncline", "notifications: {ops: {email: ops@example.com, events: [fail]}}", False),
        ("syncline", "notifications: {ops: {webhook: {url: {secret_file: chat-url}}}}", True),
        ("syncline", "time_zone: UTC", False),
    ],
)
def test_a_schema_takes_what_can_be_written_and_refuses_a_slip(kind, text, valid):
    assert jsonschema_rs.is_valid(schemas()[kind], as_an_editor_reads(text)) == valid


def test_each_file_of_init_leads_to_a_schema_that_accepts_it(syncline, tmp_path):
    syncline("init", tmp_path)
    files = list(tmp_path.rglob("*.yaml"))
    assert len(files) == 5
    for file in files:
        text = file.read_text()
        schema = file.parent / text.splitlines()[0].removeprefix("# yaml-language-server: $schema=")
        jsonschema_rs.validate(json.loads(schema.read_text()), as_an_editor_reads(text))


def test_the_command_replaces_the_schemas_of_an_older_release(syncline, tmp_path):
    (tmp_path / ".schemas").mkdir()
    (tmp_path / ".schemas/task.json").write_text("{}")
    names = syncline("schemas", tmp_path, "--json").json["files"]
    assert [json.loads((tmp_path / name).read_text()) for name in names] == list(schemas().values())
    assert "is not a folder" in syncline("schemas", tmp_path / "missing", code=2).err
