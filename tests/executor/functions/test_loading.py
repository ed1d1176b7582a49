import pytest

from syncline_common.security.policy.code import Code
from syncline_common.security.policy.policy import Policy
from syncline_common.service.settings import Settings
from syncline_connectors.errors import InvalidTask
from syncline_connectors.systems.files.places.local import LocalFolder
from syncline_connectors.systems.files.settings import FilesSettings
from syncline_executor.functions.files import files_of
from syncline_executor.functions.process import offer_of

STORES = {"mongo_url": "mongodb://unused", "redis_url": "redis://unused", "secret_key": "sixteen characters"}


def defining(*signatures):
    return "".join(f"\n@syncline.function\n{signature}: ..." for signature in signatures)


def test_each_fault_is_told_and_keeps_no_other_function_from_use(write, tmp_path):
    write("\nimport email.utils, helper\nfrom .deep.down import low" + defining("def good(a: str) -> int"), "email.py")
    write(defining("def low() -> str", "def twice() -> str"), "deep/down.py")
    (tmp_path / "functions/helper.py").write_text("")
    (tmp_path / "functions/script.py").write_text("import os; os._exit(1)")
    write("\nimport os; os._exit(1)", "test_own.py")
    write("\ndef (", "broken.py")
    write("\nimport nothing_of_the_kind", "needy.py")
    unfit = {
        "def untyped(a) -> str": "a has no annotation",
        "def open_ended(a: str)": "its result has no annotation",
        "def sets(a: set[str]) -> str": "set[str] is not supported",
        "def starred(*a: str) -> str": "cannot have *",
        "async def later() -> str": "without async",
        "def TWICE() -> str": "functions/deep/down.py has a function of that name too",
        **dict.fromkeys((f"def {name}() -> str" for name in ("upper", "ref", "coalesce", "cast")), "Rename yours"),
    }
    write(defining(*unfit))
    offer = offer_of(Code((tmp_path / "functions",), ("not_installed",)))
    assert [(each.signature, each.file) for each in offer.items] == [
        ("good(a: str) -> int", "functions/email.py"),
        ("low() -> str", "functions/deep/down.py"),
    ]
    own = {fault.function: fault.message for fault in offer.faults if fault.file == "functions/own.py"}
    for signature, told in unfit.items():
        assert told in own[signature.partition("def ")[2].partition("(")[0].lower()]
    assert offer.refusal("good") is None and offer.refusal("lower") is None
    for told in ("not installed", "SyntaxError at functions/broken.py:2", "No module named 'nothing_of_the_kind'"):
        assert told in offer.refusal("other")


def test_file_that_ends_the_process_is_named(write, tmp_path):
    write(defining("def good() -> int"), "a.py")
    write("\nimport os; os._exit(4)", "b.py")
    assert "functions/b.py: importing it ended its process" in offer_of(Code((tmp_path / "functions",))).refusal("good")


def test_workspace_has_only_its_own_folder_and_packages(write, tmp_path, monkeypatch):
    write(defining("def of_sales() -> int"), "sales/own.py")
    write(defining("def of_package() -> int"), "site/acme/__init__.py")
    write(defining("def of_project() -> int"), "project/functions/own.py")
    root = tmp_path / "functions"
    monkeypatch.syspath_prepend(root / "site")
    monkeypatch.setenv("PYTHONPATH", str(root / "site"))
    given = {"functions_folder": root, "functions_packages": "sales:acme", "project_folder": root / "project"}

    def offered(workspace, **more):
        return [each.name for each in offer_of(Policy.of(Settings(**STORES, **given, **more), workspace).code).items]

    assert offered("sales", own_machine=True) == ["of_package", "of_sales"]
    assert offered("default", own_machine=True) == ["of_project"]
    assert offered("default") == []


def test_digest_follows_the_files_and_the_libraries_that_they_import(write, tmp_path, monkeypatch):
    def install(name, version):
        (info := tmp_path / version / f"{name}-{version}.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
        (info / "top_level.txt").write_text(name)
        monkeypatch.setattr("sys.path", [str(info.parent)])
        return files_of(Code((tmp_path / "functions",))).digest

    write("\ndef late():\n    from phones.numbers import parse")
    first = install("phones", "1")
    write("", ".own.py.swp")
    assert files_of(Code((tmp_path / "functions",))).digest == first
    assert install("phones", "2") != first
    assert install("unrelated", "3") == install("unrelated", "4")


def test_no_task_can_write_a_function(tmp_path):
    policy = Policy.of(Settings(**STORES, own_machine=True, project_folder=tmp_path), "default")
    folder = LocalFolder(FilesSettings(url=str(tmp_path)).under(policy))
    (content := tmp_path / "list.csv").write_text("import syncline")
    with pytest.raises(InvalidTask, match="would be run as a Python function"):
        folder.put(content, "functions/new.py")
    with pytest.raises(InvalidTask, match="would be run as a Python function"):
        folder.move("list.csv", "functions/deep/new.py")
    folder.put(content, "functions/words.csv")
    assert [path.name for path in (tmp_path / "functions").iterdir()] == ["words.csv"]
