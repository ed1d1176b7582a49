"""JSON Schemas of a project's files, for editors. They are made from the models that saving checks against.

An editor sees a file before `${NAME}` is filled in, and reads `007` as a number, so the models' schemas are widened.
A schema thus accepts every valid file, and `validate` remains the judge of the rest.
"""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from syncline.testing.spec import CaseSpec
from syncline_common.specs.channel import ChannelSpec
from syncline_common.specs.job import Job
from syncline_common.specs.tables import Tables
from syncline_common.specs.transfer import Transfer
from syncline_common.specs.workspace import WorkspaceSpec
from syncline_connectors import registry, secret_files
from syncline_connectors.reference import AsInYaml

Schema = dict[str, Any]
FOLDER = ".schemas"
_DRAFT = "http://json-schema.org/draft-07/schema#"
"""The newest that most editors read."""
_DEFINITIONS = "#/definitions/"
_VARIABLE = {"type": "string", "pattern": r"\$\{\w+(:-[^{}]*)?\}"}
_SECRET_FILE = {
    "type": "object",
    "description": "The executor reads the text from this file among the workspace's mounted secrets.",
    "properties": {secret_files.KEY: {"type": "string"}},
    "required": [secret_files.KEY],
    "additionalProperties": False,
}


@cache
def schemas() -> dict[str, Schema]:
    """By the kind of file: `task`, `channel`, `syncline` or `test`."""
    made = {"task": _task(), "channel": _channel(), "syncline": _workspace(), "test": _test()}
    return {kind: {"$schema": _DRAFT, **schema} for kind, schema in made.items()}


def write_schemas(project: Path) -> list[str]:
    """Gives the names of the files."""
    (project / FOLDER).mkdir(exist_ok=True)
    texts = {f"{FOLDER}/{kind}.json": json.dumps(schema, indent=1) + "\n" for kind, schema in schemas().items()}
    for name, text in texts.items():
        (project / name).write_text(text, encoding="utf-8")
    return list(texts)


def modeline(name: str) -> str:
    """The first line that leads an editor from this file of a project to its schema."""
    path = Path(name)
    kind = path.parts[0].removesuffix("s") if path.parent.parts else path.stem
    return f"# yaml-language-server: $schema={'../' * len(path.parent.parts) or './'}{FOLDER}/{kind}.json"


def _task() -> Schema:
    (job, tables, transfer), definitions = _generated([Job, Tables, Transfer], _as_typed)
    for model in (job, tables, transfer):
        model["required"].remove("id")
    step = definitions["Step"]
    step["properties"]["noop"]["anyOf"].append({"type": "object", "maxProperties": 0})
    definitions["Step"] = {"anyOf": [step, {"const": "noop"}]}
    has_tables = {"required": ["source"], "properties": {"source": {"type": "object", "required": ["objects"]}}}
    moving = {"if": has_tables, "then": tables, "else": transfer}
    return {"if": {"required": ["steps"]}, "then": job, "else": moving, "definitions": definitions}


def _test() -> Schema:
    (test,), definitions = _generated([CaseSpec], _as_typed)
    return test | {"definitions": definitions}


def _channel() -> Schema:
    types = registry.channel_types()
    models, definitions = _generated([registry.connector_for(name).settings for name in types], _as_typed_or_mounted)
    (envelope,), _ = _generated([ChannelSpec], _as_typed)
    common = envelope["properties"] | {"type": {"anyOf": [{"enum": types}, _VARIABLE]}}
    cases = []
    for name, settings in zip(types, models, strict=True):
        development = {"anyOf": [settings | {"required": []}, {"type": "null"}]}
        properties = dict.fromkeys(common, True) | {"development": development} | settings.get("properties", {})
        is_of_type = {"properties": {"type": {"const": name}}, "required": ["type"]}
        cases.append({"if": is_of_type, "then": settings | {"properties": properties}})
    return {"type": "object", "properties": common, "required": ["type"], "allOf": cases, "definitions": definitions}


def _workspace() -> Schema:
    (workspace,), definitions = _generated([WorkspaceSpec], _as_typed)
    return workspace | {"type": ["object", "null"], "definitions": definitions}


def _generated(models: list[type[BaseModel]], widen: Callable[[Schema], Schema]) -> tuple[list[Schema], Schema]:
    """Each model's schema, and the definitions that they refer to."""
    references, document = models_json_schema(
        [(model, "validation") for model in models], ref_template=_DEFINITIONS + "{model}", schema_generator=AsInYaml
    )
    definitions = {name: _walked(schema, widen) for name, schema in document["$defs"].items()}
    names = [references[model, "validation"]["$ref"].removeprefix(_DEFINITIONS) for model in models]
    return [definitions[name] for name in names], {name: it for name, it in definitions.items() if name not in names}


def _walked(schema: Any, widen: Callable[[Schema], Schema]) -> Any:
    """With each scalar's schema widened."""
    if not isinstance(schema, dict):
        return schema
    walked = {key: value for key, value in schema.items() if key not in ("title", "discriminator")}
    if "oneOf" in walked:  # once widened, a value may fit several
        walked["anyOf"] = walked.pop("oneOf")
    for key, value in walked.items():
        if key in ("properties", "patternProperties"):
            walked[key] = {name: _walked(part, widen) for name, part in value.items()}
        elif key in ("anyOf", "allOf"):
            walked[key] = [_walked(part, widen) for part in value]
        elif key in ("items", "additionalProperties"):
            walked[key] = _walked(value, widen)
    if walked.get("type") not in ("string", "integer", "number", "boolean"):
        return walked
    notes = {key: walked.pop(key) for key in ("description", "default") if key in walked}
    walked.pop("format", None)
    return notes | widen(walked)


def _as_typed(scalar: Schema) -> Schema:
    """`price: 1.10` and `active: true` are expressions, and `007` is text."""
    if scalar["type"] == "string" and not scalar.keys() & {"enum", "const", "examples"}:
        scalar = scalar | {"type": ["string", "number", "boolean"]}
        if "pattern" not in scalar:
            return scalar
    return {"anyOf": [scalar, _VARIABLE]}


def _as_typed_or_mounted(scalar: Schema) -> Schema:
    typed = _as_typed(scalar)
    return {"anyOf": [*typed.get("anyOf", [typed]), _SECRET_FILE]} if scalar["type"] == "string" else typed
