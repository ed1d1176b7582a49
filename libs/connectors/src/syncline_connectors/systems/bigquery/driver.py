"""Runs statements as BigQuery's jobs, and describes its tables."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from google.cloud import bigquery

from syncline_common.specs import params
from syncline_common.specs.values import Scalar
from syncline_connectors.ddl import Ddl
from syncline_connectors.errors import ConnectorError, InvalidTask, ObjectNotFound, TransientError
from syncline_connectors.fields import Field
from syncline_connectors.kit.google.session import GoogleSession
from syncline_connectors.kit.names import table_named
from syncline_connectors.shared import Shared
from syncline_connectors.sql.warehouse.driver import Relation, Row, keyed_description
from syncline_connectors.systems.bigquery import DATASET, BigQuerySettings, dialect
from syncline_connectors.systems.bigquery.client import classed_errors, client_on

SCOPE = "https://www.googleapis.com/auth/bigquery"
_ONCE: dict[str, Any] = {"retry": None}
"""The session repeats what is harmless, and the executor the rest."""
_PARAMETER_TYPES = {bool: "BOOL", int: "INT64", float: "FLOAT64"}
_TRIPLE_QUOTED = re.compile(r"""('{3}|"{3})(?:[^\\]|\\.)*?\1""", re.DOTALL)


class BigQuery:
    ddl: Ddl = dialect.BigQueryDdl()
    given = "UNNEST(JSON_QUERY_ARRAY(?)) AS given_row"
    like = "LIKE ?"
    parsed = staticmethod(dialect.parsed)
    as_read = staticmethod(dialect.as_read)

    def __init__(self, settings: BigQuerySettings, shared: Shared) -> None:
        self._dataset = bigquery.DatasetReference(settings.project, settings.dataset)
        self._session = GoogleSession(settings, shared, SCOPE)
        self._client = client_on(self._session, settings.project)
        self._location: str | None = None

    def close(self) -> None:
        self._session.close()

    def cell(self, place: int) -> str:
        return f"JSON_VALUE(given_row, '$[{place}]')"

    def nanoseconds(self, field: Field, value: str) -> str | None:
        return None

    def json_objection(self, text: str) -> str | None:
        """PARSE_JSON itself refuses a number that it cannot keep."""
        return None

    def deletion(self, table: str, given: str, same: str) -> str:
        return f"DELETE FROM {table} t WHERE EXISTS (SELECT 1 FROM {given} WHERE {same})"

    def statements(self, script: str) -> list[str]:
        for token in params.sql_tokens(script, backslashes=True):
            text = _TRIPLE_QUOTED.match(script, token.start())
            if text and text.end() != token.end():
                raise InvalidTask(f"The SQL has a {text[1][0]} within {text[1]}. Put a backslash before it.")
        return params.statements(script, backslashes=True)

    def relations(self) -> list[Relation]:
        with classed_errors():
            return [self._described(table) for table in self._tables(self._dataset).values()]

    def has_schema(self, name: str) -> bool:
        try:
            with classed_errors():
                self._client.get_dataset(bigquery.DatasetReference(self._dataset.project, name), **_ONCE)
        except ObjectNotFound:
            return False
        return True

    def relation(self, name: str) -> Relation:
        dataset_id, _, table_id = name.rpartition(".")
        dataset = bigquery.DatasetReference(self._dataset.project, dataset_id or self._dataset.dataset_id)
        if not re.fullmatch(DATASET, dataset.dataset_id):
            raise InvalidTask(f'Write "{name}" as table or dataset.table. To read another project, use a query.')
        with classed_errors():
            return self._described(table_named(table_id, self._tables(dataset), f"The dataset {dataset.dataset_id}"))

    def fields(self, select: str, values: Sequence[Scalar]) -> list[Field]:
        with classed_errors():
            return list(map(dialect.field_of, self._start(select, values, dry_run=True).schema or ()))

    def select(self, statement: str, values: Sequence[Scalar] = ()) -> Iterator[Row]:
        with classed_errors():
            rows, count = self._start(statement, values).result(job_retry=None, **_ONCE), 0
            for row in rows:
                count += 1
                yield tuple(row)
        if count != rows.total_rows:
            raise TransientError(f"BigQuery sent {count:,} of a result's {rows.total_rows} rows.")

    def change(self, statement: str, values: Sequence[Scalar] = (), **options: Any) -> int:
        return self._finished(statement, values, **options).num_dml_affected_rows or 0

    @contextmanager
    def transaction(self) -> Iterator[Callable[[str, Sequence[Scalar]], int]]:
        session = self._finished("BEGIN TRANSACTION", (), create_session=True).session_info
        assert session and session.session_id
        change = partial(
            self.change, connection_properties=[bigquery.ConnectionProperty("session_id", session.session_id)]
        )
        try:
            yield change
            change("COMMIT TRANSACTION")
        finally:
            # This rolls back what is not committed. A session that it does not reach expires.
            with suppress(ConnectorError):
                change("CALL BQ.ABORT_SESSION()")

    def _finished(self, statement: str, values: Sequence[Scalar], **options: Any) -> bigquery.QueryJob:
        with classed_errors():
            job = self._start(statement, values, **options)
            job.result(max_results=0, job_retry=None, **_ONCE)
            return job

    def _start(self, statement: str, values: Sequence[Scalar], **options: Any) -> bigquery.QueryJob:
        # A statement that names no table would run in the US, and take its session there.
        self._location = self._location or self._client.get_dataset(self._dataset, **_ONCE).location
        bound = [bigquery.ScalarQueryParameter(None, _PARAMETER_TYPES.get(type(v), "STRING"), v) for v in values]
        config = bigquery.QueryJobConfig(default_dataset=self._dataset, query_parameters=bound, **options)
        return self._client.query(statement, config, location=self._location, job_retry=None, **_ONCE)

    def _tables(self, dataset: bigquery.DatasetReference) -> dict[str, bigquery.TableReference]:
        return {item.table_id: item.reference for item in self._client.list_tables(dataset, **_ONCE)}

    def _described(self, reference: bigquery.TableReference) -> Relation:
        table = self._client.get_table(reference, **_ONCE)
        key = table.table_constraints and table.table_constraints.primary_key
        at_home = reference.dataset_id == self._dataset.dataset_id
        description = keyed_description(
            reference.table_id if at_home else f"{reference.dataset_id}.{reference.table_id}",
            table.description,
            list(map(dialect.field_of, table.schema)),
            key.columns if key else [],
            [column.name for column in table.schema if column.default_value_expression],
        )
        sql = f"{self.ddl.quote(reference.dataset_id)}.{self.ddl.quote(reference.table_id)}"
        return Relation(sql, description, "VIEW" in (table.table_type or ""))
