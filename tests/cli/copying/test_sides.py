"""What a source or a destination stands for."""

import pytest

from syncline.copying.sides import side_of
from syncline_common.specs.channel import ChannelSpec
from syncline_connectors.registry import settings_of


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name in ("AWS_SESSION_TOKEN", "AWS_REGION", "AWS_ENDPOINT_URL"):
        monkeypatch.delenv(name, raising=False)
    given = {"MYSQL_USER": "app", "MYSQL_PWD": "p@ss/%", "AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key"}
    for name, value in given.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    ("given", "channel_type", "settings", "file"),
    [
        ("sqlite:///a.db", "sqlite", {"url": "HERE/a.db"}, None),
        ("sqlite:////srv/a", "sqlite", {"url": "/srv/a"}, None),
        ("in/*/a.csv", "files", {"url": "HERE/in"}, "*/a.csv"),
        ("mysql://erp.example/main", "mysql", {"url": "mysql://app:p%40ss%2F%25@erp.example/main"}, None),
        ("mariadb://me:own@erp.example/main", "mysql", {"url": "mariadb://me:own@erp.example/main"}, None),
        ("postgresql+psycopg://db.example/a", "postgres", {"url": "postgresql+psycopg://db.example/a"}, None),
        ("s3://b/in/a%20b.csv", "files", {"url": "s3://b/in", "secret_access_key": "key"}, "a b.csv"),
        ("s3://b/in/*/a.csv?region=eu-1", "files", {"url": "s3://b/in", "region": "eu-1"}, "*/a.csv"),
        ("s3://b/in", "files", {"url": "s3://b/in"}, None),
        ("sftp://me@h.example/a.csv", "files", {"url": "sftp://me@h.example/"}, "a.csv"),
        ("https://h.example/get/a.csv?token=1", "files", {"url": "https://h.example/get/a.csv?token=1"}, "a.csv"),
        (
            "snowflake://me:token@org-1/DB/RAW?warehouse=W",
            "snowflake",
            {"url": "https://org-1.snowflakecomputing.com", "default_schema": "RAW", "warehouse": "W"},
            None,
        ),
    ],
)
def test_a_path_or_url_gives_a_valid_channel_and_its_file(here, given, channel_type, settings, file):
    side = side_of(given, "source", {})
    assert (side.type, side.object) == (channel_type, file)
    assert {name: side.settings[name].replace(str(here), "HERE") for name in settings} == settings
    settings_of(ChannelSpec(id="source", type=side.type, **side.settings))


def test_bigquery_signs_in_with_the_usual_key_file(here, monkeypatch):
    (here / "key.json").write_text('{"private_key": "k", "client_email": "a@example.com"}')
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "key.json")
    side = side_of("bigquery://shop-1/raw", "destination", {})
    settings = settings_of(ChannelSpec(id="destination", type=side.type, **side.settings))
    assert (settings.project, settings.dataset, settings.service_account) == (
        "shop-1",
        "raw",
        (here / "key.json").read_text(),
    )
