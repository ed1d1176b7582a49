"""Words the fault that has ended a run."""

import errno
import logging
import os
from traceback import format_exception

import duckdb

from syncline_common.codes import RunCode
from syncline_common.security.policy.policy import Denied
from syncline_common.security.redaction import redact
from syncline_common.security.vault import WrongKey
from syncline_common.service.outages import is_outage
from syncline_common.specs.params import ParamError
from syncline_common.stores.run_models import Error
from syncline_connectors.errors import ConnectorError
from syncline_executor.functions.calls import Stopped
from syncline_executor.ports.interruptions import HandBack, RunFailed

log = logging.getLogger(__name__)


def stored_error(fault: Exception, run_id: str, secrets: list[str]) -> Error:
    """Without MongoDB nothing can be recorded. The ledger is whole, so the run is handed back to start again."""
    if is_outage(fault):
        raise HandBack from fault
    return explained(fault, run_id, secrets)


def explained(fault: Exception, run_id: str, secrets: list[str]) -> Error:
    if _lacked_room(fault):
        message = (
            "A disk of the executor is full. Make room in SYNCLINE_WORK_FOLDER, or in the folder that is written to."
        )
        return Error(code=RunCode.DISK_FULL, message=message)
    match fault:
        case RunFailed() | ConnectorError():
            return Error(code=fault.code, message=redact(str(fault), secrets))
        case Stopped():
            return Error(code=RunCode.FUNCTION_FAILED, message=str(fault))
        case ParamError():
            return Error(code=RunCode.INVALID_TASK, message=redact(str(fault), secrets))
        case WrongKey() | Denied():
            return Error(code=RunCode.CONNECTION_FAILED, message=redact(str(fault), secrets))
        case duckdb.OutOfMemoryException() | MemoryError():
            message = "The run ran out of memory. Lower chunk_size, or give the executor more SYNCLINE_ENGINE_MEMORY."
            return Error(code=RunCode.CRASHED, message=message)
    log.error("Run %s failed unexpectedly:\n%s", run_id, redact("".join(format_exception(fault)), secrets))
    message = f"Something went wrong in Syncline ({type(fault).__name__}). The executor's log has the cause."
    return Error(code=RunCode.INTERNAL, message=message)


def _lacked_room(fault: BaseException | None) -> bool:
    """Also when a reader or a query that met the full disk has put the blame on its input."""
    match fault:
        case None:
            return False
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return True
        case duckdb.IOException() if os.strerror(errno.ENOSPC) in str(fault):
            return True
    return _lacked_room(fault.__context__)
