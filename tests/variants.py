"""Cases that only `make test-all` runs. Each repeats a case of `make test` with another seed, server or input."""

import re
from collections import defaultdict
from zlib import crc32

_REPEATS = (
    r"faults/test_kinds\.py",
    r"undo/test_any_run\.py::(test_any_run\w+\[\w+-[^1]\]|\w+mariadb|\w+\[mariadb)",
    r"undo/test_(records|other_ends)\.py::\w+\[(mysql|postgres-replaced|[3579]\]|1[13]\]|[02]\])",
    r"undo/test_with_other_keys\.py::\w+\[(mysql|sqlite|body)",
    r"tables/test_undo\.py::\w+\[(mysql|sqlite)",
    r"test_the_objects_of_an_api_and_a_table_without\w+\[bigquery",
    r"test_airbyte\.py::test_a_read_that_does_not_end_well\w+\[(status..RUNNING|say)",
    r"test_a_record_goes_just_when_every_slice_that_had\w+\[1\]",
    r"test_schema_changes\.py::test_(?!source_types)\w+\[(\w+-)?(mysql|sqlite|snowflake)",
    r"test_mysql_copy_has_the_same_definitions_and_rows\[mariadb",
    r"tests/e2e/test_(sync|processes)\.py::.*\[redis",
    r"test_the_sides_converge_nothing_echoes_and_no_edit_is_lost_unreported\[1\]",
    r"test_leaving_files_unparsed_never_changes_what_a\w+\[[12]\]",
    r"test_crash_at_any_step_converges_without_duplicates\[source stays\]",
    r"test_a_walk_through_every_step_keeps_every_key\[table\]",
    r"test_swaps_circles_and_chains_end_right_in_one_r\w+\[\w+-code\]",
    r"test_text_comes_back_from_sftp_as_it_was_written\[(?!csv)",
    r"tests/executor/write/sync/test_(guards|links|sync)\.py::\w+\[(mysql|mongodb)\b",
    r"tests/(executor/write/|scheduler/tables/test_r).*\[sqlite\b",
    r"tests/scheduler/tables/test_rows\.py::\w+\[mysql\b",
    r"test_after_a_repair_a_verification_finds_nothing\[(?!sqlite)",
    r"test_a_file_as_it_was_written_has_no_difference\[(?!csv)",
    r"test_lookups\.py::test_(change_in|text_is|emptied)\w+\[sqlite",
    r"connectors/systems/.*::test_days_that_are_loaded_again",
    r"test_an_emptied_side_does_not_empty_the_other_and\w+\[destination",
    r"test_a_record_that_a_reload_leaves_out_is_missing\w+\[source-keep",
    r"test_a_restored_side_does_not_take_the_other_back\w+\[destination",
    r"test_each_column_of_a_wide_table_reads_and_refuses\w+\[False",
    r"test_every_parquet_type_comes_back_exactly\[1",
    r"test_a_failing_record_never_drops_out_of_the_file\[(value|duplicate|no key)",
)
_DATABASE = re.compile(
    r"(?<=[\[-])(postgres|mysql|mariadb|sqlite|mongodb|bigquery|snowflake|(pg|my|maria)(_bench)?)(?=[\]-])"
)
_ON_EVERY_DATABASE = ("tests/connectors/", "tests/executor/write/undo/test_any_run.py")


def repeats(tests):
    """Of cases that differ only in their database, one runs. The test's name picks it, so each has a share."""
    listed = {test for test in tests if any(re.search(pattern, test.nodeid) for pattern in _REPEATS)}
    alike = defaultdict(list)
    for test in tests:
        if test not in listed and not test.nodeid.startswith(_ON_EVERY_DATABASE):
            alike[_DATABASE.sub("", test.nodeid)].append(test)
    for name, cases in alike.items():
        cases.pop(crc32(name.encode()) % len(cases))
        listed.update(cases)
    return listed
