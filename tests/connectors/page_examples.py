"""Runs the examples on a system's page of the manual, against its stand-in."""

from ruamel.yaml import YAML

from syncline_connectors.registry import connector_for
from tests.manual.pages import ROOT, blocks


def install(bench, page, system):
    """Saves the page's channel and tasks. Only the addresses and the `${VARIABLES}` are the stand-in's."""
    files = {
        b.file: YAML(typ="safe", pure=True).load(b.text) for b in blocks(ROOT / "docs/connectors" / page) if b.file
    }
    (name,) = (name for name in files if name.startswith("channels/"))
    given, own = files.pop(name), system.channel()
    settings = {key: own[key] if "${" in str(value) else value for key, value in given.items()}
    addresses = {key: value for key, value in own.items() if key.endswith("url")}
    assert "url" in addresses
    bench.channel(channel := _id_of(name), **settings | addresses)
    bench.channels["warehouse"] = bench.channels["shop"]
    bench.shop.run("create table if not exists others (id integer)")  # SQLite's file is made by its first table
    for name, task in files.items():
        if task["destination"]["channel"] == channel:
            task["destination"].setdefault("action", connector_for(system.type).default_action)
        task["source"].setdefault("object", None)
        bench.task(_id_of(name), **{"key": []} | task)


def _id_of(file):
    return file.partition("/")[2].removesuffix(".yaml")
