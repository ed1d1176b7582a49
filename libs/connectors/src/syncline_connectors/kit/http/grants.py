"""The ways to get an access token: OAuth 2, a signed JWT, and a log-in call."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import quote_plus, urlencode
from uuid import uuid4

from cryptography.exceptions import UnsupportedAlgorithm
from joserfc import jwk, jwt
from joserfc.errors import JoseError

from syncline_common.specs.values import Spec
from syncline_common.time import clock
from syncline_connectors.errors import ConnectionFailed
from syncline_connectors.json_records import at, dump
from syncline_connectors.kit.http.auth import Auth, Jwt, Login, OAuth2, basic_credentials
from syncline_connectors.kit.http.replies import Reply

Post = Callable[[str, bytes, Mapping[str, str]], Reply]
"""Takes a URL, a body and headers."""
_FORM = {"Content-Type": "application/x-www-form-urlencoded"}


@dataclass(frozen=True, repr=False)
class Issued:
    """As the reply has them, so of any type, or MISSING."""

    access: Any
    seconds: Any
    refresh: Any = None
    reply: Reply | None = None


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


class Grant(ABC):
    name: str
    """Its key under `auth`."""
    token_path = "access_token"
    refresh_token: str | None = None

    def __init__(self, settings: Spec, post: Post) -> None:
        self.settings, self.identity, self._post = settings, digest(self.name), post
        self.secrets: list[str] = []
        """What has been derived from the settings or received, and must stay out of messages too."""

    @abstractmethod
    def ask(self, refresh: str | None) -> Issued: ...

    def _exchange(self, url: str, form: Mapping[str, str], headers: Mapping[str, str]) -> Issued:
        reply = self._post(url, urlencode(form).encode(), {**headers, **_FORM})
        access, seconds, refresh = (at(reply.document, n) for n in ("access_token", "expires_in", "refresh_token"))
        return Issued(access, seconds, refresh, reply)


class OAuth2Grant(Grant):
    name = "oauth2"
    settings: OAuth2

    def __init__(self, settings: OAuth2, post: Post) -> None:
        super().__init__(settings, post)
        self.identity = digest(settings.token_url, settings.client_id, settings.refresh_token)
        self.refresh_token = settings.refresh_token

    def ask(self, refresh: str | None) -> Issued:
        settings, headers = self.settings, {}
        form = {"grant_type": "refresh_token", "refresh_token": refresh} if refresh else {}
        form = {"grant_type": "client_credentials"} | settings.params | form
        if settings.scope:
            form["scope"] = settings.scope
        if settings.client_secret and settings.client_auth == "basic":
            credentials = basic_credentials(quote_plus(settings.client_id), quote_plus(settings.client_secret))
            self.secrets.append(credentials)
            headers["Authorization"] = f"Basic {credentials}"
        else:
            form["client_id"] = settings.client_id
            form |= {"client_secret": settings.client_secret} if settings.client_secret else {}
        return self._exchange(settings.token_url, form, headers)


class JwtGrant(Grant):
    """The JWT is the token, or is exchanged for one as RFC 7523 says."""

    name = "jwt"
    settings: Jwt

    def __init__(self, settings: Jwt, post: Post) -> None:
        super().__init__(settings, post)
        try:
            self._key = _key_of(settings)
            self._signed()
        except (ValueError, TypeError, JoseError, UnsupportedAlgorithm):
            raise ConnectionFailed(
                f"The key in auth.jwt cannot sign with {settings.algorithm}. Give the whole PEM text of a private key "
                "that suits the algorithm, and its passphrase if it has one."
            ) from None

    def ask(self, refresh: str | None) -> Issued:
        settings, assertion = self.settings, self._signed()
        self.secrets.append(assertion)
        if settings.token_url is None:
            return Issued(assertion, int(settings.lifetime.total_seconds()))
        form = {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer"} | settings.params
        return self._exchange(settings.token_url, form | {"assertion": assertion}, {})

    def _signed(self) -> str:
        settings, now = self.settings, int(clock.now().timestamp())
        header = {"alg": settings.algorithm} | ({"kid": settings.key_id} if settings.key_id else {})
        own: dict[str, Any] = {"iat": now, "exp": now + int(settings.lifetime.total_seconds())}
        own |= {"jti": str(uuid4())} if settings.jti else {}
        return jwt.encode(header, settings.claims | own, self._key, [settings.algorithm])


def _key_of(settings: Jwt) -> jwk.Key:
    if settings.secret:
        return jwk.OctKey.import_key(settings.secret)
    return _private_key(settings.algorithm, (settings.private_key or "").strip(), settings.passphrase)


@lru_cache(maxsize=8)
def _private_key(algorithm: str, text: str, passphrase: str | None) -> jwk.Key:
    """Checking an RSA key takes longer than a small read does."""
    return (jwk.ECKey if algorithm.startswith("ES") else jwk.RSAKey).import_key(text, password=passphrase)


class LoginGrant(Grant):
    name = "login"
    settings: Login

    def __init__(self, settings: Login, post: Post) -> None:
        super().__init__(settings, post)
        self.token_path = f'token at "{settings.token_path}"'

    def ask(self, refresh: str | None) -> Issued:
        settings = self.settings
        if settings.form is None:
            reply = self._post(settings.url, dump(settings.body).encode(), {"Content-Type": "application/json"})
        else:
            reply = self._post(settings.url, urlencode(settings.form).encode(), _FORM)
        seconds = settings.lifetime and int(settings.lifetime.total_seconds())
        if settings.expires_in_path:
            seconds = at(reply.document, settings.expires_in_path)
        return Issued(at(reply.document, settings.token_path) if reply.meaning == "ok" else None, seconds, None, reply)


def grant_for(auth: Auth, post: Post) -> Grant | None:
    """None for credentials that are sent as they are."""
    if auth.oauth2:
        return OAuth2Grant(auth.oauth2, post)
    if auth.jwt:
        return JwtGrant(auth.jwt, post)
    return LoginGrant(auth.login, post) if auth.login else None
