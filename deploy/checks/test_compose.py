import json
import os
import subprocess

import pytest

from syncline.stack.hosting import PACKAGES
from syncline.stack.programs import Program
from tests.deploy.chart import ROOT
from tests.servers.install import find

COMPOSE = Program("docker-compose", "docker-compose", oldest=(2, 20))
SECRETS = {"SYNCLINE_SECRET_KEY": "a-key-of-ones-own", "SYNCLINE_ADMIN_TOKEN": "a-token-of-ones-own"}


def configured(variables):
    command = [find(COMPOSE), "--env-file", os.devnull, "config", "--format=json"]
    return subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True)


@pytest.mark.parametrize("missing", SECRETS)
def test_it_does_not_start_without_a_key_and_a_token(missing):
    done = configured(SECRETS | {missing: ""})
    assert done.returncode != 0
    assert f"{missing} is missing a value: put one into .env" in done.stderr


def test_the_compose_file_is_valid_and_each_service_has_a_health_check():
    done = configured(SECRETS)
    assert (done.returncode, done.stderr) == (0, "")
    services = json.loads(done.stdout)["services"]
    assert {name for name in services if "healthcheck" in services[name]} == {
        *PACKAGES,
        *("console", "mongo", "redis", "kafka"),
    }
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {"127.0.0.1"}
    assert set(services["console"]["environment"]) == {"SYNCLINE_URL", "SYNCLINE_TRACES_URL"}
