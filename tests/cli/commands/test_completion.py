import os
import subprocess
import sys
from pathlib import Path

from syncline.project.starter import write_starter

SCRIPT = """
syncline --install-completion >/dev/null && source ~/.bashrc
COMP_WORDS=(syncline run pro) COMP_CWORD=2; _syncline_completion syncline; echo "${COMPREPLY[@]}"
"""


def test_completion_installs_into_bash_and_offers_the_projects_tasks(tmp_path):
    write_starter(tmp_path)
    env = os.environ | {"HOME": str(tmp_path), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", SCRIPT], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("products-import\n", "")
