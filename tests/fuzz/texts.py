"""What people write: project files, tasks, expressions, templates, dates, queries and addresses."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pydantic_core
from pydantic import TypeAdapter, ValidationError

from syncline.copying.sides import side_of
from syncline.errors import WrongCall
from syncline.project import yaml_edit
from syncline.project.yaml_file import Unreadable, as_typed
from syncline.testing.literals import Unquoted
from syncline_common.security.policy.addresses import parse_ranges
from syncline_common.specs import params
from syncline_common.specs.parameters import Expression
from syncline_common.specs.task import TaskSpec
from syncline_common.specs.values import parse_duration
from syncline_common.time import dates
from syncline_connectors.errors import InvalidTask
from syncline_connectors.kit import sql_text
from syncline_connectors.shared import Rate
from syncline_connectors.systems.google_ads.queries import Query
from syncline_connectors.systems.mongodb.selection import parsed_query
from syncline_connectors.systems.mongodb.settings import MongoSettings
from syncline_connectors.systems.mysql.settings import MysqlSettings
from syncline_connectors.systems.postgres.settings import PostgresSettings
from syncline_connectors.systems.salesforce import archives, soql
from syncline_console import yaml_text
from tests.fuzz.running import Target

PARAMS = {"a": "x'y", "n": 7, "day": "2026-01-31"}
YAML = """# Prices
key: &key [sku, "no"]   # two parts
base: &base {a: 1.50, b: '${HOME}', c: null}
mapping:
  name: >-
    trim(name)
  ? price
  : "net * 1.19\\u00e4"
steps:
  - {run: one, at: 08:00, on: 2026-01-31}
  - - 0x1F
"""
SCHEDULES = [
    {"cron": "*/5 8-18 1,L * mon#2", "timezone": "Europe/Berlin"},
    {"every": "1h30m"},
    {"weekly": "mon,thu 08:00"},
    {"monthly": "1,last 18:00"},
    {"daily": "08:00"},
]
EXPRESSIONS = [
    "round(net * 1.19, 2) || ' EUR' -- gross",
    "CASE WHEN \"a b\" IN (1, 2e3) THEN ref('category', code) ELSE {{ day:%Y }} END",
    "list_transform(img[1:2], lambda x: x.url::DECIMAL(10, 2))[1]",
    "coalesce(strptime(day, '%d.%m.%Y') + INTERVAL 1 DAY, now()) IS NOT NULL",
]
SQL = "SELECT '{{ a }}', E'it\\'s;', \"b\"\"\", $x$;$x$, `c` /* {{ no }} */ FROM t WHERE d > {{ day:%Y-%m }}; -- end\n"
TABLE = """CREATE TABLE "s"."t" (a int DEFAULT nextval('s.q'::regclass) NOT NULL, /* , */
[b c] text CHECK (`b` <> 'x''y'),
PRIMARY KEY (a)) -- end"""
URLS = {
    "postgresql://me:p%40/ss@db.example:5432,[::1]/shop?sslmode=require": PostgresSettings,
    "mysql://me:pass@db.example:3306/shop": MysqlSettings,
    "mongodb://me:pass@one.example,two.example:27018/shop?replicaSet=main": MongoSettings,
}
SIDES = [
    "snowflake://me:p%40ss@account/shop/public?warehouse=small",
    "sftp://me@files.example:22/in/*.csv?host_key=a",
    "s3://bucket/in/a.parquet",
    "sqlite:///shop.db",
    "file:///nowhere/in/*.csv",
]
_TASK = TypeAdapter(TaskSpec)


def of_text(parse, seeds, *refuses_with):
    return Target(
        lambda data: parse(data.decode(errors="replace")), lambda: [it.encode() for it in seeds], refuses_with
    )


def project_file(text):
    """As `apply` reads it, and as `pull` then changes it."""
    if isinstance(values := as_typed(text), dict) and len(text) < 10_000:
        yaml_edit.edited(text, values | {"key": "other"})


def task(data):
    try:
        written = pydantic_core.from_json(data, allow_inf_nan=False)  # as the API does first
    except ValueError:
        return
    _TASK.validate_python(written)


def tasks():
    """The examples', so that the seeds grow with the product."""
    files = sorted((Path(__file__).parents[2] / "examples").glob("*/tasks/*.yaml"))
    return [json.dumps(as_typed(file.read_text()) | {"id": file.stem}).encode() for file in files]


def schedules():
    job = {"id": "a", "steps": [{"noop": True}]}
    return [json.dumps(job | {"schedule": each}).encode() for each in SCHEDULES]


def template(text):
    for fill in (params.text, params.url, params.path):
        fill(text, PARAMS)


def script(text):
    for backslashes in (False, True):
        params.statements(text, backslashes=backslashes)
        params.sql(text, PARAMS, backslashes=backslashes)


def definition(text):
    sql_text.with_names(text, str.upper)
    dialect = ("postgres", "sqlite", "mysql")[len(text) % 3]
    for item in sql_text.items_of(text, dialect)[0]:
        sql_text.clauses(item, dialect, ("DEFAULT", "CHECK"))
        sql_text.columns_in(item, dialect, ["a"])


def database_url(text):
    """It is only parsed. Nothing connects."""
    model = next((model for url, model in URLS.items() if url[:2] == text[:2]), PostgresSettings)
    settings = model(url=text)
    settings.secrets(), settings.shown()


def relative_date(text):
    dates.resolve(text, datetime(2026, 3, 29, 1, tzinfo=UTC), "Europe/Berlin", is_end=True)


def literal(text):
    if value := Unquoted.read(text):
        value.meant()


TARGETS = {
    "yaml": of_text(project_file, [YAML, "a: &a {b: 1}\nc:\n  <<: *a\n  d: |\n    text\n"], Unreadable),
    "console_yaml": of_text(yaml_text.load, ["a: [1, {b: 2026-01-31}]\nc: !!str 7\nd: >\n  text\n"], ValueError),
    "task": Target(task, tasks, (ValidationError,)),
    "schedule": Target(task, schedules, (ValidationError,)),
    "expression": of_text(TypeAdapter(Expression).validate_python, EXPRESSIONS, ValidationError),
    "template": of_text(template, ["in/{{ day:%Y/%m }}/{{a}}-{{ n }}.csv?x=1"], params.ParamError),
    "sql": of_text(script, [SQL], params.ParamError),
    "definition": of_text(definition, [TABLE]),
    "date": of_text(
        relative_date, ["end of month -1 month +2 hours", "2026-01-31T08:00:00.5+01:00"], params.ParamError
    ),
    "url": of_text(database_url, URLS, ValidationError),
    "copy_side": of_text(lambda text: side_of(text, "source", {}), SIDES, WrongCall),
    "duration": of_text(parse_duration, ["1d2h30m5s7ms"], ValueError),
    "rate": of_text(Rate.parse, ["100 / 20s"], ValueError),
    "literal": of_text(literal, ["-12.50", "2026-01-31", "2026-01-31T08:00:00+01:00", "True"]),
    "soql": of_text(
        lambda text: archives.for_query_all(soql.bound(text, PARAMS)),
        ["SELECT Id, (SELECT Id FROM Tasks WHERE a = 'b\\'') FROM Account WHERE d > {{ day }} ORDER BY Id"],
        InvalidTask,
        params.ParamError,
    ),
    "ranges": of_text(parse_ranges, ["10.0.0.0/8, 10.1.2.3:5432,[fd00::/8]:443,::1"], ValueError),
    "gaql": of_text(
        Query.parse,
        ["SELECT campaign.id, metrics.clicks FROM campaign WHERE a = 'b\\'' ORDER BY a LIMIT 5"],
        InvalidTask,
    ),
    "mongo_query": of_text(
        lambda text: parsed_query(text, PARAMS),
        [
            '\n{"aggregate": "a", "pipeline": [{"$match": {"n": {{ n }}, "d": {"$date": "2026-01-31T00:00:00Z"}}}]}',
            '{"aggregate": "a", "pipeline": [{"a": {"$binary": {"base64": "AA==", "subType": "00"}}, '
            '"b": {"$numberLong": "1"}, "c": {"$timestamp": {"t": 1, "i": 2}}, "d": {"$date": {"$numberLong": "1"}}}]}',
        ],
        InvalidTask,
        params.ParamError,
    ),
}
