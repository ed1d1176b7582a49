"""Every YAML example passes what `syncline validate` checks, and the schema that editors get."""

import json
import re
from base64 import b64encode

import jsonschema_rs
import pytest
from ruamel.yaml import YAML

from syncline.errors import ProjectFaults
from syncline.project.folder import check_offline, load_project
from syncline.project.schemas import schemas
from syncline.testing.cases import load_cases
from syncline.testing.running import run_case
from tests.manual.pages import PAGES, ROOT, blocks

EXAMPLES = [block for page in PAGES for block in blocks(page) if block.language == "yaml"]
TESTS = [block for block in EXAMPLES if (block.file or "").startswith("tests/")]
EXAMPLES = [block for block in EXAMPLES if block not in TESTS]
POSTGRES = {"type": "postgres", "url": "postgresql://db.example/shop"}
CHANNELS = {"supplier": {"type": "files", "url": "./inbox"}, "partner": {"type": "files", "url": "./outbox"}}
"""For an example whose page does not define its channels. Any other is PostgreSQL."""
REST_OF_TASK = {"destination": {"channel": "shop", "object": "things"}, "key": "id"}
"""For an example that shows only a source."""


def read(text):
    """As an editor does."""
    return json.loads(json.dumps(YAML(typ="safe", pure=True).load(text), default=str))


def value_of(variable):
    if variable.endswith("_URL"):
        return "https://receiver.example/hook"
    return b64encode(bytes(32)).decode() if variable.endswith("WEBHOOK_SECRET") else "1234567"


def files_around(name, text, neighbours):
    """The example, and what it leans on: channels, the tasks that it invokes, and those that make its references."""
    files = {file: code for file, code in neighbours.items() if file and file.startswith("functions/")}
    if name.startswith("tasks/"):
        for channel in re.findall(r"\bchannel\"?: \"?([\w-]+)", text):
            file = f"channels/{channel}.yaml"
            files[file] = neighbours.get(file) or json.dumps(CHANNELS.get(channel, POSTGRES))
        for task in re.findall(r"\b(?:invoke|depends_on): ([\w-]+)", text):
            files[f"tasks/{task}.yaml"] = "steps: [noop]"
        for record in re.findall(r"\b(?:ref|key_of)\('(\w+)'", text):
            ends = dict.fromkeys(("source", "destination"), REST_OF_TASK["destination"])
            files.setdefault("channels/shop.yaml", json.dumps(POSTGRES))
            files[f"tasks/makes-{record}.yaml"] = json.dumps(REST_OF_TASK | ends | {"record": record})
    return files | {name: text}


def validate(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    variables = {name for text in files.values() for name in re.findall(r"\$\{(\w+)\}", text)}
    (folder / ".env").write_text("".join(f"{name}={value_of(name)}\n" for name in variables))
    try:
        check_offline(load_project(folder))
    except ProjectFaults as faults:
        return faults.lines
    return []


def schema_faults(name, text):
    kind = name.partition("/")[0].removesuffix("s").removesuffix(".yaml")
    return [fault.message for fault in jsonschema_rs.iter_errors(schemas()[kind], read(text))]


@pytest.mark.parametrize("example", TESTS, ids=str)
def test_example_of_a_test_passes_with_its_pages_task_or_the_readmes(example, tmp_path):
    shown = [*blocks(example.page), *blocks(ROOT / "README.md")]
    task = next(block for block in shown if block.file == "tasks/prices.yaml")
    assert validate(tmp_path, files_around(task.file, task.text, {}) | {example.file: example.text}) == []
    assert [run_case(case).passed for case in load_cases(tmp_path, None)] == [True]


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_example_is_valid(example, tmp_path):
    name, text = example.file, example.text
    if name is None:
        assert "source" in read(text), "Begin it with its file's name, such as `# channels/shop.yaml`."
        rest = {key: value for key, value in REST_OF_TASK.items() if key not in read(text)}
        name, text = "tasks/part.yaml", text + "".join(f"{key}: {json.dumps(it)}\n" for key, it in rest.items())
    nearest_last = sorted(blocks(example.page), key=lambda block: -abs(block.line - example.line))
    neighbours = {block.file: block.text for block in nearest_last}
    assert validate(tmp_path, files_around(name, text, neighbours)) == []
    assert schema_faults(name, text) == []


def test_slip_in_an_example_is_found(tmp_path):
    name, text = "tasks/a.yaml", "source: {channel: shop, object: a}\ndestination: {channel: shop, object: b}\nkye: id"
    assert "kye" in validate(tmp_path, files_around(name, text, {}))[0]
    assert schema_faults(name, text)


@pytest.mark.parametrize("project", sorted(ROOT.glob("examples/*/")), ids=lambda folder: folder.name)
def test_example_project_is_valid(project, tmp_path):
    files = {path.relative_to(project).as_posix(): path.read_text() for path in project.rglob("*.yaml")}
    functions = {f"functions/{path.name}": path.read_text() for path in project.glob("functions/*.py")}
    assert validate(tmp_path, files | functions) == []
    assert [fault for name, text in files.items() for fault in schema_faults(name, text)] == []
