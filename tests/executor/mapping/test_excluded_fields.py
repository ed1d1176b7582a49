"""`exclude_fields` in a single transfer."""

import pytest


@pytest.mark.parametrize("creates", [False, True])
def test_an_excluded_field_is_neither_written_nor_traced_even_where_the_table_has_it(bench, creates):
    bench.products()
    bench.file("sku,Name,price", "A,hush,1")
    bench.task(exclude_fields="name", destination={"create_table": creates}, debug=True)
    run = bench.run()
    assert (run.warnings, bench.shop.rows("select sku, name, price from products")) == ([], [("A", None, 1)])
    assert "hush" not in str([*bench.db.traces.find({"task_uid": run.task_uid}), bench.listed(run, "samples")])


def test_a_name_that_the_source_lacks_stops_the_run_before_it_writes(bench):
    bench.products()
    bench.file("sku,name,price", "A,hush,1")
    bench.task(exclude_fields="nmae")
    assert 'exclude_fields uses "nmae"' in bench.run().error.message
    assert bench.shop.rows("select * from products") == []
