"""The wizard's inputs for `children` and `write_back`."""

import pytest
from starlette.datastructures import FormData

from syncline_connectors.registry import connector_for
from syncline_console.forms import edit
from syncline_console.visit import Reader
from syncline_console.wizard import work as editing
from syncline_console.wizard.sections import sections
from syncline_console.wizard.state import State, Wizard

ENDS = {"id": "t", "source": {"channel": "a", "object": "x"}, "destination": {"channel": "b", "object": "y"}}


def controls(work, step, name, source="postgres", destination="rest"):
    types = {
        type: {"actions": it.actions, "destination_options": it.destination_options, "default_action": "upsert"}
        | {"source_options": it.source_options}
        for type, it in ((type, connector_for(type)) for type in (source, destination))
    }
    channels = {end: {"id": end, "name": end, "type": type} for end, type in (("a", source), ("b", destination))}
    wizard = Wizard(State(work=work, step=step), Reader("default", "admin", "admin", []), None, [], channels, types)
    return sections(wizard).get(name, [])


def posted(name, *rows):
    return [(f"{name}.{column}", value) for row in rows for column, value in row.items()]


def test_a_list_is_edited_and_keeps_what_has_no_input():
    lines = {"items": "lines", "parent": "order_id", "types": {"qty": "integer"}}
    saved = ENDS | {"children": {"lines": lines}}
    work = editing.unfold(saved)
    assert editing.fold(work, saved) == saved
    form = posted("children.lists", {"name": "lines", "items": "lines", "parent": "order_id", "key": "sku, size"})
    form += posted("children.fields", {"list": "lines", "name": "unit", "kind": "constant", "value": "kg"})
    edit(work, controls(work, "mapping", "children"), FormData(form))
    expected = lines | {"key": ["sku", "size"], "mapping": {"unit": {"value": "kg"}}}
    assert (editing.fold(work, saved)["children"], editing.faults_in(work)) == ({"lines": expected}, [])
    work["children"]["fields"][0]["list"] = "line"
    assert "not among the lists" in editing.faults_in(work)[0].message


@pytest.mark.parametrize(("source", "stored"), [("postgres", {"shop_id": "link"}), ("files", None)])
def test_a_write_back_is_offered_where_the_source_can_be_updated(source, stored):
    work = editing.unfold(ENDS)
    form = FormData(posted("write_back", {"name": "shop_id", "kind": "expression", "value": "link"}))
    edit(work, controls(work, "rules", "write_back", source), form)
    assert editing.fold(work, ENDS).get("write_back") == stored
