"""The real installer, against a mirror on loopback that has one tiny package."""

import hashlib
import io
import json
import os
import ssl
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
import trustme

from syncline.errors import CommandError
from syncline.stack.downloads import Route, route
from syncline.stack.programs import Program, ProgramMissing, locate
from tests.servers.ports import free_port

TOOL = Program("tool", "tool=2.1", oldest=(2, 1))
SCRIPT = b"#!/bin/sh\necho tool 2.1\n"


def channel_files():
    index = {"name": "tool", "version": "2.1", "build": "0", "build_number": 0, "depends": [], "subdir": "noarch"}
    paths = {"paths_version": 1, "paths": [{"_path": "bin/tool", "path_type": "hardlink"}]}
    members = {"info/index.json": json.dumps(index).encode(), "info/paths.json": json.dumps(paths).encode()}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:bz2") as archive:
        for name, content in (members | {"bin/tool": SCRIPT}).items():
            member = tarfile.TarInfo(name)
            member.size, member.mode, member.mtime = len(content), 0o755, 1_700_000_000
            archive.addfile(member, io.BytesIO(content))
    package = packed.getvalue()
    record = index | {"sha256": hashlib.sha256(package).hexdigest(), "size": len(package)}
    return {
        "/conda-forge/noarch/repodata.json": json.dumps({"packages": {"tool-2.1-0.tar.bz2": record}}).encode(),
        "/conda-forge/noarch/tool-2.1-0.tar.bz2": package,
    }


@contextmanager
def mirror(authority=None):
    """It answers a proxy's requests too, whatever host they name."""
    files = channel_files()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            content = files.get(urlsplit(self.path).path)
            self.send_response(404 if content is None else 200)
            self.send_header("Content-Length", str(len(content or b"")))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(content or b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if authority:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            authority.issue_cert("127.0.0.1").configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture(autouse=True)
def new_machine(tmp_path, monkeypatch):
    for name in list(os.environ):
        if any(part in name.upper() for part in ("PROXY", "CERT", "CA_BUNDLE", "CONDA", "MAMBA", "PIXI", "XDG_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}/first:{tmp_path}/second")
    monkeypatch.setattr("syncline.stack.programs.user_cache_path", lambda name: tmp_path / "cache")


def test_a_program_that_is_too_old_is_passed_over(tmp_path):
    for folder, version in (("first", "2.0.9"), ("second", "2.10.0")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "tool").write_text(f"#!/bin/sh\necho tool v={version}")
        (tmp_path / folder / "tool").chmod(0o700)
    assert locate(TOOL) == tmp_path / "second/tool"


def test_a_failed_installation_says_what_to_set_and_is_done_again_and_a_finished_one_is_not(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with mirror(authority) as address:
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", f"https://reader:hunter2@{address}")
        advice = r"(?is)certificate.*HTTPS_PROXY.*SSL_CERT_FILE.*CONDA_CHANNEL_ALIAS.*put tool 2\.1 or later on PATH"
        with pytest.raises(ProgramMissing, match=advice) as failure:
            locate(TOOL)
        assert "hunter2" not in str(failure.value)

        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
        installed = locate(TOOL)
    assert installed == locate(TOOL) == tmp_path / "cache/programs/tool-2.1/bin/tool"
    assert installed.read_bytes() == SCRIPT
    assert sorted(path.name for path in (tmp_path / "cache/programs").iterdir()) == ["tool-2.1", "tool-2.1.lock"]


def test_the_mirror_and_the_proxy_of_a_condarc_are_used(tmp_path):
    with mirror() as proxy:
        settings = {"channel_alias": f"http://127.0.0.1:{free_port()}", "proxy_servers": {"http": f"http://{proxy}"}}
        (tmp_path / ".condarc").write_text(json.dumps(settings))
        assert locate(TOOL).read_bytes() == SCRIPT


@pytest.mark.parametrize(
    ("environment", "condarc", "expected"),
    [
        ({}, {"channels": ["defaults", "https://m/other"], "ssl_verify": False}, Route("conda-forge", {})),
        ({"CONDA_CHANNEL_ALIAS": "https://e/"}, {"channel_alias": "https://m"}, Route("https://e/conda-forge", {})),
        ({}, {"mirrored_channels": {"conda-forge": ["https://m/cf", "https://n"]}}, Route("https://m/cf", {})),
        ({}, {"custom_channels": {"conda-forge": "https://m/cloud"}}, Route("https://m/cloud/conda-forge", {})),
        ({}, {"channels": ["https://m/conda-forge/"]}, Route("https://m/conda-forge", {})),
        ({}, {"ssl_verify": "/ca.pem"}, Route("conda-forge", {"SSL_CERT_FILE": "/ca.pem"})),
        ({"PIP_CERT": "/pip.pem"}, {"ssl_verify": "/ca.pem"}, Route("conda-forge", {"SSL_CERT_FILE": "/pip.pem"})),
        (
            {"https_proxy": "http://e"},
            {"proxy_servers": {"https": "http://m"}},
            Route("conda-forge", {"HTTPS_PROXY": "http://e"}),
        ),
    ],
)
def test_the_environment_wins_over_condarc_and_no_other_channel_is_taken(environment, condarc, expected):
    assert route(environment, condarc) == expected


def test_a_mirror_that_is_no_url_is_refused_because_it_would_name_another_channel():
    with pytest.raises(CommandError, match="must start with https://"):
        route({"CONDA_CHANNEL_ALIAS": "mirror.example"}, {})
