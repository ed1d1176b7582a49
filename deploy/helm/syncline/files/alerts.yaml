# Prometheus loads this file as it is. The chart narrows each namespace matcher to its own namespace.
groups:
  - name: syncline
    rules:
      - alert: SynclineSchedulerAbsent
        expr: absent(syncline_backlog{namespace=~".*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No scheduler reports. Nothing is scheduled or rescued.
          description: Check the scheduler's pods, and that Prometheus scrapes them.
      - alert: SynclineMongoDown
        expr: min by (namespace) (syncline_dependency_up{namespace=~".*",dependency="mongo"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A service cannot use MongoDB, so it refuses calls and runs nothing.
          description: Run `syncline doctor --direct`.
      - alert: SynclineDependencyDown
        expr: min by (namespace, dependency) (syncline_dependency_up{namespace=~".*",dependency!="mongo"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.dependency }} is down. Work goes on, more slowly."
          description: The service's log has the cause. It connects again by itself.
      - alert: SynclineWebhooksWaiting
        expr: max by (namespace) (syncline_backlog_age_seconds{namespace=~".*",kind="deliveries"}) > 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Accepted webhook calls are not becoming runs.
          description: They are stored, and none is lost. Read the scheduler's log.
      - alert: SynclineRunsWaiting
        expr: max by (namespace, size) (syncline_queued_runs{namespace=~".*"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Runs keep waiting for an executor of size {{ $labels.size }}.
          description: Check that the pool runs, or give it more replicas or slots.
      - alert: SynclineTracesBehind
        expr: max by (namespace) (syncline_backlog_age_seconds{namespace=~".*",kind="outcomes"}) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Outcomes wait to be folded, so traces are out of date.
          description: Read the tracer's log, or add tracers.
      - alert: SynclineMessagesParked
        expr: max by (namespace) (syncline_backlog{namespace=~".*",kind="parked"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} messages could not be handled."
          description: List them with `syncline parked`, and then replay or discard them.
      - alert: SynclineExecutorsDying
        expr: sum by (namespace) (increase(syncline_runs_rescued_total{namespace=~".*"}[30m])) > 2
        labels: {severity: warning}
        annotations:
          summary: Runs keep losing their executors.
          description: Check whether executors run out of memory or disk, or are evicted.
      - alert: SynclineTasksFailing
        expr: max by (namespace) (syncline_failing_tasks{namespace=~".*"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The last run of {{ $value }} tasks failed.
          description: Look at `syncline runs --status failed`.
      - alert: SynclineLogHeldBack
        expr: max by (namespace, state) (syncline_log_slots{namespace=~".*",state!="ok"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} replication slots in sources are {{ $labels.state }}."
          description: A slot keeps its source's log from being removed. `syncline doctor` names each, and what to do.
      - alert: SynclineServerErrors
        expr: >-
          sum by (namespace) (rate(syncline_http_requests_total{namespace=~".*",status=~"5.."}[5m]))
          / sum by (namespace) (rate(syncline_http_requests_total{namespace=~".*"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the calls end with a server error.
          description: The services' logs have the cause.
