"""Prints OpenAPI documents that are made from the models and methods of Bluesky's, Looker's and X's Python clients.

It runs in the environment `vendor-clients`, because those clients' requirements clash with this project's.
"""

import collections.abc
import enum
import inspect
import json
import re
import sys
import typing
from importlib import import_module

from pydantic import TypeAdapter

_PLAIN = {str: "string", int: "integer", float: "number", bool: "boolean"}


class Document:
    def __init__(self):
        self.paths, self.schemas = {}, {}

    def add(self, method, path, parameters, reply, body=None, media="application/json", error=None):
        """No client but Looker's has a model of its errors."""
        answers = {"200": reply, "4XX": error or {}}
        operation = {
            "parameters": [
                {"name": name, "in": "query", "required": required, "explode": False, "schema": _not_null(schema)}
                for name, schema, required in parameters
            ],
            "responses": {status: {"content": {"application/json": {"schema": s}}} for status, s in answers.items()},
        }
        operation |= {"requestBody": {"required": True, "content": {media: {"schema": body}}}} if body else {}
        self.paths.setdefault(path, {})[method.lower()] = operation

    def of_pydantic(self, model):
        """The models take members that they do not know, and the check is to refuse those."""

        def closed(part):
            if part.get("properties"):
                part.pop("additionalProperties", None)
            return part

        made = TypeAdapter(model).json_schema(ref_template=f"#/schemas/{len(self.schemas)}/{{model}}")
        made = json.loads(json.dumps(made), object_hook=closed)
        self.schemas[str(len(self.schemas))] = made.pop("$defs", {})
        return made

    def of_attrs(self, hint, module):
        if isinstance(hint, typing.ForwardRef | str):
            hint = getattr(module, getattr(hint, "__forward_arg__", hint))
        origin, parts = typing.get_origin(hint), typing.get_args(hint)
        if origin is typing.Union:
            return {"anyOf": [{"type": "null"} if p is type(None) else self.of_attrs(p, module) for p in parts]}
        if origin is collections.abc.Sequence:
            return {"type": "array", "items": self.of_attrs(parts[0], module)}
        if inspect.isclass(hint) and issubclass(hint, enum.Enum):
            return {"enum": [member.value for member in hint]}
        if not hasattr(hint, "__attrs_attrs__"):
            return {"type": _PLAIN[hint]} if hint in _PLAIN else {"type": "object"} if origin else {}
        if (name := hint.__name__) not in self.schemas:
            self.schemas[name] = {}
            members = {each.name: self.of_attrs(each.type, module) for each in hint.__attrs_attrs__}
            given = inspect.signature(hint).parameters.values()
            required = [each.name for each in given if each.default is each.empty]
            self.schemas[name] = {"type": "object", "properties": members, "required": required}
        return {"$ref": f"#/schemas/{name}"}


def _not_null(schema):
    return next(each for each in schema.get("anyOf", [schema]) if each != {"type": "null"})


def bluesky(document):
    from atproto_client import models

    for name in ("app.bsky.actor.getProfile", "app.bsky.feed.getAuthorFeed", "app.bsky.feed.searchPosts",
                 "app.bsky.graph.getFollowers", "com.atproto.server.createSession"):  # fmt: skip
        module = getattr(models, "".join(part[0].upper() + part[1:] for part in name.split(".")))
        reply = document.of_pydantic(getattr(module, "Response", models.AppBskyActorDefs.ProfileViewDetailed))
        if hasattr(module, "Data"):
            document.add("POST", f"/xrpc/{name}", [], reply, document.of_pydantic(module.Data))
        else:
            given = document.of_pydantic(module.Params)
            parameters = [(each, schema, each in given["required"]) for each, schema in given["properties"].items()]
            document.add("GET", f"/xrpc/{name}", parameters, reply)
    document.schemas["post"] = document.of_pydantic(models.AppBskyFeedPost.Record)


def x(document):
    for group, names in {"users": ["get_by_username", "get_posts"], "posts": ["search_recent", "search_all"]}.items():
        client = getattr(import_module(f"xdk.{group}.client"), f"{group.title()}Client")
        # The client imports some of its hints' names only for type checkers.
        known = vars(typing) | vars(import_module(f"xdk.{group}.models")) | {"schemas": import_module("xdk.schemas")}
        for method in (getattr(client, name) for name in names):
            source, hints = inspect.getsource(method), typing.get_type_hints(method, localns=known)
            path, reply = re.search(r'base_url \+ "(.*)"', source)[1], hints.pop("return")
            sent = {name.replace(".", "_"): name for name in re.findall(r'params\["(.*?)"\]', source)}
            sent |= {name: name for name in hints if name.endswith("_token")}
            taken = inspect.signature(method).parameters
            parameters = [
                (name, document.of_pydantic(hints[own]), taken[own].default is inspect.Parameter.empty)
                for own, name in sent.items()
            ]
            document.add("GET", path, parameters, document.of_pydantic(next(iter(typing.get_args(reply)), reply)))


def looker(document):
    from looker_sdk.sdk.api40 import methods, models

    for name in ("login", "me", "all_looks", "look", "lookml_model_explore", "run_inline_query"):
        method = getattr(methods.Looker40SDK, name)
        source, hints = inspect.getsource(method), typing.get_type_hints(method)
        verb, path = re.search(r'self\.(get|post)\(\s*path=f?"(.*?)"', source).groups()
        schemas = {each: document.of_attrs(hint, models) for each, hint in hints.items() if each != "transport_options"}
        query = re.search(r"query_params=(\{.*?\})", source, re.DOTALL)
        parameters = [(each, schemas[each], False) for each in re.findall(r'"(\w+)":', query[1] if query else "")]
        error = document.of_attrs(models.Error, models)
        form = {"body": {"type": "object"}, "media": "application/x-www-form-urlencoded"}
        body = form if "URLSearchParams" in source else {"body": schemas.get("body")}
        document.add(verb, f"/api/4.0{path}", parameters, schemas["return"], **body, error=error)


if __name__ == "__main__":
    described = Document()
    {"bluesky": bluesky, "looker": looker, "x": x}[sys.argv[1]](described)
    print(json.dumps(vars(described)))
