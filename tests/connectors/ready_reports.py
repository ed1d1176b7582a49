"""The tests that every ready report passes.

    class TestConformance(ReadyReportConformance):
        types, figures = ["ads"], {"campaign_report": "clicks", "campaigns": "budget"}

        @pytest.fixture
        def publish(self, system): ...

`ReportConformance` says what `figures` and `publish` are. This adds a load into a table, of the first of the reports.
"""

from syncline_connectors.conformance import ReportConformance


class ReadyReportConformance(ReportConformance):
    by_day = True
    """Whether the first report has a `day`, so that a row which vanishes from one is removed."""

    def test_days_that_are_loaded_again_replace_their_figures_and_make_no_duplicate(self, pg_bench, system, publish):
        bench, (name, figure), (a, b, c) = pg_bench, next(iter(self.figures.items())), self.days
        bench.channel("system", system.type, **system.channel())

        def load(first, last, **spec):
            source, destination = {"channel": "system", "object": name}, {"object": "report", "create_table": True}
            period = {"start_date": str(first), "end_date": str(last)}
            bench.task(source=source, destination=destination, key=[], **period, **spec)
            bench.did()
            return sorted(int(value) for (value,) in bench.shop.rows(f'select "{figure}" from report'))

        publish(name, {(a, 1): 11, (b, 2): 22, (b, 3): 23})
        assert load(a, b) == [11, 22, 23]
        publish(name, {(a, 1): 11, (b, 2): 25, (b, 3): 23, (c, 4): 34})
        assert load(b, c) == [11, 23, 25, 34]
        if self.by_day:
            publish(name, {(b, 2): 25, (c, 4): 34})
            assert load(b, c, on_missing="delete") == [11, 25, 34]
        comments = "select col_description(attrelid, attnum) from pg_attribute where attrelid = 'report'::regclass"
        assert all(comment for (comment,) in bench.shop.rows(f"{comments} and attnum > 0"))
