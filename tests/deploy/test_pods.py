"""The chart's production example, run as processes against a Kafka that demands TLS and SASL."""

import json
import signal
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest
from pymongo import MongoClient

from syncline.stack.hosting import PACKAGES
from syncline_common.bus.factory import create_transport
from tests.console.site import routes
from tests.deploy.chart import PRODUCTION, containers, of_kind, render
from tests.deploy.collector import collector
from tests.deploy.pods import Pod
from tests.deploy.shop import Shop, price_list
from tests.servers import databases
from tests.servers.oidc import OLD_AUTHLIB, oidc_provider, query_of
from tests.servers.secure_kafka import PASSWORD, USERNAME, secure_kafka, write_certificate
from tests.servers.settings import ADMIN_TOKEN, SECRET_KEY, settings_on
from tests.waiting import eventually

# Spans leave at once, where the SDK would collect them for five seconds.
QUICK_SPANS = ("--set-string", "settings.OTEL_BSP_SCHEDULE_DELAY=100")


def indexes_of(mongo_url):
    with MongoClient(mongo_url) as client:
        db = client.get_default_database()
        return {(name, index) for name in db.list_collection_names() for index in db[name].index_information()}


@pytest.fixture(scope="module")
def release(mongo_server, redis_url, tmp_path_factory):
    folder, manifests = tmp_path_factory.mktemp("pods"), render(*PRODUCTION, *QUICK_SPANS)
    certificates = write_certificate(folder / "etc/syncline/kafka-client")
    (folder / "etc/syncline/kafka-ca").symlink_to(certificates)
    (folder / "backups").mkdir()
    pods = {name: Pod(name, container, folder) for name, container in containers(manifests).items()}
    services = {name: pod for name, pod in pods.items() if pod.container["args"][0] == "serve"}
    with ExitStack() as stack:
        mongo_url, spans = stack.enter_context(databases.in_mongo(mongo_server)), stack.enter_context(collector())
        provider = stack.enter_context(oidc_provider())
        client = provider.settings(f"{pods['webhook-gateway'].url}/signin/callback")
        secret = {
            "SYNCLINE_OIDC_CLIENT_SECRET": client["oidc_client_secret"],
            "SYNCLINE_MONGO_URL": mongo_url,
            "SYNCLINE_REDIS_URL": redis_url,
            "SYNCLINE_SECRET_KEY": SECRET_KEY,
            "SYNCLINE_ADMIN_TOKEN": ADMIN_TOKEN,
            "SYNCLINE_KAFKA_USERNAME": USERNAME,
            "SYNCLINE_KAFKA_PASSWORD": PASSWORD,
        }
        addresses = {
            "SYNCLINE_OIDC_ISSUER": provider.url,
            "SYNCLINE_OIDC_CLIENT_ID": client["oidc_client_id"],
            "SYNCLINE_BUS_URL": stack.enter_context(secure_kafka(certificates)),
            "SYNCLINE_KAFKA_REPLICATION": "1",  # that address has one broker
            "SYNCLINE_URL": pods["scheduler"].url,
            "SYNCLINE_TRACES_URL": pods["tracer"].url,
            "SYNCLINE_PUBLIC_URL": pods["webhook-gateway"].url,
            "OTEL_EXPORTER_OTLP_ENDPOINT": spans.url,
        }
        for pod in pods.values():
            pod.configure(secret, addresses)
        pods["setup"].run_to_end()
        set_up = indexes_of(mongo_url)
        for pod in services.values():
            pod.launch(stack)
        for pod in services.values():
            pod.process.wait_until(lambda pod=pod: pod.answers("/readyz"))
        yield SimpleNamespace(**locals())


@pytest.fixture(scope="module")
def call(release):
    """One webhook call, and its run."""
    shop, scheduler = Shop(release.folder / "files/default"), release.pods["scheduler"].http
    shop.offer(price_list(3, 10))
    scheduler.post("/v1/apply", json=shop.project(schedule="webhook")).raise_for_status()
    url = scheduler.get("/v1/tasks/prices").json()["webhook_url"]
    run_id = release.pods["webhook-gateway"].http.post(url).json()["run_id"]
    eventually(lambda: scheduler.get(f"/v1/runs/{run_id}").json().get("ended_at"))
    assert shop.prices() == price_list(3, 10), scheduler.get(f"/v1/runs/{run_id}").text
    return SimpleNamespace(run_id=run_id, hook=url.rpartition("/")[2])


def test_every_service_starts_as_the_chart_starts_it_and_passes_its_probes(release):
    assert {pod.container["args"][1] for pod in release.services.values()} == {*PACKAGES, "console"}
    assert set(release.pods) - set(release.services) == {"setup", "backup"}
    for pod in release.services.values():
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            assert pod.answers(pod.container[probe]["httpGet"]["path"])


def test_the_console_is_given_no_secret_and_shows_what_both_apis_know(release, call):
    console = release.pods["console"]
    assert set(console.env) & set(release.secret) == set()
    assert console.http.post("/signin", data={"token": ADMIN_TOKEN}, headers={"Origin": console.url}).status_code == 303
    assert call.run_id in console.http.get("/runs").text
    eventually(lambda: console.http.get("/tasks/prices/traces").text.count("data-row") == 3)


@OLD_AUTHLIB
def test_a_person_signs_in_at_the_console_and_both_apis_know_their_role(release, call):
    provider, console = release.provider, release.pods["console"]
    with httpx.Client(base_url=console.url, timeout=30, trust_env=False) as browser:
        there = browser.get("/signin/sso").headers["location"]
        back = provider.authorize(there, provider.person("agent", "cn=support,ou=groups"))
        assert browser.get("/signin/callback", params=query_of(back)).status_code == 303
        assert [browser.get(page).status_code for page in ("/tasks/prices/traces", "/tokens")] == [200, 403]


def test_the_setup_job_makes_every_index_that_the_services_need(release):
    assert {index for index in indexes_of(release.mongo_url) - release.set_up if index[1] != "_id_"} == set()


def test_the_ingress_sends_every_route_to_the_service_that_has_it(release):
    rules = of_kind(release.manifests, "Ingress")["ingress"]["spec"]["rules"][0]["http"]["paths"]
    backends = {rule["path"].rstrip("/") + "/": rule["backend"]["service"]["name"] for rule in rules}
    for name in ("scheduler", "tracer", "webhook-gateway"):
        paths = set(release.pods[name].http.get("/openapi.json").json()["paths"]) - {"/healthz", "/readyz", "/metrics"}
        longest = {path: max(filter(f"{path}/".startswith, backends), key=len) for path in paths}
        assert {path: backends[prefix] for path, prefix in longest.items()} == dict.fromkeys(paths, f"syncline-{name}")
    for path in routes("get") | routes("post"):
        assert backends[max(filter(f"{path}/".startswith, backends), key=len)] == "syncline-console", path


def test_one_span_tree_leads_from_the_webhook_to_the_fold(release, call):
    def path_to(name):
        return [(span.service, span.name) for span in eventually(lambda: release.spans.path_to(name, call.run_id))]

    start = [("webhook-gateway", "POST /hooks/{hook}"), ("executor", "run")]
    assert path_to("apply") == [*start, ("executor", "work"), ("executor", "apply")]
    assert path_to("fold") == [
        *start,
        ("executor", "syncline.records.outcomes create"),
        ("tracer", "syncline.records.outcomes process"),
        ("tracer", "fold"),
    ]


def test_no_span_log_or_metric_holds_a_secret(release, call):
    eventually(lambda: release.spans.path_to("fold", call.run_id))
    told = [body.decode("latin-1") for body in release.spans.bodies]
    told += [pod.process.output() + pod.http.get("/metrics").text for pod in release.services.values()]
    assert [secret for secret in (call.hook, PASSWORD, SECRET_KEY, ADMIN_TOKEN) if secret in "".join(told)] == []


def test_a_run_shows_in_the_logs_and_the_metrics(release, call):
    executor, trace = (
        release.pods["executor-0"],
        eventually(lambda: release.spans.path_to("fold", call.run_id))[0].trace,
    )
    eventually(lambda: 'syncline_runs_ended_total{status="success"} 1.0' in executor.http.get("/metrics").text)
    eventually(lambda: "ended" in executor.process.output())
    [line] = [line for line in map(json.loads, executor.process.output().splitlines()) if "ended" in line["message"]]
    assert (line["run_id"], line["trace_id"]) == (call.run_id, trace.hex())
    assert 'syncline_records_folded_total{state="created"} 3.0' in release.pods["tracer"].http.get("/metrics").text


def test_the_nightly_backup_needs_only_mongodb_and_keeps_the_newest(release, call):
    backups, job = release.folder / "backups", release.pods["backup"]
    old = [f"syncline-2001010{day}T000000Z.zip" for day in range(1, 9)]
    for name in (*old, "syncline-by-hand.zip"):
        (backups / name).touch()
    written = json.loads(job.run_to_end("--json"))
    assert set(job.env) == {"PATH", "SYNCLINE_MONGO_URL"}
    assert written["documents"]["tasks"] == 1
    kept = [*(backups / name for name in old[2:]), backups / "syncline-by-hand.zip"]
    assert sorted(map(str, backups.iterdir())) == sorted([*map(str, kept), written["path"]])


@pytest.mark.parametrize(
    ("changes", "works"),
    [
        ({"SASL": "PLAIN"}, True),
        ({"SASL": "SCRAM-SHA-256"}, True),
        ({"PASSWORD": "wrong"}, False),
        ({"CA_FILE": ""}, False),
        ({"CERT_FILE": "", "KEY_FILE": ""}, False),
    ],
)
async def test_kafka_is_reached_only_with_the_right_trust_and_credentials(release, monkeypatch, changes, works):
    given = {name: value for name, value in release.pods["setup"].env.items() if name.startswith("SYNCLINE_KAFKA_")}
    for name, value in (given | {f"SYNCLINE_KAFKA_{name}": value for name, value in changes.items()}).items():
        monkeypatch.setenv(name, value)
    settings = settings_on("unused", "unused", bus_url=release.addresses["SYNCLINE_BUS_URL"], bus_prefix="syncline")
    with ExitStack() if works else pytest.raises(Exception, match=r"Unable to bootstrap|SaslAuthenticationFailed"):
        async with create_transport(settings).sending() as (_send, check):
            await check()


def test_every_service_ends_cleanly_on_sigterm(release):
    for pod in release.services.values():
        pod.process.send(signal.SIGTERM)
    assert {name: pod.process.wait() for name, pod in release.services.items()} == dict.fromkeys(release.services, 0)
