"""functions."""

import typer

from syncline.commands.connecting import connect
from syncline.commands.options import AsJson, report
from syncline.errors import FAILED
from syncline.render.text import complain, line, plain


def functions(as_json: AsJson = False) -> None:
    """List the Python functions that tasks can call. Exit 1 if one cannot be loaded."""
    with connect() as api:
        offer = api.get("/v1/functions")
    view = []
    for each in offer["items"]:
        view.append(line((each["signature"], "bold"), (f"  {each['file']}", "dim")))
        view += [plain(f"  {each['summary']}")] if each["summary"] else []
    none = "There are no Python functions. Write one in the project's functions/, or in SYNCLINE_FUNCTIONS_FOLDER."
    report(offer, as_json, view or ([] if offer["faults"] else [plain(none)]))
    for fault in offer["faults"]:
        named = f"{fault['function']}(): " if fault["function"] else ""
        complain(f"{fault['file']}: {named}{fault['message']}.")
    if offer["faults"]:
        raise typer.Exit(FAILED)
