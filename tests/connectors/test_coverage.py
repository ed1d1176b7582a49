import pytest

from syncline_connectors import conformance, registry
from tests.connectors.examples import modules

PUSHED = "webhook"
"""Its connection has nothing to read: the executor reads the calls that the gateway has stored."""


def suites_needed(name):
    """For each thing that the type declares, the suites of which one must run."""
    connector = registry.connector_for(name)
    yield conformance.ConnectionConformance
    if connector.source_options and name != PUSHED:
        yield conformance.Conformance, conformance.SourceConformance, conformance.ReportConformance
    if connector.actions - {"append", "replace"}:
        only_reports = connector.has_keys and not connector.runs_sql and name != "mongodb"
        writes_only = (conformance.WriteOnlyConformance,) if only_reports or not connector.source_options else ()
        yield conformance.Conformance, *writes_only, *[conformance.ListConformance] * only_reports
    if "append" in connector.actions:
        yield conformance.AppendConformance
    if "replace" in connector.actions:
        yield conformance.ReplaceConformance


@pytest.fixture(scope="module")
def runs():
    return [found for module in modules() for name, found in vars(module).items() if name.startswith("Test")]


@pytest.mark.parametrize("name", registry.channel_types())
def test_every_system_runs_the_conformance_suite_for_what_it_declares(runs, name):
    own = [run for run in runs if name in getattr(run, "types", ())]
    assert [suite for suite in suites_needed(name) if not any(issubclass(run, suite) for run in own)] == []
