"""From a source's rows to a search, with the values as the executor spells them."""

import re

import pytest

from syncline_common.security.masks import mask_key
from syncline_tracer.scopes import Selection
from syncline_tracer.search import finding
from tests.executor.bench import VAULT

MAPPING = {"sku": "sku", "price": "price"}


def found(bench, text):
    ways = finding.ways_for(text, mask_key(VAULT, bench.workspace))
    page = bench.stores.wait(
        finding.search(bench.stores.motor, Selection(bench.workspace), ways, state=None, cursor=None, limit=50)
    )
    return [trace.key for trace in page.items]


def write(bench, count, **mails):
    bench.file("sku,price,E-Mail", *(f"s{n},1,{mails.get(f's{n}', f'Buyer{n}@x')}" for n in range(count)))


@pytest.mark.parametrize("count", [3, 150], ids=["few", "sifted"])
def test_a_searchable_field_that_is_not_sent_is_followed_without_sending_anything(bench, count):
    bench.products()
    write(bench, count)
    bench.task(mapping=MAPPING)
    bench.run()
    assert found(bench, "buyer1@x") == []

    bench.task(mapping=MAPPING, searchable="email")
    assert bench.did() == {"neutral": count}
    assert found(bench, "buyer1@x") == ["s1"]
    trace = bench.traces()["s99" if count > 99 else "s1"]
    assert (trace.state, len(trace.history), list(trace.searchable)) == ("neutral", 1, ["E-Mail"])

    write(bench, count + 1)
    assert bench.did() == {"created": 1, "neutral": count}
    batches = bench.head().sequence
    write(bench, count + 1, **{f"s{count}": "moved@x"})
    assert bench.did() == {"neutral": count + 1}
    assert (found(bench, "moved@x"), found(bench, f"buyer{count}@x")) == ([f"s{count}"], [])
    bench.run(full=True)
    assert bench.head().sequence == batches + 1


def test_a_masked_field_is_found_by_its_exact_value_and_is_stored_nowhere(bench):
    bench.products()
    write(bench, 2)
    bench.task(mapping=MAPPING, searchable="email", mask="email")
    bench.run()
    write(bench, 2, s0="Moved@x")
    bench.run()
    assert [found(bench, text) for text in ("Buyer1@x", "Moved@x", "buyer1@x", "Buyer1")] == [["s1"], ["s0"], [], []]
    own = {name: list(bench.db[name].find({"workspace": bench.workspace})) for name in bench.db.list_collection_names()}
    assert own["trace_terms"]
    assert [name for name, stored in own.items() if re.search("buyer1@|moved@", repr(stored), re.IGNORECASE)] == []


def test_a_mistyped_searchable_field_stops_the_run(bench):
    bench.products()
    write(bench, 1)
    bench.task(mapping=MAPPING, searchable="emial")
    assert 'searchable uses "emial"' in bench.run().error.message
