"""Contracts for `held_to`, from the descriptions in Microsoft's and Meta's own packages. Neither makes a call."""

import json
import re
import sys
import warnings
from functools import cache
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from urllib.parse import parse_qsl

from pydantic import BaseModel
from pydantic.alias_generators import to_snake

_REPORTING = "openapi_client.models.reporting"


@cache
def _msads_operations():
    """Its packages' own modules import thousands of models, which takes seconds, so they are not run."""
    for package in ("openapi_client", "openapi_client.models", _REPORTING):
        sys.modules.setdefault(package, module_from_spec(find_spec(package)))
    source = (Path(sys.modules["openapi_client"].__path__[0]) / "api/reporting_service_api.py").read_text()
    found = re.findall(r"def _(\w+)_serialize\(.*?method='(\w+)',\s+resource_path='(.*?)'", source, re.DOTALL)
    statuses = set(map(int, re.findall(r"'(\d+)': \"ApplicationFault\"", source)))
    return {(method, path): name for name, method, path in found}, statuses


@cache
def _msads_model(name):
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        module = import_module(f"{_REPORTING}.{to_snake(name)}")
    return getattr(module, name)


def _unknown_members(model, value):
    """pydantic passes over them."""
    if isinstance(model, list):
        return [name for pair in zip(model, value, strict=True) for name in _unknown_members(*pair)]
    if not isinstance(model, BaseModel):
        return []
    known = {field.alias: getattr(model, name) for name, field in type(model).model_fields.items()}
    return [f for name in value for f in (_unknown_members(known[name], value[name]) if name in known else [name])]


def microsoft_advertising(call, reply):
    operations, statuses = _msads_operations()
    operation = operations[call.method, call.path].title().replace("_", "")
    if reply.status != 200 and reply.status not in statuses:
        yield f"the API never answers {reply.status}"
    parts = [(reply.body.get("Type", f"{operation}Response"), reply.body)]
    if report := call.json.get("ReportRequest"):
        parts += [(report["Type"], report), (f"{operation}Request", call.json | {"ReportRequest": None})]
    else:
        parts += [(f"{operation}Request", call.json)]
    for name, value in parts:
        unknown = _unknown_members(_msads_model(name).model_validate(value), value)
        yield from (f"{name} has no member {member}" for member in unknown)


def _meta_class(name):
    return getattr(import_module(f"facebook_business.adobjects.{name.lower()}"), name)


def _meta_fields(name, record, more=()):
    types = _meta_class(name)._field_types
    for field, value in record.items():
        declared = types.get(field, "string" if field in more else None)
        if declared is None:
            yield f"{name} has no field {field}"
        elif declared.startswith("list<"):
            yield from (fault for item in value for fault in _meta_fields(declared[5:-1], item))
        elif type(value) is not (int if declared.endswith("int") else str):
            yield f"{name}.{field} is no {declared}"


def _meta_parameters(name, method, form):
    """The SDK builds the request, with the types and values that it allows, and sends nothing."""
    checker = getattr(_meta_class(name)("1", api=object()), method)(pending=True)._param_checker
    for parameter, text in form.items():
        if not checker.is_valid_key(parameter):
            yield f"{method} has no parameter {parameter}"
        elif not checker.is_valid_pair(parameter, value := json.loads(text) if text[0] in "[{" else text):
            yield f"{method} does not take {value} as {parameter}"


def meta_insights(call, reply):
    """Of the calls that make and read a report."""
    if reply.status != 200:
        return
    node, _, edge = call.path.split("/", 2)[2].partition("/")
    if call.method == "POST" and edge == "insights":
        form = dict(parse_qsl(call.body.decode()))
        yield from _meta_parameters("AdAccount", "get_insights_async", form)
        unknown = set(json.loads(form["fields"])) - _meta_class("AdsInsights")._field_types.keys()
        yield from (f"AdsInsights has no field {name}" for name in unknown)
        for each in json.loads(form.get("filtering", "[]")):
            statuses = _meta_class({"adset": "AdSet"}.get(form["level"], form["level"].title())).EffectiveStatus
            if set(each["value"]) != {value for name, value in vars(statuses).items() if not name.startswith("_")}:
                yield f"the filter on {each['field']} does not name exactly the statuses that there are"
    elif edge == "insights":
        breakdowns = vars(_meta_class("AdsInsights").Breakdowns)
        yield from (fault for row in reply.body["data"] for fault in _meta_fields("AdsInsights", row, breakdowns))
    elif call.method == "GET" and node != "me":
        yield from _meta_fields("AdAccount" if node.startswith("act_") else "AdReportRun", reply.body)
