"""The example that uses lookups, functions, nested records and write-back, as its README plays it."""

import shutil
import subprocess
import sys
from dataclasses import replace

from tests.aging import age
from tests.cli.running import up
from tests.manual.pages import ROOT, blocks
from tests.manual.terminal import Terminal
from tests.servers.ports import free_port, listens
from tests.waiting import eventually

EXAMPLE = ROOT / "examples/round-trip"


def test_round_trip_prints_what_it_shows(tmp_path):
    project = shutil.copytree(EXAMPLE, tmp_path / "project", ignore=shutil.ignore_patterns(".syncline"))
    terminal, port = Terminal(project, tmp_path / "state"), free_port()
    settings = project / ".env.example"
    settings.write_text(settings.read_text().replace(":8801", f":{port}"))
    age(project / "inbox")

    start, *steps = blocks(EXAMPLE / "README.md")
    *setting_up, shop_command, up_command = (line.partition("#")[0].strip() for line in start.text.splitlines())
    assert (shop_command, up_command) == ("python shop.py", "syncline up")
    assert terminal.run("\n".join(setting_up)) == ""
    with subprocess.Popen([sys.executable, project / "shop.py", str(port)]) as shop:
        try:
            with up(project, terminal.state):
                eventually(lambda: listens(port))
                for step in steps:
                    terminal.play(replace(step, text=step.text.replace(":8801", f":{port}")))
        finally:
            shop.terminate()
