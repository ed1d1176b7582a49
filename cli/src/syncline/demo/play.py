"""Plays the demo. It acts only on the supplier's file and the shops' databases, and reports only what it sees."""

import logging
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rich.text import Text

from syncline.api import Json
from syncline.client import Client
from syncline.demo import orders
from syncline.demo.shop import Shop
from syncline.errors import CommandError
from syncline.project.starter import PRICE_LIST, TASK
from syncline.render import runs, traces
from syncline.render.text import command, done, fault, heading, indented, line, show, suggestions, table
from syncline.stack.machine import Machine, running_machine
from syncline.waiting import follow_run
from syncline_common.service.telemetry import configure_logging

_REFUSALS_SHOWN = 3
_PATIENCE_SECONDS = 120


def play(port: int, *, stay_up: bool) -> None:
    # The demo's data is thrown away, so it must not go to the servers of a real installation.
    for name in [name for name in os.environ if name.startswith("SYNCLINE_") and name != "SYNCLINE_DEBUG"]:
        del os.environ[name]
    configure_logging("syncline", json=False)
    logging.getLogger().setLevel(logging.WARNING)
    show(line(("Starting Syncline with a MongoDB and a Redis of its own…", "dim")))
    with (
        tempfile.TemporaryDirectory(prefix="syncline-demo-") as scratch,
        orders.web_shop(Path(scratch, "webshop")) as webshop,
        running_machine(Path(scratch, "data"), port, Path(scratch, "shop")) as machine,
        Client(machine.url, machine.token) as api,
    ):
        shop = Shop(Path(scratch, "shop"))
        shop.open()
        webshop.add_to(shop.folder)
        api.apply(shop.folder)
        key = _two_nights(api, shop)
        _show_trace(api, key)
        _live(api, shop, webshop)
        if stay_up:
            with suppress(KeyboardInterrupt), machine.opened(shop.folder):
                _invite(machine, shop, key)
                machine.stay_up()


def _two_nights(api: Client, shop: Shop) -> str:
    """Gives the key of a product that the shop refused at first."""
    _scene("Night 1", "The supplier's price list goes into the empty shop.")
    _run(api, "success")

    _scene("Night 2", "Some prices have changed, but part of the shop is locked.")
    shop.change_prices()
    shop.begin_stocktaking()
    second = _run(api, "partial_success")
    refused = api.failed_records(second["id"], limit=_REFUSALS_SHOWN)["items"]
    show(indented(table(["", ""], ([record["key"], fault(record)] for record in refused))))
    show(line((f"  and {second['counts']['failed'] - len(refused):,} more", "dim")))

    _scene("Next run", "The locks are gone. Only what the shop refused is sent.")
    shop.end_stocktaking()
    _run(api, "success")
    return str(refused[0]["key"])


def _live(api: Client, shop: Shop, webshop: orders.Orders) -> None:
    def is_following() -> bool:
        task = api.task(orders.TASK)
        return task["status"] == "success" and task["running_run"] is not None and task["lag_seconds"] == 0

    _scene("Live", f"{orders.TASK} follows the web shop's log. An order is shipped there, and nobody starts a run.")
    _until(is_following)
    before, began = shop.status_of(orders.ORDER), time.monotonic()
    webshop.ship()
    _until(lambda: shop.status_of(orders.ORDER) != before)
    change = f"{orders.ORDER}: {before} → {shop.status_of(orders.ORDER)}"
    show(done((change, "bold"), f" in the shop's database, {time.monotonic() - began:.1f} s after the edit"))


def _until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise CommandError(f"The demo cannot go on: {orders.TASK} does not follow its source.")
        time.sleep(0.05)


def _scene(title: str, story: str) -> None:
    show(heading(title) + Text(f"  {story}", "not bold"))


def _run(api: Client, expected: str) -> Json:
    run = follow_run(api, api.start(TASK))
    show(*runs.summary(run))
    if run["status"] != expected:
        raise CommandError(f"The demo cannot go on: this run should have ended as {expected}.")
    return run


def _show_trace(api: Client, key: str) -> None:
    trace = api.trace(TASK, key)
    show(Text(), line(("$ ", "dim"), command("trace", TASK, key)))
    show(*traces.one_trace(trace, api.diff(trace["id"])))


def _invite(machine: Machine, shop: Shop, key: str) -> None:
    ideas = [
        (line((f"cd {shop.folder}", "cyan")), "the project"),
        (command("runs"), "the runs above"),
        (command("failures", "--status", "resolved"), "what the shop refused"),
        (command("record", "product", key), "where its price came from"),
        (command("run", TASK, "--dry-run"), f"after you edit {PRICE_LIST}"),
    ]
    show(Text(), done(("Syncline stays up", "bold"), " at ", (machine.url, "cyan")))
    show(line("Open the console: ", (machine.sign_in_link, "bold cyan")), line("Or try, in another terminal:"))
    show(suggestions(ideas), line(("Ctrl-C stops it and deletes the demo's data.", "dim")))
