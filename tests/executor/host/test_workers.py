"""Which worker processes stay for the next run."""

import time

import pytest

from syncline_executor.host.slots import SPARE_SECONDS, Workers


@pytest.fixture
async def workers(tmp_path, monkeypatch):
    (tmp_path / "waiting_worker.py").write_text("def main():\n    input()\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    made = Workers("waiting_worker", warm=1)
    yield made
    await made.close()


async def burst(workers, size):
    taken = [await workers.take() for _ in range(size)]
    for worker in taken:
        workers.give_back(worker)
    return taken


async def test_a_burst_that_follows_another_starts_no_worker(workers):
    first = await burst(workers, 3)
    await workers.end_spare(time.monotonic())
    assert set(await burst(workers, 3)) == set(first)


async def test_workers_that_nothing_has_needed_for_a_while_end_but_for_the_warm_ones(workers):
    taken = await burst(workers, 3)
    await workers.end_spare(time.monotonic() + SPARE_SECONDS)
    assert [worker.exit_code is None for worker in taken] == [False, False, True]
