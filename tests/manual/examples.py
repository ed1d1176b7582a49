"""Sets a page's example up on a bench, as it is written."""

import re

from ruamel.yaml import YAML

from tests.manual.pages import ROOT, blocks


def set_up(bench, page, **settings):
    """Every channel and task of the page. Gives the first task's id. `settings` point the channels at a stand-in."""
    tasks = []
    for block in blocks(ROOT / "docs" / page):
        if named := re.fullmatch(r"(channels|tasks)/(.*)\.yaml", block.file or ""):
            written = YAML(typ="safe", pure=True).load(re.sub(r"\$\{(\w+)\}", r"\1", block.text))
            if named[1] == "channels":
                bench.channel(named[2], **written | settings)
            else:
                source = {"object": None} | written.pop("source")
                bench.task(named[2], source, **{"key": []} | written)
                tasks.append(named[2])
    return tasks[0]
