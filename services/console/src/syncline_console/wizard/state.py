"""The wizard's state: what travels in its form, and what it has learned from the APIs."""

import asyncio
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from syncline_common.specs import params
from syncline_common.specs.destination import UNLINKED
from syncline_common.specs.lookups import MOST_LOOKUPS
from syncline_console.apis import Json, Refused, route
from syncline_console.forms import at, put
from syncline_console.visit import Reader, Visiting
from syncline_console.wizard import proposals
from syncline_console.wizard import work as editing

End = Literal["source", "destination"]
ENDS: tuple[End, End] = ("source", "destination")
_TRANSFER = {
    "basics": "Basics",
    "source": "Source",
    "destination": "Destination",
    "mapping": "Mapping",
    "rules": "Sync rules",
    "schedule": "Schedule",
    "review": "Review",
}
_TABLES = {"basics": "Basics", "tables": "Tables", "target": "Destination"} | {
    name: _TRANSFER[name] for name in ("rules", "schedule", "review")
}
_JOB = {"basics": "Basics", "steps": "Steps", "schedule": "Schedule", "review": "Review"}
_READING = (
    *("format", "sheet", "records_path", "member"),
    *("delimiter", "encoding", "quote", "escape", "columns", "footer_rows"),
)
_MAPPED = ("mapping", "rules", "review")
"""The steps that need a mapping. The reader may go to any of them first."""
MAX_OBJECTS = 2_000


class Answer(BaseModel):
    """What a channel said. It is kept until the question changes, because each one starts a process."""

    question: list[Any]
    said: Json | None = None
    fault: str | None = None
    missing: bool = False


class State(BaseModel):
    saved: Json = {}
    """The spec as it was when the wizard began. Empty for a new task."""
    work: Json
    step: str = "basics"
    answers: dict[str, Answer] = {}
    proposed: list[Any] | None = None
    """The mapping that was last proposed. Once the reader has changed it, no other is."""
    proposed_for: dict[str, list[Any]] = {}
    """For what each proposal was last made. It is made once, so that the reader can take it away."""


@dataclass(frozen=True)
class Wizard:
    state: State
    me: Reader
    task: Json | None
    tasks: list[Json]
    channels: dict[str, Json]
    types: dict[str, Json]

    @classmethod
    async def of(cls, visit: Visiting, state: State, task: Json | None) -> "Wizard":
        tasks, channels, types = await asyncio.gather(
            *(visit.api.every(path) for path in ("/v1/tasks", "/v1/channels", "/v1/channel-types"))
        )
        by_type = {each["type"]: each for each in types}
        return cls(state, visit.me, task, tasks, {each["id"]: each for each in channels}, by_type)

    @property
    def work(self) -> Json:
        return self.state.work

    @property
    def is_job(self) -> bool:
        return self.work.get("kind") == "job"

    @property
    def has_tables(self) -> bool:
        return self.work.get("kind") == "tables"

    @property
    def listed(self) -> list[str]:
        """The source's objects."""
        answer = self.state.answers.get("sources")
        return [each["name"] for each in answer.said["objects"]] if answer and answer.said else []

    @property
    def steps(self) -> dict[str, str]:
        return _JOB if self.is_job else _TABLES if self.has_tables else _TRANSFER

    @property
    def fixed(self) -> bool:
        """The task has written, so its ledger describes this one target."""
        return bool(self.task and self.task["written"])

    @property
    def spec(self) -> Json:
        spec = editing.fold(self.work, self.state.saved)
        return {"id": proposals.id_for(spec.get("name") or "")} | spec

    def given(self, *path: str) -> Any:
        return at(self.work, ("spec", *path))

    def abilities(self, channel: str | None) -> Json:
        unknown = {"source_options": [], "destination_options": [], "actions": [], "runs_sql": False}
        return self.types.get(at(self.channels, (channel or "", "type")), unknown | {"default_action": None})

    def at_end(self, end: End) -> Json:
        return self.abilities(self.given(end, "channel"))

    @property
    def action(self) -> str:
        return self.given("destination", "action") or self.at_end("destination")["default_action"] or "upsert"

    @property
    def syncs(self) -> bool:
        return self.action == "sync"

    @property
    def takes_children(self) -> bool:
        writes_records = self.action in ("create", "upsert", "update")
        return writes_records and "children" in self.at_end("destination")["destination_options"]

    @property
    def fields_to_write_back(self) -> list[str] | None:
        """None if the source cannot take a write-back."""
        can = "sync" in self.at_end("source").get("actions", ()) and not (self.syncs or self.has_tables)
        return list(self.fields("source")) if can else None

    def description(self, end: End) -> Json | None:
        answer = self.state.answers.get(end)
        return answer.said if answer and answer.question == self._question(end) else None

    def fields(self, end: End) -> dict[str, Json]:
        return {field["name"]: field for field in at(self.description(end), ("fields",)) or ()}

    @property
    def lookups(self) -> dict[str, list[Any]]:
        """By name, what to ask for the fields of those that read an object."""
        return {
            name: [lookup["channel"], lookup["object"], {key: lookup[key] for key in _READING if key in lookup}]
            for name, lookup in list((self.spec.get("lookups") or {}).items())[:MOST_LOOKUPS]
            if lookup.get("channel") and lookup.get("object") and not params.names_in(lookup["object"])
        }

    def lookup_answer(self, name: str) -> Answer | None:
        answer = self.state.answers.get(f"lookups.{name}")
        return answer if answer and answer.question == self.lookups.get(name) else None

    @property
    def looked_up(self) -> list[tuple[str, str]]:
        """Each lookup that is described, with each of its fields."""
        answers = ((name, self.lookup_answer(name)) for name in self.lookups)
        return [(name, field["name"]) for name, it in answers if it and it.said for field in it.said["fields"]]

    def _question(self, end: End) -> list[Any]:
        reading = {name: self.given(end, name) for name in _READING if self.given(end, name) is not None}
        return [self.given(end, "channel"), self.given(end, "object"), reading if end == "source" else {}]

    async def learn(self, visit: Visiting) -> None:
        """Asks the channels for what the present step shows."""
        step, asking = self.state.step, []
        if step == "tables" and self.me.has("admin") and (channel := self.given("source", "channel")):
            asking.append(self._ask(visit, "sources", [channel], route("channels", channel, "objects"), {}))
        for end in ENDS if step in (*ENDS, *_MAPPED) and not (self.is_job or self.has_tables) else ():
            channel, name, reading = question = self._question(end)
            if channel and step == end and self.me.has("admin") and not (self.fixed and end == "destination"):
                asking.append(self._ask(visit, f"{end}s", [channel], route("channels", channel, "objects"), {}))
            if channel and name and (end == "source" or step != "source"):
                asking.append(self._ask(visit, end, question, route("channels", channel, "objects", name), reading))
            elif not (channel and name):
                self.state.answers.pop(end, None)
        for name, question in self.lookups.items() if step in _MAPPED else ():
            path = route("channels", question[0], "objects", question[1])
            asking.append(self._ask(visit, f"lookups.{name}", question, path, question[2]))
        await asyncio.gather(*asking)

    async def _ask(self, visit: Visiting, slot: str, question: list[Any], path: str, query: Json) -> None:
        if slot in self.state.answers and self.state.answers[slot].question == question:
            return
        answer = self.state.answers[slot] = Answer(question=question)
        try:
            said = await visit.api.get(path, **query)
        except Refused as refusal:
            answer.fault, answer.missing = refusal.detail, refusal.status == 404
            return
        listed = [{key: each[key] for key in ("name", "description")} for each in said.get("items", ())]
        answer.said = {"objects": listed[:MAX_OBJECTS], "count": len(listed)} if "items" in said else said

    def propose(self) -> None:
        """Types for a new decimal mark. For a new task also a key, a match, and a mapping by names."""
        source, destination, state = self.description("source"), self.description("destination"), self.state
        if source is None or self.has_tables:
            return
        self._propose_types(source)
        if self.task:
            return
        if state.step == "source" and not self.given("key"):
            self.work["spec"] |= self._identity(source)
        key, lacks_match = self.given("key"), self.action not in UNLINKED and not self.given("destination", "match")
        if destination and key and self._is_new("match", [self._question("destination"), key]) and lacks_match:
            put(self.work, ("spec", "destination", "match"), proposals.match(source, destination, key))
        mapping = self.work.setdefault("mapping", {})
        untouched = state.proposed is None or (mapping.get("mode") == "each" and mapping.get("rows") == state.proposed)
        anew = state.step in _MAPPED and self._is_new("mapping", [self._question(end) for end in ENDS])
        if (anew or state.step == "mapping") and untouched and source["fields"]:
            answer = state.answers.get("destination")
            # A destination that gives no answer may well generate the same key as the source.
            if answer and answer.fault and not answer.missing:
                destination = {"fields": [], "primary_key": proposals.generated_key(source)}
            state.proposed = proposals.mapping(source, destination)
            mapping.update(mode="each", rows=state.proposed)

    def _propose_types(self, source: Json) -> None:
        """A decimal mark alone converts nothing, so the fields that are written with it are read as numbers."""
        mark = self.given("source", "decimal")
        is_saved = mark == at(self.state.saved, ("source", "decimal"))
        if self._is_new("types", [self._question("source"), mark]) and mark and not is_saved:
            for name in source["numbers_in_text"].get(mark, ()):
                if name not in (self.given("key") or ()) and not self.given("source", "types", name):
                    put(self.work, ("spec", "source", "types", name), "decimal")

    def _is_new(self, proposal: str, occasion: list[Any]) -> bool:
        before, self.state.proposed_for[proposal] = self.state.proposed_for.get(proposal), occasion
        return before != occasion

    def _identity(self, source: Json) -> Json:
        """That of a task which writes these records, so that both speak of the same thing. Or the primary key."""
        for task in self.tasks:
            spec = task["spec"]
            writes_here = [task["channel"], at(spec, ("destination", "object"))] == self._question("source")[:2]
            if writes_here and spec.get("key") and self.fields("source").keys() >= set(spec["key"]):
                return {"key": spec["key"], "record": self.given("record") or task["record"]}
        return {"key": source["primary_key"]} if source["primary_key"] else {}

    @property
    def parameters(self) -> list[str]:
        named = [row["name"] for part in ("params", "debug_params") for row in self.work.get(part) or ()]
        dates = [name for name in ("start_date", "end_date") if self.given(name)]
        loop = ["loop_value", "loop_index"] if self.given("loop_by") else []
        return list(dict.fromkeys([*named, *dates, *loop, "trigger_date", "run_id", "task_id"]))
