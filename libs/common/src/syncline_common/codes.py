"""Error codes. Users script against them, so a code is never renamed or given another meaning."""

from enum import StrEnum


class RecordCode(StrEnum):
    """Why one record failed."""

    MALFORMED_ROW = "malformed_row"
    EMPTY_KEY = "empty_key"
    DUPLICATE_KEY = "duplicate_key"
    INVALID_VALUE = "invalid_value"
    EXPRESSION_FAILED = "expression_failed"
    CHECK_FAILED = "check_failed"
    MISSING_REFERENCE = "missing_reference"
    AMBIGUOUS_REFERENCE = "ambiguous_reference"
    EMPTY_MATCH = "empty_match"
    AMBIGUOUS_MATCH = "ambiguous_match"
    MATCH_CLASH = "match_clash"
    COUNTERPART_CHANGED = "counterpart_changed"
    REFUSED = "refused"
    DESTINATION_UNAVAILABLE = "destination_unavailable"
    OUTCOME_UNKNOWN = "outcome_unknown"
    CONFLICT = "conflict"
    WRITE_BACK_FAILED = "write_back_failed"


class RunCode(StrEnum):
    """Why a run failed, was cancelled or was skipped."""

    CONNECTION_FAILED = "connection_failed"
    INVALID_TASK = "invalid_task"
    OBJECT_NOT_FOUND = "object_not_found"
    UNREADABLE_SOURCE = "unreadable_source"
    REMOVAL_GUARD = "removal_guard"
    CHANGE_GUARD = "change_guard"
    APPROVAL_OUTDATED = "approval_outdated"
    SCHEMA_CHANGED = "schema_changed"
    RECORDS_FAILED = "records_failed"
    DESTINATION_LOST = "destination_lost"
    QUOTA_EXHAUSTED = "quota_exhausted"
    ASSERTION_FAILED = "assertion_failed"
    FUNCTION_FAILED = "function_failed"
    STEP_FAILED = "step_failed"
    DEPENDENCY_NOT_MET = "dependency_not_met"
    BACKING_OFF = "backing_off"
    DISABLED = "disabled"
    TIMEOUT = "timeout"
    CANCELLED = "cancelled"
    CRASHED = "crashed"
    EXECUTOR_LOST = "executor_lost"
    INTERNAL = "internal"
