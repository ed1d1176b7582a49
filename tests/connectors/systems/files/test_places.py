"""One contract for every place, each on a real server but Google Drive."""

import gzip
import imaplib
import ssl
from contextlib import ExitStack, closing
from datetime import timedelta
from email.message import EmailMessage
from http.server import BaseHTTPRequestHandler

import asyncssh
import paramiko
import pytest
import trustme
from pyarrow import fs
from pydantic import ValidationError

from syncline_common.ids import new_uid
from syncline_common.security.policy.policy import Denied
from syncline_common.specs.source import Source
from syncline_common.time import clock
from syncline_connectors.capabilities import Settled
from syncline_connectors.errors import ConnectionFailed, InvalidTask, ObjectNotFound
from syncline_connectors.protocol import ReadRequest
from syncline_connectors.systems.files import CONNECTOR
from syncline_connectors.systems.files.places import place_for
from syncline_connectors.systems.files.places.s3 import Bucket
from syncline_connectors.systems.files.places.sftp import SftpFolder, _Answer
from syncline_connectors.systems.files.selection import select
from tests.servers import files as servers
from tests.servers.google_drive import Drive
from tests.servers.rest_shop import running_shop
from tests.servers.settings import deployed
from tests.servers.sftp import PASSWORD, USER, sftp_server
from tests.waiting import eventually

CA = trustme.CA()
TRUST = {"ca_certificate": CA.cert_pem.bytes().decode()}
LOGIN = {"username": USER, "password": PASSWORD}


def source(name, **options):
    return Source(channel="supplier", object=name, **options)


def connect(settings):
    return CONNECTOR.connect(CONNECTOR.settings(**settings))


def rows_of(connection, source, workdir):
    with connection.read(ReadRequest(source, workdir, ["sku"])) as reading:
        return [
            (batch.items, sku) for batch in reading.batches for row in batch.rows.to_pylist() for sku in row.values()
        ]


@pytest.fixture(autouse=True)
def _no_watching(monkeypatch):
    """Uploads cannot be dated back on every server. test_waiting.py is about young files."""
    monkeypatch.setattr("syncline_connectors.systems.files.selection.QUIET", timedelta())


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    CA.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(path)
    return path


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    return tmp_path_factory.mktemp("served")


@pytest.fixture(scope="module")
def sftp(served):
    with sftp_server(served) as server:
        yield server


@pytest.fixture(scope="module")
def root_of(served, sftp, certificate):
    """The settings of a channel on each kind of server, which starts when it is first asked for."""
    roots = {"local": {"url": f"{served}/"}, "sftp": sftp.settings}

    def start(kind):
        if kind == "s3":
            keys = running.enter_context(servers.s3())
            options = {"endpoint_override": keys["endpoint"], "region": "us-east-1", "allow_bucket_creation": True}
            fs.S3FileSystem(access_key=USER, secret_key=PASSWORD, **options).create_dir("inbox")
            return {"url": "s3://inbox/"} | keys
        if kind == "gdrive":
            return running.enter_context(running_shop(Drive())).channel("0Shared/")
        port = running.enter_context(servers.ftp(served, certificate if kind == "ftps" else ""))
        return {"url": f"{kind}://127.0.0.1:{port}/"} | LOGIN | (TRUST if kind == "ftps" else {})

    with ExitStack() as running, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield lambda kind: roots.get(kind) or roots.setdefault(kind, start(kind))


class Folder:
    def __init__(self, root, scratch):
        self.settings, self.scratch = root | {"url": root["url"] + new_uid()}, scratch
        self.place = place_for(CONNECTOR.settings(**self.settings))

    def put(self, name, content):
        (self.scratch / "upload").write_bytes(content.encode() if isinstance(content, str) else content)
        self.place.put(self.scratch / "upload", name)

    def contents(self):
        return {file.name: self.place.fetch(file, self.scratch).read_text() for file in self.place.find("**/*")}


@pytest.fixture(params=["local", "sftp", "ftp", "ftps", "s3", "gdrive"])
def folder(request, root_of, tmp_path):
    made = Folder(root_of(request.param), tmp_path)
    with closing(made.place):
        yield made


def test_a_glob_finds_finished_files_in_order(folder, tmp_path):
    for name in ["b [1] #ä?.csv", "a.csv", ".half.csv", "c.csv.part", "2026/06/d.csv"]:
        folder.put(name, f"sku\n{name[0]}\n")
    folder.put("e.csv.gz", gzip.compress(b"sku\ne\n"))
    with connect(folder.settings) as connection:
        connection.test()
        assert [sku for _, sku in rows_of(connection, source("*.csv*"), tmp_path)] == ["a", "b", "e"]
        assert connection.matching(source("**/*.csv")) == ["2026/06/d.csv", "a.csv", "b [1] #ä?.csv"]
        assert rows_of(connection, source("b [1] #ä?.csv"), tmp_path) == [("b [1] #ä?.csv", "b")]
        assert connection.matching(source("nowhere/*.csv")) == []
        with pytest.raises(ObjectNotFound, match=r"It has: a\.csv"):
            rows_of(connection, source("x.csv"), tmp_path)


def test_the_signature_follows_the_content_and_the_age_follows_the_server(folder, tmp_path, monkeypatch):
    def signature(content):
        folder.put("a.csv", content)
        with connect(folder.settings) as connection:
            return connection.signature(ReadRequest(source("*.csv"), tmp_path))

    assert signature("sku\n1\n") == signature("sku\n1\n") != signature("sku\n2\n")
    assert folder.contents() == {"a.csv": "sku\n2\n"}
    aged = source("*.csv", min_age="20m")
    assert select(folder.place, aged).files == []
    later = clock.now() + timedelta(minutes=21)
    monkeypatch.setattr(clock, "now", lambda: later)
    assert len(select(folder.place, aged).files) == 1


def test_consuming_archives_rejects_and_spares_what_has_changed(folder, tmp_path):
    for name in ["a.csv", "b.csv", "c.csv", "done/a.csv"]:
        folder.put(name, f"sku\n{name}\n")
    inbox = source("**/*.csv", consume={"archive": "done"})
    with connect(folder.settings) as connection:
        assert [item for item, _ in rows_of(connection, inbox, tmp_path)] == ["a.csv", "b.csv", "c.csv"]
        folder.put("c.csv", "sku\nnewer and longer\n")
        connection.consume(inbox, [Settled("a.csv"), Settled("b.csv", ["b.csv:2: no"]), Settled("c.csv")])
        assert folder.contents() == {
            "c.csv": "sku\nnewer and longer\n",
            "done/a.csv": "sku\ndone/a.csv\n",
            "done/a-2.csv": "sku\na.csv\n",
            "errors/b.csv": "sku\nb.csv\n",
            "errors/b.csv.errors.txt": "b.csv:2: no\n",
        }
        rows_of(connection, source("c.csv", consume=True), tmp_path)
        connection.consume(source("c.csv", consume=True), [Settled("c.csv")])
    assert "c.csv" not in folder.contents()


@pytest.mark.parametrize(
    ("kind", "change", "cause"),
    [
        ("sftp", {"private_key": None, "password": "canary"}, "refuses the user"),
        ("sftp", {"private_key": "canary"}, "private_key cannot be read"),
        ("ftp", {"password": "canary"}, "refuses the login"),
        ("ftps", {"ca_certificate": None}, "certificate is not trusted"),
        ("s3", {"secret_access_key": "canary"}, "Cannot list the bucket"),
        ("s3", {"url": "s3://absent"}, "does not exist"),
    ],
)
def test_a_refused_connection_names_the_cause_and_no_secret(root_of, kind, change, cause):
    with pytest.raises(ConnectionFailed, match=cause) as caught, connect(root_of(kind) | change) as connection:
        connection.test()
    assert "canary" not in str(caught.value)


@pytest.mark.parametrize("kind", ["sftp", "ftp", "s3"])
def test_the_operators_policy_is_asked_first(root_of, kind):
    denied = CONNECTOR.settings(**root_of(kind)).under(deployed(outbound_deny="127.0.0.0/8"))
    with pytest.raises((ConnectionFailed, Denied), match="policy denies"), CONNECTOR.connect(denied) as connection:
        connection.test()


def test_a_long_listing_of_a_bucket_is_read_to_its_end(root_of, tmp_path, monkeypatch):
    folder, page = Folder(root_of("s3"), tmp_path), Bucket._page
    monkeypatch.setattr(Bucket, "_page", lambda bucket, query: page(bucket, query | {"max-keys": "2"}))
    with closing(folder.place):
        for name in "abcde":
            folder.put(f"{name} +.csv", name)
        assert "".join(folder.contents().values()) == "abcde"


@pytest.mark.parametrize("host_key", [[], "SHA256:" + "A" * 43])
def test_sftp_sends_no_credential_to_a_server_with_another_key(sftp, host_key):
    sftp.logins.clear()
    with pytest.raises(ConnectionFailed, match="shows the key SHA256:"):
        connect(sftp.settings | {"host_key": host_key})
    assert sftp.logins == []


def test_sftp_does_not_miss_an_answer_that_comes_at_once(sftp, monkeypatch):
    send, noticed = paramiko.Transport._send_message, []

    def send_and_dawdle(transport, message):
        send(transport, message)
        if message.asbytes().startswith(paramiko.common.cMSG_USERAUTH_REQUEST):
            eventually(lambda: transport.is_authenticated() and transport.auth_handler.auth_event.is_set(), "a login")

    monkeypatch.setattr(paramiko.Transport, "_send_message", send_and_dawdle)
    monkeypatch.setattr(paramiko.AuthHandler, "wait_for_response", lambda _, event: noticed.append(event.is_set()))
    with connect(sftp.settings):
        assert noticed == [True]


@pytest.mark.parametrize(("hangs_up", "cause"), [(True, "hung up before the login"), (False, "did not answer in time")])
def test_sftp_gives_up_on_a_server_that_stops_after_the_key_exchange(sftp, monkeypatch, hangs_up, cause):
    def asked_for_a_login(connection, *_):
        if hangs_up:
            connection.abort()

    monkeypatch.setitem(
        asyncssh.SSHServerConnection._packet_handlers, paramiko.common.MSG_SERVICE_REQUEST, asked_for_a_login
    )
    log_in = SftpFolder._log_in

    def impatiently(folder, transport):
        transport.auth_timeout = 60 if hangs_up else 0.01
        log_in(folder, transport)

    monkeypatch.setattr(SftpFolder, "_log_in", impatiently)
    with pytest.raises(ConnectionFailed, match=cause):
        connect(sftp.settings)


def test_sftp_gives_up_on_a_server_that_stops_after_the_login(sftp, monkeypatch):
    monkeypatch.setattr(asyncssh.SSHServerChannel, "_service_requests", lambda _: None)
    monkeypatch.setattr("syncline_connectors.systems.files.places.sftp._Answer", lambda _: _Answer(0.01))
    with pytest.raises(ConnectionFailed, match="did not answer in time"):
        connect(sftp.settings)


def test_sftp_takes_a_scanned_key_a_password_or_a_key_with_a_passphrase(sftp):
    scanned = "[127.0.0.1]:22 " + sftp.host_key.export_public_key().decode()
    locked = sftp.user_key.export_private_key(passphrase="open", rounds=1, ignore_few_rounds=True).decode()
    stranger = asyncssh.generate_private_key("ecdsa-sha2-nistp256").export_private_key().decode()
    for change in [{"private_key": stranger} | LOGIN, {"private_key": locked, "passphrase": "open"}]:
        sftp.logins.clear()
        with connect(sftp.settings | {"host_key": scanned} | change) as connection:
            connection.test()
        assert set(sftp.logins) == {USER}


@pytest.mark.parametrize("algorithm", ["ssh-rsa", "ecdsa-sha2-nistp256"])
@pytest.mark.parametrize("form", ["openssh", "pkcs8-pem"])
def test_sftp_logs_in_with_each_kind_of_key(sftp, algorithm, form):
    key = asyncssh.generate_private_key(algorithm)
    sftp.authorized.load(key.export_public_key().decode())
    sftp.logins.clear()
    with connect(sftp.settings | {"private_key": key.export_private_key(form).decode()}):
        assert sftp.logins == [USER]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"url": "gs://bucket"}, "gs:// is not supported"),
        ({"url": "sftp://me:canary/p@ss@host/in"}, "Percent-encode"),
        ({"url": "ftp://host/a%0D%0ADELE%20b"}, "out of place"),
        ({"url": "./inbox", "password": "canary"}, "does not go with a local folder"),
        ({"url": "sftp://host/in"}, "username"),
        ({"url": "s3://key:canary@bucket"}, "settings of their own"),
        ({"url": "sftp://me@host", "host_key": "yes"}, "ssh-keyscan"),
    ],
)
def test_wrong_settings_are_refused_without_showing_a_secret(settings, cause):
    with pytest.raises(ValidationError, match=cause) as caught:
        CONNECTOR.settings(**settings)
    assert "canary" not in str(caught.value)


def test_no_secret_is_shown():
    settings = CONNECTOR.settings(url="https://me:canary-1@host/in?key=canary-22", password="canary-3")
    assert "canary" not in f"{settings.shown()} {settings.address()} {settings!r}"
    assert sorted(settings.secrets()) == ["canary-1", "canary-22", "canary-3"]


@pytest.fixture
def website(certificate):
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((self.path, self.headers["Authorization"]))
            name = self.path.partition("?")[0].rpartition("/")[2]
            self.send_response({"moved.csv": 302, "absent.csv": 404, "locked.csv": 403}.get(name, 200))
            self.send_header("Location", f"http://127.0.0.1:{port}/elsewhere.csv")
            self.send_header("Content-Length", "99" if name == "cut.csv" else "6")
            if name == "polish.csv":
                self.send_header("Content-Type", "text/csv; charset=windows-1250")
            self.end_headers()
            self.wfile.write(b"sku\n\xa3\n" if name == "polish.csv" else b"sku\nA\n")

        def log_message(self, *_):
            pass

    with servers.http(Handler) as port, servers.behind_tls(port, certificate) as secure:
        yield {"url": f"https://127.0.0.1:{secure}/in?v=1", "token": "canary"} | TRUST, seen


def test_a_download_keeps_its_credentials_to_its_origin(website, tmp_path):
    settings, seen = website
    with connect(settings) as connection:
        assert rows_of(connection, source("a b.csv"), tmp_path) == [("a b.csv", "A")]
        assert rows_of(connection, source("moved.csv"), tmp_path) == [("moved.csv", "A")]
    assert (seen[0], seen[2]) == (("/in/a%20b.csv?v=1", "Bearer canary"), ("/elsewhere.csv", None))


@pytest.mark.parametrize(("encoding", "sku"), [(None, "Ł"), ("windows-1252", "£")])
def test_a_download_has_the_charset_it_came_with_unless_the_channel_names_one(website, tmp_path, encoding, sku):
    with connect(website[0] | {"encoding": encoding}) as connection:
        assert rows_of(connection, source("polish.csv"), tmp_path) == [("polish.csv", sku)]


def test_a_download_that_fails_names_the_cause(website, tmp_path):
    settings, _ = website
    with connect(settings) as connection:
        for wanted, error, cause in [
            (source("absent.csv"), ObjectNotFound, "has no absent"),
            (source("locked.csv"), ConnectionFailed, "status 403"),
            (source("cut.csv"), ConnectionFailed, "without sending complete"),
            (source("*.csv"), InvalidTask, "cannot be listed"),
            (source("a.csv", consume=True), InvalidTask, "can only be downloaded"),
        ]:
            with pytest.raises(error, match=cause):
                rows_of(connection, wanted, tmp_path)
    denied = CONNECTOR.settings(**settings).under(deployed(outbound_deny="127.0.0.0/8"))
    with pytest.raises(Denied), CONNECTOR.connect(denied) as connection:
        connection.test()


def test_a_bucket_follows_no_redirect(website):
    settings, seen = website
    bucket = {"url": "s3://moved.csv", "endpoint": settings["url"].partition("/in")[0]} | TRUST
    with pytest.raises(ConnectionFailed, match="it answers 302"), connect(bucket) as connection:
        connection.test()
    assert len(seen) == 1


def mail(sender, **attachments):
    message = EmailMessage()
    message["From"] = sender
    message.set_content("See the attachment.")
    for name, sku in attachments.items():
        message.add_attachment(f"sku\n{sku}\n".encode(), "text", "csv", filename=f"{name}.csv")
    return message.as_bytes()


def test_a_mail_is_read_by_its_attachments_and_consumed_as_one(certificate, tmp_path):
    trusting = ssl.create_default_context(cadata=TRUST["ca_certificate"])
    with servers.imap(certificate) as port, imaplib.IMAP4("127.0.0.1", port) as client:
        client.starttls(trusting)
        client.login(USER, PASSWORD)
        for content in [
            mail("Sales <sales@supplier.example>", Größen="A", b="B"),
            mail("someone@elsewhere.example", c="C"),
            mail("sales@supplier.example"),
            mail("sales@supplier.example", b="D"),
        ]:
            client.append("INBOX", "", "", content)
        settings = {"url": f"imap://127.0.0.1:{port}", "senders": "@supplier.example"} | LOGIN | TRUST
        inbox = source("*.csv", consume={"archive": "Geprüft"})
        with servers.behind_tls(port, certificate) as secure:
            with connect(settings | {"url": f"imaps://127.0.0.1:{secure}/INBOX"}) as connection:
                first, last = connection.matching(inbox)
                assert rows_of(connection, source(last), tmp_path) == [(last, "D")]
            with pytest.raises(ConnectionFailed, match="not trusted"):
                connect(settings | {"url": f"imaps://127.0.0.1:{secure}", "ca_certificate": None})
        with connect(settings) as connection:
            assert rows_of(connection, inbox, tmp_path) == [(first, "A"), (first, "B"), (last, "D")]
            connection.consume(inbox, [Settled(first), Settled(last, ["b.csv:2: no"])])
            assert rows_of(connection, inbox, tmp_path) == []
        assert [int(client.select(name)[1][0]) for name in ("INBOX", "Gepr&APw-ft", "errors")] == [2, 1, 2]
        assert b"b.csv:2: no" in client.fetch("2", "(BODY[])")[1][0][1]
