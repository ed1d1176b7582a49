from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

import syncline
from syncline_executor.functions.calling import Callee

MOMENT = datetime(2026, 1, 2, 23, 30)


@pytest.mark.parametrize(
    ("returned", "of", "expected"),
    [
        (pa.array([2]), pa.bool_(), None),
        (pa.array([0.126]), pa.decimal128(38, 2), None),
        (pa.array([Decimal("0.126")]), pa.decimal128(38, 2), None),
        (pa.array([MOMENT]), pa.date32(), None),
        (pa.array([MOMENT.replace(tzinfo=UTC)]), pa.timestamp("us"), None),
        (pa.array([2], pa.uint8()), pa.int64(), [2]),
        (pa.array([2]), pa.decimal128(38, 2), [2]),
        (pa.array([0.5], pa.float32()), pa.float64(), [0.5]),
        (pa.array(["a"], pa.large_string()).dictionary_encode(), pa.string(), ["a"]),
        (pa.array([MOMENT], pa.timestamp("s")), pa.timestamp("us"), [MOMENT]),
        (pa.array([date(2026, 1, 2)], pa.date64()), pa.date32(), [date(2026, 1, 2)]),
        (pa.array([None]), pa.bool_(), [None]),
    ],
)
def test_array_is_never_bent_to_fit(returned, of, expected):
    @syncline.function
    def constant(given: pa.StringArray) -> pa.StringArray:
        return returned

    result, failures = Callee(constant, lambda _: None).many([pa.array(["x"])], of, lambda: None)
    assert (None if failures else result.to_pylist()) == expected
