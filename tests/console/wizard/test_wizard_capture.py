"""The wizard's inputs for `capture: log`."""

import pytest
from starlette.datastructures import FormData

from syncline_connectors.registry import connector_for
from syncline_console.visit import Reader
from syncline_console.wizard.sections import sections
from syncline_console.wizard.state import State, Wizard


@pytest.mark.parametrize("kind", ["transfer", "tables"])
@pytest.mark.parametrize(
    ("type", "stored"),
    [("postgres", {"capture": "log", "max_log_size": "2GB"}), ("mongodb", {"capture": "log"}), ("sqlite", {})],
)
def test_the_source_step_offers_capture_where_the_channel_has_a_log(kind, type, stored):
    work = {"kind": kind, "spec": {"source": {"channel": "shop"}}}
    offered = {"source_options": sorted(connector_for(type).source_options), "default_action": "upsert"}
    me, step = Reader("default", "admin", "admin", []), "tables" if kind == "tables" else "source"
    wizard = Wizard(State(work=work, step=step), me, None, [], {"shop": {"id": "shop", "type": type}}, {type: offered})
    document, form = {}, FormData({"spec.source.capture": "log", "spec.source.max_log_size": "2GB"})
    for control in (each for part in sections(wizard).values() for each in part):
        if control.path[-1] in ("capture", "max_log_size"):
            control.store(document, form)
    assert document.get("spec", {}).get("source", {}) == stored
