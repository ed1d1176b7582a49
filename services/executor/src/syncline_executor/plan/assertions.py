"""A task's `assertions`, which can fail a run."""

from syncline_common.codes import RunCode
from syncline_common.specs.params import Params
from syncline_common.specs.policies import MinRows, QueryAssertion
from syncline_common.specs.transfer import Transfer
from syncline_connectors.protocol import Connection, Queryable
from syncline_executor.ports.interruptions import RunFailed


def assert_source(spec: Transfer, read: int) -> None:
    for assertion in spec.assertions:
        if isinstance(assertion, MinRows) and read < assertion.min_rows:
            message = f"The source gave {read:,} rows, and min_rows is {assertion.min_rows:,}. Nothing was written."
            raise RunFailed(RunCode.ASSERTION_FAILED, message)


def assert_destination(spec: Transfer, destination: Connection, params: Params) -> None:
    for assertion in spec.assertions:
        if isinstance(assertion, QueryAssertion) and isinstance(destination, Queryable):
            value = next(iter((destination.first_row(assertion.query, params) or {}).values()), None)
            if value not in (True, 1):
                gave = "no value" if value is None else str(value)[:100]
                message = f"The records were written, but this gave {gave} instead of true: {assertion.query}"
                raise RunFailed(RunCode.ASSERTION_FAILED, message)
