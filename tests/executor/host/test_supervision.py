import asyncio
import time
from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from syncline_common.stores.run_models import Status
from syncline_executor.host import supervision
from syncline_executor.host.messages import Ending
from syncline_executor.settings import ExecutorSettings


@pytest.mark.parametrize("turns", range(6))
async def test_run_ends_although_its_lease_is_renewed_at_that_very_moment(monkeypatch, turns):
    """The lease and the worker are stand-ins, so that the renewal returns some turns of the loop after the ending."""
    monkeypatch.setattr(supervision, "LONGEST_BEAT_SECONDS", 0)
    renewing, ending = asyncio.Event(), Ending(Status.SUCCESS)
    renewals = []

    async def renew():
        renewals.append(None)
        if len(renewals) == 50:
            return None  # or a fault would hang the test
        renewing.set()
        for _ in range(turns):
            await asyncio.sleep(0)
        return SimpleNamespace(cancel_requested=False)

    async def receive():
        await renewing.wait()
        return ending

    lease = SimpleNamespace(
        run=SimpleNamespace(continuous=False),
        renew=renew,
        length=timedelta(hours=1),
        timeout=timedelta(hours=1),
        size=0,
    )
    worker, assignment = Mock(receive=receive, memory=lambda: 0), SimpleNamespace(executor=ExecutorSettings())
    watch = supervision.Supervision(lease, time.monotonic(), worker, assignment, Mock(), asyncio.Event())
    assert await watch.ending() == ending
    assert len(renewals) < 50
