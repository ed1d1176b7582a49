from syncline.render import schema_changes
from tests.cli.render.test_render import ODD, ODD_SHOWN, shown


def change(kind, state, statement):
    return {"table": "items", "kind": kind, "state": state, "message": f"It is {kind}.", "statements": [statement]}


def test_statements_are_shown_where_they_are_yet_to_run_or_on_request():
    changes = [change("created", "done", "CREATE"), change("added", "done", "ADD"), change("widened", "needed", ODD)]
    assert shown(schema_changes.listed(changes, whole=False)).split("\n")[2:] == [
        "  items  It is added.",
        "  items  needs you: It is widened.",
        f"    {ODD_SHOWN};",
        "",
    ]
    assert {"    CREATE;", "    ADD;"} < set(shown(schema_changes.listed(changes, whole=True)).split("\n"))
