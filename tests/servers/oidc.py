"""An OpenID provider on loopback: oidc-provider-mock, on Authlib's server. It ignores PKCE, so that is added."""

import json
import threading
import warnings
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

import flask
import httpx
import pytest
from werkzeug.serving import WSGIRequestHandler, make_server

with warnings.catch_warnings(record=True):
    import oidc_provider_mock
    from authlib.oauth2.rfc7636 import create_s256_code_challenge

OLD_AUTHLIB = pytest.mark.filterwarnings("ignore::authlib.deprecate.AuthlibDeprecationWarning")
"""The provider uses parts of Authlib that are deprecated."""


def query_of(address):
    return dict(parse_qsl(urlsplit(address).query))


@dataclass
class Provider:
    url: str
    http: httpx.Client
    edits: dict = field(default_factory=dict)
    """By path, a function that changes the JSON of the answer."""

    def settings(self, *redirect_uris, method="client_secret_basic"):
        """Registers a client."""
        asked = {"redirect_uris": redirect_uris, "token_endpoint_auth_method": method}
        client = self.http.post("/oauth2/clients", json=asked).raise_for_status().json()
        own = {"oidc_client_id": client["client_id"], "oidc_client_secret": client["client_secret"]}
        return own | {"oidc_issuer": self.url}

    def person(self, subject, *groups, **claims):
        claims = {"email": f"{subject}@example.com", "groups": groups} | claims
        self.http.put(f"/users/{subject}", json=claims).raise_for_status()
        return subject

    def authorize(self, url, subject):
        """As the person would on its page. Gives the address that they are sent back to."""
        return self.http.post(url, data={"sub": subject} if subject else {"action": "deny"}).headers["location"]


class _Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


@contextmanager
def oidc_provider():
    app, challenges = oidc_provider_mock.app(require_client_registration=True, require_nonce=True), {}

    @app.before_request
    def require_the_verifier():
        form = flask.request.form
        if flask.request.path == "/oauth2/token":
            proof = ("S256", create_s256_code_challenge(form.get("code_verifier", "")))
            if challenges.get(form.get("code")) != proof:
                return {"error": "invalid_grant"}, 400
        return None

    @app.after_request
    def note_and_edit(response):
        asked = flask.request.args
        if code := query_of(response.headers.get("location", "")).get("code"):
            challenges[code] = (asked.get("code_challenge_method"), asked.get("code_challenge"))
        if edit := provider.edits.get(flask.request.path):
            response.set_data(json.dumps(edit(response.json)))
        # Its page would load a style sheet from the internet.
        response.headers["Content-Security-Policy"] = "default-src 'none'"
        return response

    server = make_server("127.0.0.1", 0, app, threaded=True, request_handler=_Quiet)
    url, thread = f"http://127.0.0.1:{server.server_port}", threading.Thread(target=server.serve_forever, args=[0.02])
    with server, httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60) as http:
        provider = Provider(url, http)
        thread.start()
        try:
            yield provider
        finally:
            server.shutdown()
            thread.join()
