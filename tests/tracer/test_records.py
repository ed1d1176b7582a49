from itertools import permutations

import pytest

from syncline_tracer.records import in_flow_order
from syncline_tracer.stories import alike
from tests.tracer.world import make_task


@pytest.mark.parametrize(
    "flow",
    [
        [make_task("c", "supplier", "hub"), make_task("b", "hub", "shop"), make_task("a", "shop", "books")],
        [make_task("b", "hub", "hub", objects=("raw", "clean")), make_task("a", "hub", "hub", objects=("clean", "x"))],
        [make_task("a", "hub", "shop"), make_task("b", "shop", "hub")],
    ],
    ids=["chain", "one channel", "circle"],
)
def test_tasks_line_up_as_data_flows(flow):
    for mixed in permutations(flow):
        assert in_flow_order(mixed) == flow


@pytest.mark.parametrize(
    ("read", "written", "expected"),
    [
        ("21.50", 21.5, True),
        ("TRUE", True, True),
        ("007", 7, False),
        (" 7", "7", False),
        ("21,50", "21.50", False),
        ("None", None, False),
        ("sNaN", 1, False),
    ],
)
def test_only_a_change_of_type_does_not_count_as_altering_a_value(read, written, expected):
    assert alike(written, read) is expected
