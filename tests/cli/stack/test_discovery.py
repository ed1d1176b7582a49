from pathlib import Path

import pytest

from syncline.commands.connecting import connect
from syncline.errors import CommandError
from syncline.stack import discovery
from syncline.stack.discovery import Local, announced, choose, running

OUTER, INNER = Local("http://127.0.0.1:1", "/a", "t1"), Local("http://127.0.0.1:2", "/a/b", "t2")


@pytest.mark.parametrize(
    ("candidates", "near", "expected"),
    [([INNER], "/elsewhere", INNER), ([OUTER, INNER], "/a/b/tasks", INNER), ([OUTER, INNER], "/a/c", OUTER)],
)
def test_the_only_up_is_chosen_or_else_the_closest(candidates, near, expected):
    assert choose(candidates, Path(near)) == expected


def test_among_several_none_is_guessed():
    with pytest.raises(CommandError, match=r"(?s)Several.*:1 .*:2 "):
        choose([OUTER, INNER], Path("/elsewhere"))


def test_a_note_is_private_and_counts_only_while_its_up_lives(tmp_path, monkeypatch):
    monkeypatch.setattr(discovery, "user_state_path", lambda name: tmp_path)
    with announced(OUTER):
        [note] = tmp_path.glob("up/*")
        assert note.stat().st_mode & 0o077 == 0
        assert running() == [OUTER]
        left_behind = note.read_text()
    note.write_text(left_behind)
    assert running() == []


@pytest.mark.parametrize(("near", "warns"), [("served", False), ("other", True), (".", False)])
def test_a_command_in_one_project_says_when_it_goes_to_that_of_another(tmp_path, monkeypatch, capsys, near, warns):
    for name in ("served", "other"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "syncline.yaml").touch()
    monkeypatch.delenv("SYNCLINE_URL", raising=False)
    monkeypatch.setattr(discovery, "running", lambda: [Local(OUTER.url, str(tmp_path / "served"), "token")])
    with connect(tmp_path / near):
        assert ("started for another project" in capsys.readouterr().err) == warns
