"""A stand-in for BigQuery's REST API. sqlglot reads each statement as GoogleSQL, and DuckDB runs it.

Like BigQuery, it enforces no primary key, and allows no definition in a transaction. It alters a table only five
times, where BigQuery does so in 10 s.
"""

import base64
import re
import threading
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import duckdb
import sqlglot
from sqlglot import exp
from sqlglot.tokens import TokenType

from tests.servers.google import GoogleApi, Invalid, error
from tests.servers.rest_shop import Reply, running_shop

PAGE_ROWS = 150
_TYPES = {
    "VARCHAR": "STRING",
    "BIGINT": "INTEGER",
    "INTEGER": "INTEGER",
    "DECIMAL(38,9)": "NUMERIC",
    "DECIMAL(38,20)": "BIGNUMERIC",
    "DOUBLE": "FLOAT",
    "TIMESTAMP": "DATETIME",
    "TIMESTAMP WITH TIME ZONE": "TIMESTAMP",
    "BLOB": "BYTES",
}
_DECIMALS = {exp.DataType.Type.DECIMAL: "DECIMAL(38, 9)", exp.DataType.Type.BIGDECIMAL: "DECIMAL(38, 20)"}
_PARAMETERS = {"STRING": str, "INT64": int, "FLOAT64": float, "BOOL": lambda text: text == "true"}


def _field(name, declared):
    declared = str(declared)
    mode = "REPEATED" if declared.endswith("[]") else "NULLABLE"
    return {"name": name, "type": _TYPES.get(declared.rstrip("[]"), declared), "mode": mode}


def _cell(value):
    if isinstance(value, datetime) and value.tzinfo:
        value = (value - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)
    elif isinstance(value, bytes):
        value = base64.b64encode(value).decode()
    elif isinstance(value, bool):
        value = str(value).lower()
    return {"v": value.isoformat() if hasattr(value, "isoformat") else None if value is None else str(value)}


class BigQuery(GoogleApi):
    type, scope, documents = "bigquery", "https://www.googleapis.com/auth/bigquery", ["bigquery.v2"]
    things = """CREATE TABLE things (
        code STRING NOT NULL, quantity INT64, a_text STRING, a_integer INT64, a_decimal BIGNUMERIC, a_float FLOAT64,
        a_boolean BOOL, a_date DATE, a_timestamp DATETIME, a_timestamptz TIMESTAMP, a_json JSON, a_binary BYTES,
        PRIMARY KEY (code) NOT ENFORCED)"""

    def __init__(self):
        super().__init__()
        self.database = duckdb.connect(config={"threads": 1, "enable_external_access": False})
        self.database.execute("CREATE SCHEMA shop; SET GLOBAL TimeZone = 'UTC'")
        self.sessions, self.statements, self._altered = {}, [], Counter()
        self._jobs, self._keys, self._comments, self._one_call = {}, {}, {}, threading.Lock()

    def channel(self):
        return self.account() | {"project": "acme", "dataset": "shop"}

    def answer(self, call):
        with self._one_call:
            match call.method, call.path.removeprefix("/bigquery/v2/projects/acme/").split("/"):
                case "GET", ["datasets", "shop"]:
                    return Reply(
                        200, {"datasetReference": {"projectId": "acme", "datasetId": "shop"}, "location": "EU"}
                    )
                case "GET", ["datasets", "shop", "tables"]:
                    names = self.database.execute("SELECT table_name FROM duckdb_tables()").fetchall()
                    return Reply(200, {"tables": [self._reference(name) for (name,) in names]})
                case "GET", ["datasets", "shop", "tables", name]:
                    return Reply(200, self._table(name))
                case "POST", ["jobs"] if call.json["jobReference"]["jobId"] in self._jobs:
                    return error(409, "Already Exists: Job", "duplicate")
                case "POST", ["jobs"] if len(call.body) <= 10_000_000:
                    return Reply(200, self._insert(call.json))
                case "POST", ["jobs"]:
                    return error(413, "The request is too large")
                case "GET", ["jobs", id]:
                    return Reply(200, self._jobs[id][0])
                case "GET", ["queries", id]:
                    return Reply(200, self._page(*self._jobs[id], call.query))
            return error(404, f"Not found: {call.path}", "notFound")

    def _reference(self, name):
        return {"tableReference": {"projectId": "acme", "datasetId": "shop", "tableId": name}}

    def _table(self, name):
        fields = []
        for column, declared, nullable, _, default, _ in self.database.execute(f'DESCRIBE shop."{name}"').fetchall():
            more = {"description": self._comments.get((name, column)), "defaultValueExpression": default}
            more["mode"] = "REQUIRED" if nullable == "NO" else None
            fields.append(_field(column, declared) | {key: value for key, value in more.items() if value})
        key = {"tableConstraints": {"primaryKey": {"columns": self._keys[name]}}} if name in self._keys else {}
        described = {"description": comment} if (comment := self._comments.get(name)) else {}
        return self._reference(name) | {"schema": {"fields": fields}} | described | key

    def _insert(self, job):
        query, dry = job["configuration"]["query"], job["configuration"].get("dryRun")
        assert query["useLegacySql"] is False and job["jobReference"]["location"] == "EU"
        job |= {"status": {"state": "DONE"}, "statistics": {"query": {}}}
        session = next((each["value"] for each in query.get("connectionProperties", ())), None)
        if query.get("createSession"):
            session = job["jobReference"]["jobId"]
            self.sessions[session] = self.database.cursor()
            job["statistics"]["sessionInfo"] = {"sessionId": session}
        rows = []
        try:
            rows = self._run(query, session, dry, job["statistics"]["query"])
        except (duckdb.Error, sqlglot.errors.SqlglotError) as fault:
            empty = re.search(r"NOT NULL constraint failed: \w+\.(\w+)", str(fault))
            message = f"Required field {empty[1]} cannot be null" if empty else str(fault)
            if dry:
                raise Invalid(message, "invalidQuery") from None
            result = {"reason": "invalidQuery", "message": message}
            job["status"] |= {"errorResult": result, "errors": [result]}
        self._jobs[job["jobReference"]["jobId"]] = job, rows
        return job

    def _run(self, query, session, dry, statistics):
        text = query["query"]
        self.statements.append(text)
        if text == "CALL BQ.ABORT_SESSION()":
            return self.sessions.pop(session).close() or []
        marks = [token for token in sqlglot.tokenize(text, "bigquery") if token.token_type == TokenType.PLACEHOLDER]
        for number, mark in reversed(list(enumerate(marks))):
            text = f"{text[: mark.start]}@p{number}{text[mark.end + 1 :]}"
        values = {
            f"p{number}": _PARAMETERS[given["parameterType"]["type"]](given["parameterValue"]["value"])
            for number, given in enumerate(query.get("queryParameters", ()))
        }
        tree = sqlglot.parse_one(text, "bigquery")
        if session and isinstance(tree, exp.Create | exp.Alter | exp.Drop):
            raise duckdb.Error("DDL statements are not supported in a transaction")
        cursor = self.sessions[session] if session else self.database
        cursor.execute("USE shop")
        if isinstance(tree, exp.Alter):
            return self._alter(cursor, tree)
        cursor.execute(self._translated(tree) + " LIMIT 0" * bool(dry), values)
        if isinstance(tree, exp.Insert | exp.Update | exp.Delete):
            statistics["numDmlAffectedRows"] = str(cursor.fetchone()[0])
        if not isinstance(tree, exp.Query):
            return []
        statistics["schema"] = {
            "fields": [
                _field(f"f{at}_" if not name.isidentifier() else name, declared)
                for at, (name, declared, *_) in enumerate(cursor.description)
            ]
        }
        return cursor.fetchall()

    def _alter(self, cursor, tree):
        self._altered[tree.this.name] += 1
        if self._altered[tree.this.name] > 5:
            raise Invalid("Exceeded rate limits: too many table update operations", "jobRateLimitExceeded")
        for action in tree.actions:  # DuckDB takes one at a time.
            one = tree.copy()
            one.set("actions", [action.copy()])
            cursor.execute(self._translated(one))
        return []

    def _translated(self, tree):
        for key in list(tree.find_all(exp.PrimaryKey)):
            if "NOT ENFORCED" not in key.sql("bigquery"):
                raise duckdb.Error("Enforcement of primary keys is not supported")
            self._keys[tree.find(exp.Table).name] = [column.name for column in key.expressions]
            key.pop()
        for column in list(tree.find_all(exp.ColumnDef)):
            if options := column.find(exp.Properties):
                self._comments[tree.find(exp.Table).name, column.name] = options.find(exp.Literal).name
                options.parent.pop()
        if isinstance(tree, exp.Create) and (options := tree.args.get("properties")):
            self._comments[tree.find(exp.Table).name] = options.pop().find(exp.Literal).name
        for declared in list(tree.find_all(exp.DataType)):
            if declared.this in _DECIMALS:
                declared.replace(exp.DataType.build(_DECIMALS[declared.this]))
        for like in list(tree.find_all(exp.Like)):
            like.replace(exp.Escape(this=like.copy(), expression=exp.Literal.string("\\")))
        return tree.sql("duckdb")

    def _page(self, job, rows, query):
        if failed := job["status"].get("errorResult"):
            raise Invalid(failed["message"], failed["reason"])
        start = int(query.get("pageToken", 0))
        end = start + min(PAGE_ROWS, int(query.get("maxResults", PAGE_ROWS)))
        page = {"jobReference": job["jobReference"], "jobComplete": True, "totalRows": str(len(rows))}
        page |= job["statistics"]["query"]
        if some := rows[start:end]:
            page["rows"] = [{"f": list(map(_cell, row))} for row in some]
        return page | ({"pageToken": str(end)} if start < end < len(rows) else {})


@contextmanager
def running_bigquery():
    with running_shop(BigQuery()) as running, running.database:
        yield running
