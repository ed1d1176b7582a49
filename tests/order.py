"""How the tests are dealt to the processes, so that the processor is never idle and all end together."""

from xdist.scheduler import LoadFileScheduling

FIRST = (
    # The processes that start beside the fault suite, whose leases are short, start no services of their own.
    "tests/faults/",
    "tests/executor/write/sync/",
    "tests/executor/run/test_life_of_a_record.py",
    "tests/executor/write/upsert/test_doubts.py",
    "tests/executor/write/upsert/test_links.py",
)
WAITING = (
    "tests/common/bus/test_bus.py",
    "tests/e2e/",
    "tests/console/",
    "tests/deploy/",
    "tests/manual/test_tutorial.py",
    "tests/manual/test_round_trip.py",
    "tests/cli/",
    "tests/common/service/test_telemetry.py",
    "tests/probes/",
)
"""These often wait for other processes, so each gets a few that compute as its neighbours."""
COMPUTING = ("tests/scheduler/tables/", "tests/executor/")
THEN = (
    "tests/access/",
    "tests/upgrade/",
    "tests/connectors/systems/files/test_places.py",
    "tests/connectors/sql/",
    "tests/connectors/",
    "tests/scheduler/",
)
"""After these come the files that are not listed. They must be short, or one process is left alone at the end."""


def in_turn(files):
    left = list(dict.fromkeys(files))

    def take(starts):
        taken = list(dict.fromkeys(file for start in starts for file in left if file.startswith(start)))
        left[:] = [file for file in left if file not in taken]
        return taken

    first, kinds = take(FIRST), [take(WAITING), take(COMPUTING)]
    mixed = sorted((place / len(kind), file) for kind in kinds for place, file in enumerate(kind))
    return [*first, *(file for _, file in mixed), *take(THEN), *left]


def arrange(tests):
    turns = {file: turn for turn, file in enumerate(in_turn(map(_file, tests)))}
    tests.sort(key=lambda test: turns[_file(test)])


def _file(test):
    return test.nodeid.partition("::")[0]


class Dealer(LoadFileScheduling):
    """A file goes to one process. So do all tests that name Kafka, which is costly to start and to keep."""

    def _split_scope(self, nodeid):
        return "kafka" if "kafka" in nodeid else super()._split_scope(nodeid)
