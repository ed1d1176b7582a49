"""What must hold once the sources stand still. Each check gives its violations, as sentences.

They look only where a user can: in PostgreSQL, and through the two APIs.
"""

import hashlib
from collections import Counter

from tests.faults.load import TRANSFERS
from tests.faults.sources import differing

UNDERSTOOD = {"connection_failed", "destination_lost", "executor_lost", "disk_full", "step_failed", "backing_off"}
"""Why a run may fail or be skipped under faults. A later run makes up for each."""
OVERTAKEN = "changed while it was read"
"""The load replaces its files whether or not a run is reading them."""


class Checks:
    def __init__(self, rig, load, striker):
        self._rig, self._load, self._striker = rig, load, striker
        self.calls_checked = self._calls_due = 0

    def begin(self):
        """Calls go on, so only those that were accepted by now have to have ended."""
        self._calls_due = len(self._load.accepted)

    def lasting(self):
        """What no later run can make good."""
        own = [violation for kind in self._load.kinds.values() for violation in kind.lasting()]
        return [*self.created_twice(), *self.wrong_rows(), *self.dead_services(), *own]

    def all(self):
        checks = (self.lasting, self.differences, self.calls, self.traces, self.links, self.runs, self.parked)
        return [violation for check in checks for violation in check()]

    def created_twice(self):
        query = """
            select target, sku, count(*) from (
                select *, count(*) filter (where operation = 'EMPTIED') over (partition by target order by turn) as era
                from writes
            ) w where operation = 'INSERT' group by target, sku, era having count(*) > 1
        """
        return [f"{table}: {sku} was created {times} times." for table, sku, times in self._load.sql(query)]

    def wrong_rows(self):
        """No record ever changes its sku, and none is called `stranger`."""
        query = "select target, operation, old_sku, sku from writes where old_sku <> sku or old_sku = 'stranger'"
        return [f"{table}: {what} of {old}, for {sku}." for table, what, old, sku in self._load.sql(query)]

    def dead_services(self):
        return [f"A {replica.service} ended by itself." for replica in self._rig.all_replicas if not replica.running]

    def differences(self):
        for name in TRANSFERS:
            found = self._load.sql(f"select sku, price from {name} where sku <> 'stranger'")
            yield from differing(name, self._load.sources[name].prices.items(), found)
        for kind in self._load.kinds.values():
            yield from kind.differences()

    def calls(self):
        for task, run_id in self._load.accepted[self.calls_checked : self._calls_due]:
            run = self._rig.any("scheduler").http.get(f"/v1/runs/{run_id}").json()
            if run.get("task") != task or run["trigger"] != "webhook" or not run["traced"]:
                yield f"The call {run_id} to {task} has no run that has ended and is traced: {run}"
                return
            self.calls_checked += 1

    def traces(self):
        for name in TRANSFERS:
            source = self._load.sources[name]
            traces = {trace["key"]: trace for trace in self._rig.listed("tracer", "/v1/traces", task=name)}
            rows = {sku: (link, price) for link, sku, price in self._load.sql(f"select id, sku, price from {name}")}
            written = {sku for (sku,) in self._load.sql("select sku from writes where target = %s", name) if sku}
            emptied = bool(self._load.sql("select 1 from writes where target = %s and operation = 'EMPTIED'", name))
            for sku in sorted(written | traces.keys()):
                known = sku in source.prices or sku in source.gone
                if not known or not trace_is_right(
                    traces.get(sku), sku, rows.get(sku), written=sku in written, emptied=emptied
                ):
                    yield f"{name}: the trace of {sku} does not fit its row {rows.get(sku)}: {traces.get(sku)}"

    def links(self):
        for name, kind in self._load.kinds.items():
            if links := kind.links():
                traces = {trace["key"]: trace for trace in self._rig.listed("tracer", "/v1/traces", task=name)}
                for sku, link in links.items():
                    if not (trace := traces.get(sku)) or (trace["link"], trace["error"]) != (link, None):
                        yield f"{name}: the trace of {sku} does not fit its link {link}: {trace}"

    def runs(self):
        runs = self._rig.listed("scheduler", "/v1/runs")
        marked = {run for (run,) in self._load.sql("select run from job_marks")}
        invoked = Counter(run["parent_run"] for run in runs)
        for run in runs:
            if run["error"] and run["error"]["code"] not in UNDERSTOOD and OVERTAKEN not in run["error"]["message"]:
                yield f"The run {run['id']} of {run['task']} failed with {run['error']}"
            if run["task"] == "job" and invoked[run["id"]] > 1:
                yield f"The job's run {run['id']} invoked its subtask {invoked[run['id']]} times."
            if run["task"] == "job" and run["status"] == "success" and not (invoked[run["id"]] and run["id"] in marked):
                yield f"The job's run {run['id']} succeeded without one of its steps."
        for task in self._rig.listed("scheduler", "/v1/tasks"):
            # A continuous task says so only minutes after its records have recovered. Its failures are checked below.
            is_calming = task["id"] == "queued" and task["status"] == "partial_success"
            if task["status"] != "success" and not is_calming:
                yield f"The task {task['id']} has the status {task['status']}."
        for failure in self._rig.listed("tracer", "/v1/failures", status="pending"):
            yield f"A failure is still pending: {failure}"

    def parked(self):
        parked, sent = self._rig.listed("scheduler", "/v1/parked"), self._striker.unreadable
        found = set()
        for message in parked:
            topic, group = message["topic"], message["group"]
            ids = {hashlib.sha256(f"{topic}\0{group}\0".encode() + body).hexdigest()[:24]: body for _, body in sent}
            if message["id"] not in ids:
                yield f"A sound message was parked: {message}"
            found.add((topic, ids.get(message["id"])))
        yield from (f"The unreadable {message} was not parked." for message in sent.keys() - found if sent[message])


def trace_is_right(trace, sku, row, *, written, emptied):
    """`row` is the id and price in the destination, and `written` whether the record has ever been there."""
    if row is None and emptied:
        # Its row may have gone before it was confirmed or removed. If it then leaves, it keeps its last failure.
        return trace is None or (trace["link"] is None and not (trace["present"] and trace["error"]))
    if trace is None or written != (trace["changed_at"] is not None):
        return False
    if trace["error"]:
        # One that left the source before it could be sent keeps its last failure.
        return not written and not trace["present"] and trace["error"]["code"] == "destination_unavailable"
    if row is None:
        return trace["state"] == ("removed" if written else "neutral")
    link, price = row
    return (
        trace["state"] in ("created", "modified", "neutral")
        and (trace["present"], trace["detail"], trace["link"]) == (True, None, str(link))
        and [content["written"] for content in trace["history"][:1]] == [{"sku": sku, "price": price}]
    )
