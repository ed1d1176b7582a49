import re
from hashlib import sha256
from types import SimpleNamespace

import pytest

from syncline_executor.values.masking import Masking


@pytest.mark.parametrize(
    ("values", "message", "shown"),
    [
        ([" Ann@Shop.example"], "No ann@shop.example here", "No * here"),
        (["a@shop.example"], f"Invalid: {sha256(b'a@shop.example').hexdigest()}.", "Invalid: *."),
        (['{"tier": {"value": "Gold"}}'], "tier cannot be [Gold]", "tier cannot be [*]"),
        (["m", "1", "Smith"], "Smith must not be m", "* must not be *"),
        ([None, "", " "], "As it was", "As it was"),
    ],
)
def test_a_message_loses_each_spelling_of_a_masked_value_and_nothing_else(values, message, shown):
    masking = Masking(SimpleNamespace(keyed_hash=lambda *_: "key"), "default", [])
    assert re.sub(r"masked:[0-9a-f]{16}", "*", masking.scrubbed(message, values)) == shown
