"""Logs, metrics and spans. Every metric is named here."""

import json as json_text
import logging
import os
import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import entry_points

from opentelemetry import trace
from prometheus_client import Counter, Gauge, Histogram

from syncline_common.service.spans import RUN_ID

log = logging.getLogger(__name__)

BUS_PUBLISHED = Counter("syncline_bus_published", "Messages that the bus took.", ["topic"])
BUS_UNPUBLISHED = Counter("syncline_bus_unpublished", "Messages that the bus did not take.", ["topic"])
BUS_HANDLED = Counter("syncline_bus_handled", "Messages whose handler succeeded.", ["topic", "group"])
BUS_RETRIED = Counter("syncline_bus_retried", "Failures of a handler that were tried again.", ["topic", "group"])
BUS_PARKED = Counter("syncline_bus_parked", "Messages that could not be handled.", ["topic", "group"])

DEPENDENCY_UP = Gauge("syncline_dependency_up", "Whether a server answers, or a subscriber runs.", ["dependency"])
HTTP_REQUESTS = Counter("syncline_http_requests", "Requests that were answered.", ["method", "route", "status"])
HTTP_SECONDS = Histogram("syncline_http_seconds", "How long a request took.", ["route"])
LIMITS_REACHED = Counter("syncline_limits_reached", "Calls that were refused for a limit.", ["limit"])
SIGN_INS_FAILED = Counter("syncline_sign_ins_failed", "Tokens, sessions and sign-ons that were refused.", ["way"])

_LONG = (0.1, 0.5, 1, 5, 15, 60, 300, 900, 3600, 6 * 3600)
RUNS_ENDED = Counter("syncline_runs_ended", "Runs that an executor ended.", ["status"])
RUN_SECONDS = Histogram("syncline_run_seconds", "From a run's start to its end.", buckets=_LONG)
RUN_WAIT_SECONDS = Histogram("syncline_run_wait_seconds", "From a run's queueing to its start.", buckets=_LONG)
RUNS_RESCUED = Counter("syncline_runs_rescued", "Runs that were taken from an executor that had gone silent.")
JOBS_ENDED = Counter("syncline_jobs_ended", "Runs of jobs that had started, and have ended.", ["status"])
JOB_SECONDS = Histogram("syncline_job_seconds", "From the start of a job's run to its end.", buckets=_LONG)
SLOTS_BUSY = Gauge("syncline_slots_busy", "Runs that this executor is working on.")
NOTIFICATION_ATTEMPTS = Counter("syncline_notification_attempts", "Attempts to send a notification.", ["via", "status"])
RECORDS_FOLDED = Counter("syncline_records_folded", "Outcomes that were folded into traces.", ["state"])

BACKLOG = Gauge("syncline_backlog", "What waits in MongoDB. Every scheduler reports the same.", ["kind"])
BACKLOG_AGE = Gauge("syncline_backlog_age_seconds", "How long the oldest of that has waited.", ["kind"])
QUEUED_RUNS = Gauge("syncline_queued_runs", "Runs that a free slot of this pool would start.", ["size"])
RUNNING_RUNS = Gauge("syncline_running_runs", "Runs that hold a slot of this pool.", ["size"])
LOG_HELD = Gauge("syncline_log_held_bytes", "The most log that one replication slot holds back in a source.")
LOG_SLOTS = Gauge("syncline_log_slots", "Replication slots in sources. Every scheduler reports the same.", ["state"])
LAG = Gauge("syncline_lag_seconds", "How far the slowest continuous task that is not paused is behind its source.")
DIFFERING = Gauge("syncline_differing_records", "What the tasks' last verifications have found.", ["kind"])
FAILING_TASKS = Gauge("syncline_failing_tasks", "Tasks whose last run failed. Every scheduler reports the same.")

_LIBRARY_LEVELS = {
    # These log whole URLs, which may hold a credential or a webhook's secret path.
    "httpx": logging.WARNING,
    "uvicorn.access": logging.WARNING,
    "faststream": logging.WARNING,
    # It logs every attempt to reconnect, ten times a second. The bus reports an outage once.
    "aiokafka": logging.CRITICAL,
}


class JsonLines(logging.Formatter):
    def __init__(self, service_name: str) -> None:
        super().__init__()
        self._service_name = service_name

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": self._service_name,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if run_id := RUN_ID.get():
            line["run_id"] = run_id
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        if (span := trace.get_current_span().get_span_context()).is_valid:
            line |= {"trace_id": trace.format_trace_id(span.trace_id), "span_id": trace.format_span_id(span.span_id)}
        return json_text.dumps(line)


def configure_logging(service_name: str, json: bool) -> None:
    """Logs to standard error. Start uvicorn with `log_config=None`, so that its lines come this way too."""
    handler = logging.StreamHandler(sys.stderr)
    plain = logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S")
    handler.setFormatter(JsonLines(service_name) if json else plain)
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name, level in _LIBRARY_LEVELS.items():
        logging.getLogger(name).setLevel(level)


def configure_process(service_name: str) -> None:
    """For a service's own process, and its children. People get plain lines, and anything else JSON."""
    configure_logging(service_name, json=not sys.stderr.isatty())
    configure_tracing(f"syncline-{service_name}")


def span_exporter_name(environ: Mapping[str, str]) -> str | None:
    """The SDK's name for the exporter that the OTEL_* variables ask for, or None if they ask for none."""
    endpoint = environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    name = environ.get("OTEL_TRACES_EXPORTER") or ("otlp" if endpoint else "none")
    if name == "none" or environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    if name != "otlp":
        return name
    protocol = environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
    return "otlp_proto_grpc" if protocol == "grpc" else "otlp_proto_http"


def configure_tracing(service_name: str) -> None:
    """Exports spans if the OTEL_* variables ask for it. The first call in a process decides."""
    name = span_exporter_name(os.environ)
    if name is None or is_tracing():
        return
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    exporters = entry_points(group="opentelemetry_traces_exporter")
    if name not in exporters.names:
        known = ", ".join(sorted(exporters.names))
        log.error("No spans are exported: OTEL_* asks for %s. Install its package, or choose from %s.", name, known)
        return
    resource = Resource.create({"service.name": service_name}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource)
    provider.add_span_processor(BatchSpanProcessor(exporters[name].load()()))
    trace.set_tracer_provider(provider)


def is_tracing() -> bool:
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
