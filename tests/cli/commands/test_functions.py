"""A project's functions, under the commands that need no server."""

import pytest

from syncline_executor.functions.process import SPARE

FILES = {
    "functions/names.py": """import syncline
@syncline.function
def initials(name: str) -> str:
    print("thinking")
    first, last = name.split()
    return first[0] + last[0]
""",
    "channels/erp.yaml": "type: sqlite\nurl: ./erp.db",
    "tasks/people.yaml": "source: {channel: erp, object: a}\ndestination: {channel: erp, object: b}\nkey: id\n"
    "mapping: {id: id, short: initials(name)}",
    "tests/people.yaml": "task: people\ngiven: [{id: 1, name: Big Stool}, {id: 2, name: Lamp}]\n"
    "expect: [{id: 1, short: BS}, {failed: expression_failed}]",
    "list.csv": "id,name\n1,Big Stool\n",
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    yield
    SPARE.keep(None)


def test_validate_test_and_copy_use_the_projects_functions(syncline, tmp_path):
    syncline("validate")
    assert "1 passed" in syncline("test").out
    syncline("copy", "list.csv", "out.csv", "--map", "short=initials(name)")
    assert (tmp_path / "out.csv").read_text().split() == ["short", "BS"]
    (tmp_path / "tasks/people.yaml").write_text(FILES["tasks/people.yaml"].replace("initials", "initial"))
    told = syncline("validate", code=1)
    assert "mapping.short: there is no function initial(). Did you mean initials()?" in told.out + told.err
