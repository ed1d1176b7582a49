"""Holds a stand-in, and the connector that calls it, to the vendor's own description of the API.

    with running_shop(held_to(StandIn(), OpenApi(document, prefix="/api"))) as system: ...

A contract is any function of a call and its reply that gives what is wrong with them. Only what the stand-in answers
`properly` is checked, and not what a test makes it answer with `on`. The faults are raised when the stand-in stops.
"""

import json
import re
from functools import cache
from urllib.parse import parse_qsl, urlsplit

import jsonschema_rs

_COMBINED = ("allOf", "anyOf", "oneOf")


def held_to(shop, contract, *, unless=()):
    """`unless` has the starts of paths that the description does not cover, such as that of the token."""
    answer = shop.properly

    def properly(call):
        reply = answer(call)
        if not call.path.startswith(tuple(unless)):
            try:
                faults = list(contract(call, reply))
            except Exception as error:
                faults = [repr(error)]
            shop.breaches += [f"{call.method} {call.path}: {fault}" for fault in faults]
        return reply

    shop.properly = properly
    return shop


def query_of(call):
    """With any repeated parameter."""
    return parse_qsl(urlsplit(call.headers.target).query, keep_blank_values=True)


class Schemas:
    """The JSON schemas within a document. A member that a schema does not name is a fault: it is most often a typo."""

    def __init__(self, document):
        self._document = document
        self._validator = cache(self._compiled)

    def faults(self, schema, value):
        """`schema` may be, or hold, a `$ref` into the document."""
        errors = self._validator(json.dumps(schema)).iter_errors(value)
        return [f"{'.'.join(map(str, error.instance_path))}: {error.message[:300]}" for error in errors]

    def resolved(self, part):
        while "$ref" in part:
            path, part = part["$ref"].split("/")[1:], self._document
            for step in path:
                part = part[step.replace("~1", "/").replace("~0", "~")]
        return part

    def _compiled(self, text):
        """Only with the schemas that it reaches, because a vendor's document has thousands."""
        names, reached = {}, {}

        def strict(schema, closed=True):
            if not isinstance(schema, dict):
                return schema
            if "$ref" in schema:
                if (ref := schema["$ref"]) not in names:
                    name = names[ref] = str(len(names))
                    reached[name] = strict(self.resolved(schema), closed=False)
                made, schema = {"$ref": f"#/$defs/{names[ref]}"}, self.resolved(schema)
            else:
                made = {key: value for key, value in schema.items() if key not in ("$id", "id", "$schema", "$defs")}
                made |= {key: strict(schema[key]) for key in ("items", "additionalProperties") if key in schema}
                made |= {key: [strict(one, key != "allOf") for one in schema[key]] for key in _COMBINED if key in made}
                if "properties" in schema:
                    made["properties"] = {name: strict(each) for name, each in schema["properties"].items()}
                for bound in ("exclusiveMinimum", "exclusiveMaximum"):
                    if isinstance(made.get(bound), bool):
                        del made[bound]
            if closed and (schema.get("properties") or "allOf" in schema) and not schema.get("additionalProperties"):
                made["unevaluatedProperties"] = False
            return {"anyOf": [made, {"type": "null"}]} if schema.get("nullable") else made

        root = strict(json.loads(text))
        return jsonschema_rs.Draft202012Validator({"allOf": [root], "$defs": reached}, validate_formats=True)


class OpenApi:
    """A contract from an OpenAPI 3 document. `prefix` is what the stand-in's paths have before the document's."""

    def __init__(self, document, prefix=""):
        self._schemas = Schemas(document)
        # A literal path goes before one with a placeholder in its place.
        paths = sorted(document["paths"].items(), key=lambda each: each[0].count("{"))
        self._paths = [(re.sub(r"\\\{.*?\\\}", "[^/]+", re.escape(prefix + path)), item) for path, item in paths]

    def __call__(self, call, reply):
        method = call.method.lower()
        item = next((item for path, item in self._paths if method in item and re.fullmatch(path, call.path)), None)
        if item is None:
            return ["the API has no such call"]
        operation = item[method]
        declared = map(self._schemas.resolved, [*item.get("parameters", ()), *operation.get("parameters", ())])
        return [*self._parameters(list(declared), call), *self._body(operation, call), *self._reply(operation, reply)]

    def _parameters(self, declared, call):
        in_query, given = {each["name"]: each for each in declared if each["in"] == "query"}, {}
        for name, text in query_of(call):
            given.setdefault(name, []).append(text)
        for each in declared:
            has = {"query": given, "header": call.headers}.get(each["in"])
            if each.get("required") and has is not None and each["name"] not in has:
                yield f"it lacks the parameter {each['name']}"
        for name, texts in given.items():
            if name not in in_query:
                yield f"the API has no parameter {name}"
                continue
            schema = in_query[name].get("schema", {})
            shape = self._schemas.resolved(schema)
            if shape.get("type") == "array":
                texts = texts if in_query[name].get("explode", True) else texts[0].split(",")
                value = [_typed(text, self._schemas.resolved(shape.get("items", {}))) for text in texts]
            else:
                value = _typed(texts[0], shape) if len(texts) == 1 else texts
            yield from (f"the parameter {name}{fault}" for fault in self._schemas.faults(schema, value))

    def _body(self, operation, call):
        declared = self._schemas.resolved(operation.get("requestBody", {}))
        if not call.body:
            return ["it lacks its body"] if declared.get("required") else []
        media = (call.headers["Content-Type"] or "").partition(";")[0]
        if media not in declared.get("content", {}):
            return [f"the API takes no body of {media}"]
        schema = declared["content"][media].get("schema", {})
        return [f"the body's {fault}" for fault in self._schemas.faults(schema, call.json)] if "json" in media else []

    def _reply(self, operation, reply):
        answers = operation["responses"]
        declared = answers.get(str(reply.status)) or answers.get(f"{reply.status // 100}XX") or answers.get("default")
        if declared is None:
            return [f"the API never answers {reply.status}"]
        if reply.body is None or isinstance(reply.body, bytes):
            return []
        contents = self._schemas.resolved(declared).get("content", {})
        each = [self._schemas.faults(one.get("schema", {}), reply.body) for m, one in contents.items() if "json" in m]
        return [f"the reply's {fault}" for fault in min(each, key=len, default=["content is not JSON"])]


def _typed(text, schema):
    if schema.get("type") in ("integer", "number", "boolean") and re.fullmatch(r"true|false|-?\d+(\.\d+)?", text):
        return json.loads(text)
    return text
