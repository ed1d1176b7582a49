"""Types a page's commands, and holds what they print against what it shows."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

_VARYING = r"(?<= in )[\d.]+m?s\b( \d+s)?|(?<=run )\w{8}\b|\d{4}-\d\d-\d\d [\d:]{8}( +\w{8}\b| .*)"


def steady(text):
    """Without times, ids of runs and the layout."""
    return " ".join(re.sub(_VARYING, "_", text).split())


def shows(shown, printed):
    """`…` stands for any text."""
    return re.fullmatch(".*".join(re.escape(steady(part)) for part in shown.split("…")), steady(printed)) is not None


@dataclass
class Terminal:
    folder: Path
    state: Path

    def run(self, script):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        variables = os.environ | {"PATH": path, "XDG_STATE_HOME": str(self.state), "COLUMNS": "200"}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
        return subprocess.run(script, shell=True, cwd=self.folder, env=variables, **options).stdout

    def play(self, block):
        for call in re.split(r"^\$ ", block.text, flags=re.MULTILINE)[1:]:
            command, _, shown = call.partition("\n")
            printed = self.run(command)
            assert shows(shown, printed), f"{block}: {command} printed:\n{printed}"
