"""Shows a step, takes its form, and saves."""

import asyncio
import re

from fastapi import APIRouter, Response
from pydantic import ValidationError

from syncline_common.service.faults import Fault
from syncline_console import forms, yaml_text
from syncline_console.apis import Json, Refused, route
from syncline_console.pages import exports
from syncline_console.pages.tasks import task_of_the_path
from syncline_console.rendering import url
from syncline_console.visit import Form, Visit, Visiting, text
from syncline_console.wizard import job_steps, picking, readiness, work
from syncline_console.wizard.quoting import as_expression
from syncline_console.wizard.sections import sections, step_of
from syncline_console.wizard.state import ENDS, State, Wizard

router = APIRouter()


async def _task(visit: Visiting) -> Json | None:
    task = await task_of_the_path(visit)
    if task is None:
        visit.require("admin", "create a task")
    elif not visit.me.manages(task):
        visit.require("operator", "edit a task")
        raise Refused(403, f"Only its managers may edit this task: {', '.join(task['spec']['managers'])}.")
    return task


@router.get("/new-task")
@router.get("/tasks/{task_id}/edit")
async def begin(visit: Visit, step: str = "basics") -> Response:
    task = await _task(visit)
    if task and task["part_of"]:
        return visit.go(url("tasks", task["part_of"], "edit", step="tables" if step == "basics" else step))
    saved = task["spec"] if task else {}
    return await _show(visit, await Wizard.of(visit, State(saved=saved, work=work.unfold(saved), step=step), task))


@router.post("/new-task")
@router.post("/tasks/{task_id}/edit")
async def go_on(visit: Visit, form: Form) -> Response:
    """The button that was pressed says what to `do`. Whichever it is, the step's inputs are taken first."""
    task = await _task(visit)
    try:
        state = State.model_validate_json(text(form, "state"))
    except ValidationError:
        raise Refused(400, "This form cannot be read. Load the page again.") from None
    wizard = await Wizard.of(visit, state, task)
    channels: Json = {end: wizard.given(end, "channel") for end in ENDS}
    had_tables, mode = wizard.has_tables, state.work.get("picking", "all")
    forms.edit(state.work, [each for controls in sections(wizard).values() for each in controls], form)
    action, _, subject = str(form.get("do", "")).partition(":")
    if action == "swap" and not wizard.fixed:
        for end, channel in zip(ENDS, [wizard.given(end, "channel") for end in reversed(ENDS)], strict=True):
            forms.put(state.work, ("spec", end, "channel"), channel)
    if task is None:
        _forget_other_channels(wizard, channels)
        other_ends = any(wizard.given(end, "channel") != channels[end] for end in ENDS)
        if wizard.has_tables != had_tables or (wizard.has_tables and other_ends):
            state.work = work.begun_as(state.work["kind"], state.work)
    if state.step == "tables":
        picking.change_mode(state.work, mode)
    match action:
        case "save" | "try":
            return await _save(visit, wizard, then_try=action == "try")
        case "export":
            return await _export(visit, wizard)
        case "go":
            state.step = subject
            if subject == "review":
                # Its verdict is on the objects as they are now.
                state.answers.clear()
        case "pick" if state.step in ENDS:
            if state.step == "source" and subject != wizard.given("source", "object") and task is None:
                for path in (("key",), ("source", "types")):
                    forms.put(state.work, ("spec", *path), None)
            if state.step == "destination" and subject != wizard.given("destination", "object") and task is None:
                forms.put(state.work, ("spec", "destination", "match"), None)
            forms.put(state.work, ("spec", state.step, "object"), subject)
        case "look":
            state.answers.clear()
        case "add" | "up" | "down" | "remove" | "branch":
            state.work.setdefault("steps", [])
            job_steps.rearrange(state.work, action, subject)
    return await _show(visit, wizard)


def _forget_other_channels(wizard: Wizard, before: Json) -> None:
    """An object and its options belong to the channel that they were chosen for."""
    for end in ENDS:
        if (channel := wizard.given(end, "channel")) != before[end]:
            forms.put(wizard.work, ("spec", end), {"channel": channel} if channel else None)
            if end == "source":
                forms.put(wizard.work, ("spec", "key"), None)
                wizard.work.pop("filter", None)


async def _apply(visit: Visiting, wizard: Wizard, *, dry_run: bool) -> tuple[list[Fault], list[str]]:
    """The faults, with paths inside the task, and the warnings."""
    spec = wizard.spec
    if faults := work.faults_in(wizard.work):
        return faults, []
    if not spec["id"]:
        return [Fault(path=["id"], message="give the task a name or an id")], []
    if wizard.task is None and await visit.api.find(route("tasks", spec["id"])):
        return [Fault(path=["id"], message=f'there is already a task "{spec["id"]}". Choose another id')], []
    if wizard.task and wizard.task["spec"] != wizard.state.saved:
        message = "someone has changed this task since you opened it. Load the page again, and repeat your edit"
        return [Fault(path=[], message=message)], []
    try:
        applied = await visit.api.post("/v1/apply", {"tasks": [spec], "dry_run": dry_run, "edit": True})
    except Refused as refusal:
        if refusal.status == 401:
            raise
        return [_placed(fault) for fault in refusal.faults], []
    return [], [f"{warning['message'][:1].upper()}{warning['message'][1:]}." for warning in applied["warnings"]]


def _placed(fault: Fault) -> Fault:
    """Inside the task. A fault of the whole task belongs to the first key that it names."""
    named = (list[str | int](key.split(".")) for key in re.findall(r'"([a-z_.]+)"', fault.message))
    path = fault.path[2:] or next((key for key in named if step_of(key) != "review"), [])
    return Fault(path=path, message=fault.message)


async def _save(visit: Visiting, wizard: Wizard, *, then_try: bool) -> Response:
    faults, warnings = await _apply(visit, wizard, dry_run=False)
    if faults:
        if (step := step_of(faults[0].path, wizard.has_tables)) != "review":
            wizard.state.step = step
        return await _show(visit, wizard, faults)
    task_id = wizard.spec["id"]
    if not then_try:
        return visit.go(url("tasks", task_id), "The task is saved.", warnings=warnings)
    run = await visit.api.post(route("tasks", task_id, "runs"), {"dry_run": True})
    return visit.go(url("runs", run["id"]), "The task is saved.", warnings=warnings)


async def _export(visit: Visiting, wizard: Wizard) -> Response:
    """The task as the form has it, saved or not."""
    spec = wizard.spec
    try:
        if faults := work.faults_in(wizard.work):
            return await _show(visit, wizard, faults)
        return await exports.download(visit, spec["id"], {"unsaved": spec})
    except Refused as refusal:
        if refusal.status == 401:
            raise
        return await _show(visit, wizard, [_placed(fault) for fault in refusal.faults])


async def _show(visit: Visiting, wizard: Wizard, faults: list[Fault] | None = None) -> Response:
    state, warnings, preview = wizard.state, list[str](), None
    if state.step not in wizard.steps:
        state.step = "basics"
    await wizard.learn(visit)
    wizard.propose()
    if state.step == "review" and not faults:
        faults, warnings = await _apply(visit, wizard, dry_run=True)
    judged = state.step == "review" and not faults and not (wizard.is_job or wizard.has_tables)
    findings = await asyncio.to_thread(readiness.findings, wizard) if judged else []
    spec = wizard.spec
    if state.step in ("schedule", "review"):
        timed = {
            key: spec[key] for key in ("id", "schedule", "enabled", "not_before") if spec.get(key) not in (None, "")
        }
        try:
            preview = await visit.api.post("/v1/schedules/preview", timed)
        except Refused as refusal:
            preview = {"fault": refusal.faults[0].message}
    return visit.page(
        "wizard/frame.html",
        wizard=wizard,
        spec=spec,
        sections=sections(wizard),
        faults=[(fault, step_of(fault.path, wizard.has_tables)) for fault in faults or ()],
        findings=[(each.fault, step_of(each.fault.path), each.certain) for each in findings],
        warnings=warnings,
        preview=preview,
        yaml=yaml_text.task_file(spec) if state.step == "review" else None,
        as_expression=as_expression,
        mapping_row=work.mapping_row,
        changed=spec != state.saved and bool(wizard.task or spec["id"]),
    )
