"""The tutorial is carried out as it is written, and each command must print what the page shows."""

import pytest
from ruamel.yaml import YAML

from tests.cli.running import up
from tests.manual.pages import ROOT, blocks
from tests.manual.terminal import Terminal, shows


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ("success in 1.9s  run 8xlzz8my\n5 created", True),
        ("success …\n5 created", True),
        ("success in 1.9s  run 8xlzz8my\n4 created", False),
        ("success in 1.9s  run 8xlzz8my", False),
    ],
)
def test_only_times_ids_and_what_is_left_out_may_differ(shown, expected):
    assert shows(shown, "success in 155ms  run eq2etskm\n  5 created\n") == expected


def test_tutorial_prints_what_it_shows(tmp_path):
    project, state = tmp_path / "shop", tmp_path / "state"
    terminal = Terminal(project, state)
    start, starter_task, *steps = blocks(ROOT / "docs/tutorial.md")
    assert start.text.endswith("\nsyncline up\n")
    Terminal(tmp_path, state).run(start.text.removesuffix("syncline up\n"))
    assert YAML().load(starter_task.text) == YAML().load(project / starter_task.file)

    with up(project, state):
        for step in steps:
            if step.language == "yaml":
                (project / step.file).write_text(step.text)
            elif step.language == "sh":
                assert terminal.run(step.text) == "", step
            else:
                terminal.play(step)
