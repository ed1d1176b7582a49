"""A run as OpenLineage's events: https://openlineage.io/docs/spec/object-model

They hold names and counts. No record's value, parameter, SQL, expression or error message goes into them.
"""

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from syncline_common.names import folded
from syncline_common.specs import expressions
from syncline_common.specs.lookup_names import WHOLE
from syncline_common.specs.lookups import scope_in
from syncline_common.specs.tables import Tables
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.documents import DEFAULT_WORKSPACE
from syncline_common.stores.ledger_heads import MadeFrom
from syncline_common.stores.run_models import Run, Status
from syncline_common.stores.tasks import Task
from syncline_scheduler.lineage.datasets import Dataset, System

Json = dict[str, Any]
PRODUCER = f"pkg:pypi/syncline@{version('syncline')}"
_SPEC = "https://openlineage.io/spec"
_FACETS = {
    "columnLineage": ("1-2-0", "ColumnLineageDatasetFacet"),
    "errorMessage": ("1-0-1", "ErrorMessageRunFacet"),
    "jobType": ("2-0-4", "JobTypeJobFacet"),
    "outputStatistics": ("1-0-2", "OutputStatisticsOutputDatasetFacet"),
    "parent": ("1-2-0", "ParentRunFacet"),
    "schema": ("1-2-0", "SchemaDatasetFacet"),
}
_ENDINGS = {Status.SUCCESS: "COMPLETE", Status.PARTIAL_SUCCESS: "COMPLETE", Status.FAILED: "FAIL"}


@dataclass(frozen=True)
class Telling:
    """What a run's events are made from."""

    run: Run
    task: Task
    namespace: str
    systems: Mapping[str, System]
    """By the channel's id."""
    made_from: MadeFrom | None = None
    """As the task's last finished run found the fields."""
    parent: str | None = None
    """The id of the task whose run started this one."""

    def event(self, *, ended: bool) -> Json:
        run, spec, facets = self.run, self.task.spec, Json()
        at = run.ended_at if ended else run.started_at
        assert at is not None
        if run.parent and self.parent:
            above = {"runId": _run_id(run.parent.tasks[-1], run.parent.run_id)}
            facets |= _facet("parent", run=above, job=self._job(self.parent))
        if ended and run.error:
            facets |= _facet(
                "errorMessage", message=f"{run.error.code}, in the run {run.id}", programmingLanguage="PYTHON"
            )
        kind = "TRANSFER" if isinstance(spec, Transfer) else "TABLES" if isinstance(spec, Tables) else "JOB"
        processing = "STREAMING" if run.continuous else "BATCH"
        typed = _facet("jobType", processingType=processing, integration="SYNCLINE", jobType=kind)
        inputs, outputs = (
            _Ends(spec, self.systems, self.made_from).datasets() if isinstance(spec, Transfer) else ([], [])
        )
        if ended and outputs:
            written = run.counts.created + run.counts.modified + run.counts.removed
            outputs[0]["outputFacets"] = _facet("outputStatistics", rowCount=written)
        return {
            "eventType": _ENDINGS.get(run.status, "ABORT") if ended else "START",
            "eventTime": at.isoformat(),
            "producer": PRODUCER,
            "schemaURL": f"{_SPEC}/2-0-2/OpenLineage.json#/$defs/RunEvent",
            "run": {"runId": _run_id(run.task_uid, run.id), "facets": facets},
            "job": self._job(self.task.id) | {"facets": typed},
            "inputs": inputs,
            "outputs": outputs,
        }

    def _job(self, name: str) -> Json:
        workspace = self.run.workspace
        return {"namespace": self.namespace + ("" if workspace == DEFAULT_WORKSPACE else f"/{workspace}"), "name": name}


def _run_id(task_uid: str, run_id: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"syncline:{task_uid}:{run_id}"))


def _facet(name: str, /, **fields: object) -> Json:
    edition, kind = _FACETS[name]
    return {
        name: {"_producer": PRODUCER, "_schemaURL": f"{_SPEC}/facets/{edition}/{kind}.json#/$defs/{kind}", **fields}
    }


class _Ends:
    def __init__(self, spec: Transfer, systems: Mapping[str, System], made_from: MadeFrom | None) -> None:
        self._spec, self._made_from = spec, made_from or MadeFrom()
        self._into = systems[spec.destination.channel]
        self._destination = self._into.dataset(spec.destination.object)

        def read(channel: str, name: str | None, label: str) -> Dataset:
            return systems[channel].dataset(name) if name else systems[channel].own(f"query of {label}")

        self._source = read(spec.source.channel, spec.source.object, spec.id)
        self._lookups = {
            name: read(each.channel, each.object, f"{spec.id}.{name}")
            for name, each in spec.lookups.items()
            if each.channel
        }

    def datasets(self) -> tuple[list[Json], list[Json]]:
        """The inputs and the outputs. The destination is the first of those."""
        spec, made_from, read = self._spec, self._made_from, [self._source, *self._lookups.values()]
        named = {name: self._columns(rule) for name, rule in (spec.mapping or {}).items()}
        fields = {name: inputs for name, inputs in made_from.forward or named.items() if name not in spec.children}
        copied = _copied(spec.mapping)
        forward = {name: self._direct(inputs, is_copied=copied(name)) for name, inputs in fields.items()}
        outputs = [_output(self._destination, forward, self._indirect())]
        for table, child in spec.children.items():
            items = self._direct(self._columns(child.items), is_copied=False)
            made = {name: items if isinstance(rule, str) else [] for name, rule in (child.mapping or {}).items()}
            outputs.append(_output(self._into.dataset(table), made, []))
        if spec.destination.action == "sync":
            read.append(self._destination)
            rules = spec.reverse_mapping
            copied, back = _copied(rules), made_from.back or [(n, self._columns(it)) for n, it in (rules or {}).items()]
            made = {name: [_direct(self._destination, it, copied(name)) for it in inputs] for name, inputs in back}
            outputs.append(_output(self._source, made, []))
        elif spec.write_back:
            outputs.append(_output(self._source, dict.fromkeys(spec.write_back, ()), []))
        return [each._asdict() for each in dict.fromkeys(read)], outputs

    def _columns(self, rule: object) -> list[str]:
        return list(self._spec.scope.columns(rule)) if isinstance(rule, str) else []

    def _places(self, columns: Iterable[str]) -> list[tuple[Dataset, str]]:
        """Nothing tells which of the source's fields a transform's are made from."""
        places = []
        for column in columns:
            if not (parts := self._spec.scope.split(column)):
                places += [] if self._spec.transform else [(self._source, column)]
            elif parts[0] in self._lookups and parts[1] != WHOLE:
                places.append((self._lookups[parts[0]], parts[1]))
        return places

    def _direct(self, columns: Iterable[str], *, is_copied: bool) -> list[Json]:
        return [_direct(dataset, field, is_copied) for dataset, field in self._places(columns)]

    def _indirect(self) -> list[Json]:
        """The fields that decide which records are written, and which rows they are joined with."""
        spec = self._spec
        filtering = [*self._columns(spec.where), *self._columns(spec.delete_when)]
        joining = [
            column
            for name, lookup in spec.lookups.items()
            for field, text in lookup.on.items()
            for column in (f"{name}.{field}", *scope_in(name, spec.lookups).columns(text))
        ]
        return [
            _input(dataset, field, "INDIRECT", subtype)
            for subtype, columns in (("FILTER", filtering), ("JOIN", joining))
            for dataset, field in dict.fromkeys(self._places(columns))
        ]


def _copied(mapping: Mapping[str, object] | None) -> Callable[[str], bool]:
    """Whether a field gets another's value as it is."""
    computed = {
        folded(name) for name, rule in (mapping or {}).items() if isinstance(rule, str) and not _is_a_name(rule)
    }
    return lambda name: folded(name) not in computed


def _is_a_name(text: str) -> bool:
    return expressions.parse(text).plain_column is not None


def _direct(dataset: Dataset, field: str, is_copied: bool) -> Json:
    return _input(dataset, field, "DIRECT", "IDENTITY" if is_copied else "TRANSFORMATION")


def _input(dataset: Dataset, field: str, kind: str, subtype: str) -> Json:
    return dataset._asdict() | {"field": field, "transformations": [{"type": kind, "subtype": subtype}]}


def _output(dataset: Dataset, fields: Mapping[str, Sequence[Json]], indirect: Sequence[Json]) -> Json:
    known = {name: {"inputFields": inputs} for name, inputs in fields.items() if inputs}
    facets = _facet("schema", fields=[{"name": name} for name in fields]) if fields else {}
    facets |= _facet("columnLineage", fields=known, dataset=indirect) if known else {}
    return dataset._asdict() | {"facets": facets}
