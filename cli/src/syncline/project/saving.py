"""Sends a project to the control API."""

from typing import Any

from syncline.api import Api, Json
from syncline.errors import ProjectFaults, Refused
from syncline.project.folder import ProjectFolder


def save(api: Api, project: ProjectFolder, **options: Any) -> Json:
    reply = send(api, "/v1/apply", project, **options)
    return reply | {"differences": list(map(project.without_variables, reply["differences"]))}


def send(api: Api, path: str, project: ProjectFolder, **options: Any) -> dict[str, Any]:
    try:
        return api.post(path, project.body() | options)
    except Refused as refusal:
        if not refusal.faults:
            raise
        advice = [f"{fault['message']}." for fault in refusal.faults if not fault["path"]]
        raise ProjectFaults(project.explain(fault for fault in refusal.faults if fault["path"]), advice) from None
