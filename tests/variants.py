"""Cases that only `make test-all` runs. Each repeats a case of `make test` with another seed, server or input."""

import re

_REPEATS = (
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
)


def is_repeat(test):
    return any(re.search(pattern, test.nodeid) for pattern in _REPEATS)
