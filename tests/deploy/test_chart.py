import json

import pytest

from syncline_common.service.limits import Limits
from tests.deploy.chart import PRODUCTION, Refused, containers, of_kind, pod_templates, render
from tests.servers.settings import settings_on


def test_the_console_gets_no_secret():
    console = pod_templates(render(*PRODUCTION))["console"]["spec"]
    variables = console["containers"][0]["env"]
    assert {each["name"]: each["value"] for each in variables}.items() >= {
        ("SYNCLINE_URL", "http://syncline-scheduler:8700"),
        ("SYNCLINE_TRACES_URL", "http://syncline-tracer:8700"),
    }
    assert not any("secret" in volume for volume in console["volumes"])


def test_both_apis_get_the_roles_and_only_the_scheduler_the_providers_secret():
    found = containers(render(*PRODUCTION))
    given = {name: {each["name"]: each.get("value") for each in it["env"]} for name, it in found.items()}
    roles = {
        name: json.loads(env["SYNCLINE_OIDC_ROLES"]) for name, env in given.items() if "SYNCLINE_OIDC_ROLES" in env
    }
    mapping = {"platform": {"default": "admin"}, "cn=support,ou=groups": {"default": "viewer"}}
    assert roles == {"scheduler": mapping, "tracer": mapping}
    assert [name for name, env in given.items() if "SYNCLINE_OIDC_CLIENT_SECRET" in env] == ["scheduler"]
    mounts = [each["mountPath"] for each in found["scheduler"]["volumeMounts"]]
    assert given["scheduler"]["SYNCLINE_OIDC_CA_FILE"].removesuffix("/ca.crt") in mounts


def test_every_service_gets_the_limits(monkeypatch):
    found = containers(render(*PRODUCTION, "--set-json", "limits.each.queued_runs=2000000"))
    for name in ("scheduler", "tracer", "webhook-gateway", "executor-0"):
        env = {each["name"]: each.get("value") for each in found[name]["env"]}
        for variable in ("SYNCLINE_LIMITS", "SYNCLINE_WORKSPACE_LIMITS"):
            monkeypatch.setenv(variable, env[variable])
        limits_of = settings_on("mongodb://unused", "redis://unused").limits_of
        assert limits_of("default") == Limits(running_runs=30, queued_runs=2_000_000)
        assert limits_of("trial") == Limits(running_runs=1, queued_runs=2_000_000, tasks=20)


def test_only_the_scheduler_gets_the_key_for_lineage():
    found = containers(render("--set", "openLineage.url=http://catalog:5000"))
    given = {name: {each["name"]: each.get("value") for each in it["env"]} for name, it in found.items()}
    assert given["scheduler"]["SYNCLINE_OPENLINEAGE_URL"] == "http://catalog:5000"
    assert [name for name, env in given.items() if "SYNCLINE_OPENLINEAGE_API_KEY" in env] == ["scheduler"]


def test_a_service_mounts_only_the_secret_files_that_it_reads():
    mounted = {
        name: [volume["secret"]["secretName"] for volume in pod["spec"]["volumes"] if "secrets-" in volume["name"]]
        for name, pod in pod_templates(render(*PRODUCTION)).items()
    }
    assert mounted["webhook-gateway"] == mounted["scheduler"] == ["syncline-webhook-secrets"]
    assert (mounted["executor-0"], mounted["tracer"]) == (["syncline-channel-secrets"], [])


def test_only_executors_mount_the_functions():
    given = '{"configMaps": {"default": "shop-functions"}, "packages": {"sales": ["rules", "more"]}}'
    pods = pod_templates(render("--set-json", f"functions={given}"))
    mounted = {
        name: each["configMap"] for name, pod in pods.items() for each in pod["spec"]["volumes"] if "configMap" in each
    }
    assert mounted == {"executor-0": {"name": "shop-functions"}}
    (executor,) = pods["executor-0"]["spec"]["containers"]
    assert {"name": "functions-0", "mountPath": "/etc/syncline/functions/default", "readOnly": True} in executor[
        "volumeMounts"
    ]
    assert {"name": "SYNCLINE_FUNCTIONS_FOLDER", "value": "/etc/syncline/functions"} in executor["env"]
    assert {"name": "SYNCLINE_FUNCTIONS_PACKAGES", "value": "sales:rules,sales:more"} in executor["env"]


def test_a_pools_resources_follow_from_its_size_and_slots_unless_given():
    own = '{"size": 2, "slots": 1, "replicas": 1, "resources": {"limits": {"memory": "3Gi"}}}'
    pools = f'[{{"size": 0, "slots": 2, "replicas": 1}}, {{"size": 4, "slots": 2, "replicas": 1}}, {own}]'
    found = containers(render("--set-json", f"executor.pools={pools}"))
    assert found["executor-0"]["resources"]["requests"] == {"cpu": "500m", "memory": "4608Mi"}
    assert found["executor-4"]["resources"]["requests"] == {"cpu": "8000m", "memory": "66048Mi"}
    assert found["executor-2"]["resources"] == {"limits": {"memory": "3Gi"}}


def test_an_upgrade_does_not_reset_what_keda_scales():
    manifests = render(*PRODUCTION)
    unset = {name for name, each in of_kind(manifests, "Deployment").items() if "replicas" not in each["spec"]}
    assert unset == set(of_kind(manifests, "ScaledObject")) == {"executor-0", "executor-4", "tracer"}


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("schedular.replicas=3", "schedular"),
        ("limits.each.runs=3", "runs"),
        ("executor.pools[0].size=3", "size"),
        ("kafka.brokers={user:password@kafka:9092}", "brokers"),
        ("ingress.enabled=true", "needs ingress.host"),
        ("sso.issuer=https://login.example", "needs sso.issuer, sso.clientId and sso.roles"),
        ("keda.enabled=true", "needs keda.prometheusUrl"),
        ("backup.enabled=true", "needs backup.existingClaim"),
        ("settings.SYNCLINE_BUS_PREFIX=other", "has a value of its own"),
    ],
)
def test_values_that_cannot_work_are_refused(setting, reason):
    with pytest.raises(Refused, match=reason):
        render("--set", setting)
