"""Contracts from Google's own descriptions: the discovery documents in `google-api-python-client`, and the protocol
messages in `google-ads`.
"""

import json
import re
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from google.protobuf import json_format

from tests.servers.contracts import query_of

_DAY = r"\d{4}-\d\d-\d\d"
_MOMENT = _DAY + r"T\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d:\d\d)"
_FORMATS = {
    "int64": r"-?\d{1,19}",
    "uint64": r"\d{1,20}",
    "int32": r"-?\d{1,10}",
    "uint32": r"\d{1,10}",
    "date": _DAY,
    "date-time": _MOMENT,
    "google-datetime": _MOMENT,
    "google-duration": r"-?\d+(\.\d+)?s",
    "byte": r"[\w+/=-]*",
}
_TYPES = {"string": [str], "boolean": [bool], "integer": [int], "number": [int, float], "array": [list]}
_TOLERATED = {"bigquery.jobs.get": {"projection": {"type": "string", "location": "query"}}}
"""Parameters that Google's own client sends, although the document does not list them."""
_MASKED = {"UpdateCellsRequest": "CellData", "AppendCellsRequest": "CellData"}
"""What the mask `fields` in such a body is about. Only the prose says so."""
_ADS_CALLS = {
    "customers/ID/googleAds:search": ("google_ads_service", "SearchGoogleAds"),
    "customers/ID/googleAds:mutate": ("google_ads_service", "MutateGoogleAds"),
    "googleAdsFields:search": ("google_ads_field_service", "SearchGoogleAdsFields"),
}


@cache
def document(name):
    folder = Path(find_spec("googleapiclient").origin).parent / "discovery_cache" / "documents"
    return json.loads((folder / f"{name}.json").read_bytes())


def _methods(resource):
    yield from resource.get("methods", {}).values()
    for inner in resource.get("resources", {}).values():
        yield from _methods(inner)


@cache
def _routes(name):
    """The pattern of each path, with the document and the method. Media have paths of their own."""
    routes, described = [], document(name)
    for method in _methods(described):
        own = [f"/{described['servicePath']}{method.get('flatPath', method['path'])}"]
        uploads = [way["path"] for way in method.get("mediaUpload", {}).get("protocols", {}).values()]
        routes += [(re.sub(r"\\\{.*?\\\}", "[^/:]+", re.escape(path)), described, method) for path in own + uploads]
    return sorted(routes, key=lambda route: route[0].count("[^/:]+"))


def camel(name):
    return re.sub(r"_(\w)", lambda found: found[1].upper(), name)


def mask_paths(mask):
    """`a(b,c/d)` gives [a, b] and [a, c, d]."""
    paths, open_ones = [], [[]]
    for token in re.findall(r"[^,()\s]+|[()]", mask):
        if token == "(":
            open_ones.append(paths.pop())
        elif token == ")":
            open_ones.pop()
        else:
            paths.append([*open_ones[-1], *map(camel, re.split(r"[./]", token))])
    return paths


def masked(value, paths):
    """What Google leaves of a reply under the parameter `fields`."""
    if isinstance(value, list):
        return [masked(item, paths) for item in value]
    if not isinstance(value, dict) or [] in paths or ["*"] in paths:
        return value
    inner = {name: [path[1:] for path in paths if path[0] == name] for name in value}
    return {name: masked(value[name], rest) for name, rest in inner.items() if rest}


class Schemas:
    def __init__(self, described):
        self._named = described["schemas"]

    def at(self, schema, path):
        """The schema of a member, or None. It looks through lists."""
        for step in path:
            schema = self._resolved(schema)
            schema = self._resolved(schema.get("items", schema))
            if step != "*" and not (schema := schema.get("properties", {}).get(step)):
                return None
        return schema

    def mask_faults(self, schema, mask):
        return [f"the mask has no {'.'.join(path)}" for path in mask_paths(mask) if not self.at(schema, path)]

    def faults(self, schema, value, place, sent=None):
        """`sent` is the request's method. A request may have nulls, and write any number with or without quotes."""
        if sent and schema.get("deprecated"):
            yield f"{place} is deprecated"
        schema = self._resolved(schema)
        kind, pattern = schema["type"], _FORMATS.get(schema.get("format"))
        if kind == "any" or (value is None and sent):
            return
        loose = sent and "int" in schema.get("format", "") and type(value) in (int, str)
        if not loose and type(value) not in _TYPES.get(kind, [dict]):
            yield f"{place} is no {kind}: {value!r:.60}"
        elif kind == "array":
            for number, item in enumerate(value):
                yield from self.faults(schema["items"], item, f"{place}[{number}]", sent)
        elif kind == "object":
            yield from self._members(schema, value, place, sent)
        elif (pattern and not re.fullmatch(pattern, str(value))) or value not in schema.get("enum", [value]):
            yield f"{place} cannot be {value!r:.60}"

    def _members(self, schema, value, place, sent):
        known = schema.get("properties", {})
        for name, member in value.items():
            if not (about := known.get(name) or schema.get("additionalProperties")):
                yield f"{place} has no {name}"
            elif sent and about.get("readOnly") and member is not None:
                yield f"{place}.{name} is output only"
            else:
                yield from self.faults(about, member, f"{place}.{name}", sent)
        if sent == "POST":
            yield from (f"{place} lacks {n}" for n, about in known.items() if _is_required(about) and n not in value)
        if schema.get("id") in _MASKED:
            yield from self.mask_faults({"$ref": _MASKED[schema["id"]]}, value["fields"])

    def _resolved(self, schema):
        return self._named[schema["$ref"]] if "$ref" in schema else schema


def _is_required(about):
    return about.get("required") or about.get("description", "").startswith("Required.")


class Discovery:
    """A contract from the documents of these names. `scope` is what the caller has signed in for."""

    def __init__(self, names, scope):
        self._names, self._scopes = names, set(scope.split())

    def __call__(self, call, reply):
        path = call.headers.target.partition("?")[0]
        query = query_of(call)
        continued = call.method == "PUT" and "upload_id" in dict(query)
        for pattern, described, method in (route for name in self._names for route in _routes(name)):
            meant = "mediaUpload" in method if continued else method["httpMethod"] == call.method
            if meant and re.fullmatch(pattern, path):
                asked = [] if continued else self._request(described, method, call, query)
                return [*asked, *self._reply(described, method, reply)]
        return ["the API has no such call"]

    def _request(self, described, method, call, query):
        schemas, given = Schemas(described), dict(query)
        if not self._scopes & set(method["scopes"]):
            yield f"it needs one of the scopes {method['scopes']}"
        if method.get("deprecated"):
            yield "the call is deprecated"
        declared = described["parameters"] | method.get("parameters", {}) | _TOLERATED.get(method["id"], {})
        known = {name: about for name, about in declared.items() if about["location"] == "query"}
        yield from (
            f"it lacks the parameter {n}" for n, about in known.items() if _is_required(about) and n not in given
        )
        for name, text in query:
            if not (about := known.get(name)) or (text != given[name] and not about.get("repeated")):
                yield f"the API has no parameter {name}, or takes it only once"
                continue
            value = {"true": True, "false": False}.get(text.lower(), text) if about["type"] == "boolean" else text
            yield from schemas.faults(about, value, f"the parameter {name}", call.method)
            if text.isdigit() and not int(about.get("minimum", text)) <= int(text) <= int(about.get("maximum", text)):
                yield f"the parameter {name} is out of range"
        if "fields" in given:
            yield from schemas.mask_faults(method["response"], given["fields"])
        if "updateMask" in given:
            yield from schemas.mask_faults(method["request"], given["updateMask"])
        if given.get("alt") == "media" and not method.get("supportsMediaDownload"):
            yield "the call has no media"
        if call.body and "request" not in method:
            yield "the call takes no body"
        elif call.body:
            yield from schemas.faults(method["request"], call.json, "the body", call.method)

    def _reply(self, described, method, reply):
        if reply.status >= 400:
            return error_faults(reply)
        if reply.body is None or isinstance(reply.body, bytes):
            has_media = method.get("supportsMediaDownload") or method.get("supportsMediaUpload")
            return [] if has_media or "response" not in method else ["the reply is not JSON"]
        return Schemas(described).faults(method.get("response", {"type": "object"}), reply.body, "the reply")


def error_faults(reply):
    """An error is a `google.rpc.Status`, to which older APIs add `errors`."""
    import_module("google.rpc.error_details_pb2")
    status = {name: value for name, value in reply.body["error"].items() if name not in ("errors", "status")}
    faults = _parsing_faults(status, import_module("google.rpc.status_pb2").Status(), "the error")
    return faults + ["the error's code is not its status"] * (status.get("code") != reply.status)


def _parsing_faults(value, message, what):
    try:
        json_format.ParseDict(value, message)
    except json_format.ParseError as error:
        return [f"{what}: {str(error)[:300]}"]
    return []


class AdsProtocol:
    """A contract from Google Ads' messages. The package holds no paths, so these are from the REST reference."""

    def __init__(self, version):
        self._version = version

    def _message(self, module, name):
        return getattr(import_module(f"google.ads.googleads.{self._version}.{module}"), name).pb()

    def field(self, name):
        """The descriptor of a GAQL field, or None."""
        return _field(self._message("services.types.google_ads_service", "GoogleAdsRow").DESCRIPTOR, name)

    def __call__(self, call, reply):
        path = re.sub(r"/customers/\d{10}/", "/customers/ID/", call.path).removeprefix(f"/{self._version}/")
        if path not in _ADS_CALLS or call.method != "POST" or call.query:
            yield "the API has no such call"
            return
        self._message("errors.types.errors", "GoogleAdsFailure")  # so that it is known within a `details`
        service, kind = _ADS_CALLS[path]
        request, response = (
            self._message(f"services.types.{service}", kind + part)() for part in ("Request", "Response")
        )
        yield from _parsing_faults(call.json, request, "the body")
        if service == "google_ads_service":
            yield from self._query(request) if kind == "SearchGoogleAds" else self._operations(request)
        if reply.status >= 400:
            yield from error_faults(reply)
        elif faults := _parsing_faults(reply.body, response, "the reply"):
            yield from faults
        elif json_format.MessageToDict(response) != reply.body:
            yield f"Google would write the reply as {json_format.MessageToDict(response)!r:.600}"

    def _query(self, request):
        if request.page_size:
            yield "page_size is not supported"
        bare = re.sub(r"'(\\.|[^'\\])*'|\"(\\.|[^\"\\])*\"", "''", request.query)
        resource = re.search(r"(?i)\sFROM\s+(\w+)", bare)
        if not resource or not self.field(resource[1]):
            yield "the query is from no resource"
        for name in re.findall(r"[a-z]\w*(?:\.\w+)+", bare):
            if not self.field(name):
                yield f"GAQL has no field {name}"

    def _operations(self, request):
        for wrapper in request.mutate_operations:
            operation = getattr(wrapper, wrapper.WhichOneof("operation"))
            for path in operation.update_mask.paths:
                if not _field(operation.update.DESCRIPTOR, path):
                    yield f"the mask has no {path}"


def _field(descriptor, name):
    """The Python package adds an underscore to names such as `type`."""
    for step in name.split("."):
        fields = descriptor.fields_by_name if descriptor else {}
        if not (found := fields.get(step) or fields.get(f"{step}_")):
            return None
        descriptor = found.message_type
    return found
