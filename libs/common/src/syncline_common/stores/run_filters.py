"""The filters and orders that the parts of the store of runs share."""

from syncline_common.stores.run_models import LISTED_KINDS, Status
from syncline_common.stores.store import among

FOR_EXECUTORS = {"kind": {"$in": ["transfer", "upkeep", "step"]}}
"""The runs that take a slot."""
LISTED = {"kind": among(LISTED_KINDS)}
UNDOS = {"options.purpose": "undo"}
VERIFYING = {"options.purpose": "verify"}
TRANSFERS = {"options.purpose": among([None, "transfer"])}
COUNTS_FOR_TASK = LISTED | TRANSFERS | {"mode": "production", "options.dry_run": False}
QUEUED, RUNNING = {"status": Status.QUEUED}, {"status": Status.RUNNING}
OPEN = {"status": among([Status.QUEUED, Status.RUNNING])}
ENDED = {"status": among(status for status in Status if status.ended)}
THROUGH = {"status": among([Status.SUCCESS, Status.PARTIAL_SUCCESS])}
LATEST, EARLIEST = {"number": -1}, {"number": 1}
