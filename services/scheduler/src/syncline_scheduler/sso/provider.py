"""Calls the OpenID provider. The operator chose it, so the rules for what channels may reach do not apply."""

import asyncio
import logging
import ssl
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any
from urllib.parse import quote

import httpx
import pydantic_core
from joserfc.errors import JoseError
from joserfc.jwk import KeySet, import_key
from pydantic import BaseModel, ValidationError

from syncline_common.security.attempts import SignInFailed
from syncline_common.security.bearers import is_private_way
from syncline_common.security.redaction import redact
from syncline_common.service.problems import Problem
from syncline_common.service.settings import Settings
from syncline_scheduler.sso import claims as rules
from syncline_scheduler.sso.claims import Claims
from syncline_scheduler.sso.flows import Flow

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10
MAX_REPLY_BYTES = 2**20
_DESCRIPTION_LASTS = timedelta(minutes=5)


class ProviderFault(Problem):
    """Not the person's doing, so the operator's log gets it too."""

    def __init__(self, what: str) -> None:
        log.warning("Single sign-on failed: %s", what)
        super().__init__(503, f"Single sign-on does not work at present: {what}.")


class Description(BaseModel):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str | None = None
    token_endpoint_auth_methods_supported: list[str] = ["client_secret_basic"]
    code_challenge_methods_supported: list[str] = ["S256"]


@dataclass
class Provider:
    settings: Settings
    _described: tuple[Description, datetime] | None = None

    async def authorization_url(self, flow: Flow, now: datetime) -> str:
        asked = {
            "response_type": "code",
            "client_id": self.settings.oidc_client_id,
            "redirect_uri": flow.redirect_uri,
            "scope": " ".join(dict.fromkeys(["openid", *self.settings.oidc_scopes.replace(",", " ").split()])),
            "state": flow.state,
            "nonce": flow.nonce,
            "code_challenge": flow.challenge,
            "code_challenge_method": "S256",
        }
        return str(httpx.URL((await self.describe(now)).authorization_endpoint).copy_merge_params(asked))

    async def describe(self, now: datetime) -> Description:
        if self._described and now < self._described[1]:
            return self._described[0]
        issuer = str(self.settings.oidc_issuer)
        url = f"{issuer.rstrip('/')}/.well-known/openid-configuration"
        try:
            found = Description.model_validate(await self._get(url))
        except ValidationError as error:
            raise ProviderFault(f'{url} has no valid "{error.errors()[0]["loc"][0]}"') from None
        if found.issuer != issuer:
            raise ProviderFault(f"the provider calls itself {found.issuer[:200]!r}. Set SYNCLINE_OIDC_ISSUER to that")
        ways = [found.authorization_endpoint, found.token_endpoint, found.jwks_uri, found.userinfo_endpoint or issuer]
        if not all(map(is_private_way, ways)):
            raise ProviderFault(f"{url} names an endpoint that is no https address")
        if "S256" not in found.code_challenge_methods_supported:
            raise ProviderFault("the provider does not offer PKCE with S256")
        self._described = found, now + _DESCRIPTION_LASTS
        return found

    async def claims_for(self, code: str, flow: Flow, now: datetime) -> Claims:
        """The keys are fetched each time, so a rotation needs no care. Only a valid code gets that far."""
        settings, described = self.settings, await self.describe(now)
        tokens = await self._redeem(described, code, flow)
        if not isinstance(id_token := tokens.get("id_token"), str):
            raise ProviderFault("the provider gave no ID token")
        keys, client_id = await self.keys(described), str(settings.oidc_client_id)
        try:
            claims = rules.verified(
                id_token, keys, issuer=described.issuer, client_id=client_id, nonce=flow.nonce, now=now
            )
        except rules.Untrusted as reason:
            log.warning("An ID token was not accepted: %s", reason)
            raise SignInFailed(401, f"The provider's ID token is not accepted: {reason}.") from None
        lacks = any(
            rules.claim(claims, name) is None for name in (settings.oidc_groups_claim, settings.oidc_name_claim)
        )
        if not (lacks and described.userinfo_endpoint and isinstance(tokens.get("access_token"), str)):
            return claims
        more = await self._get(described.userinfo_endpoint, {"Authorization": f"Bearer {tokens['access_token']}"})
        if more.get("sub") != claims["sub"]:
            raise SignInFailed(401, "The provider's user info is about someone else than its ID token.")
        return more | dict(claims)

    async def keys(self, described: Description) -> KeySet:
        return _usable(await self._get(described.jwks_uri))

    async def _redeem(self, described: Description, code: str, flow: Flow) -> dict[str, Any]:
        client_id, given = str(self.settings.oidc_client_id), self.settings.oidc_client_secret
        secret, auth = given.get_secret_value() if given else "", None
        form = {"grant_type": "authorization_code", "code": code, "code_verifier": flow.verifier}
        form |= {"redirect_uri": flow.redirect_uri}
        if secret and "client_secret_basic" in described.token_endpoint_auth_methods_supported:
            auth = (quote(client_id, safe=""), quote(secret, safe=""))
        else:
            form |= {"client_id": client_id} | ({"client_secret": secret} if secret else {})
        status, reply = await self._call("POST", described.token_endpoint, data=form, auth=auth)
        if status == 200:
            return reply
        if reply.get("error") == "invalid_grant":
            raise SignInFailed(401, "The provider does not accept this sign-in's code. It may be used up. Start again.")
        told = redact(": ".join(str(reply[key]) for key in ("error", "error_description") if key in reply), [secret])
        raise ProviderFault(
            f"the provider refused Syncline with {status} {told[:300]!r}. "
            "Check SYNCLINE_OIDC_CLIENT_ID and SYNCLINE_OIDC_CLIENT_SECRET"
        )

    async def _get(self, url: str, headers: dict[str, str] | None = None) -> dict[str, Any]:
        status, reply = await self._call("GET", url, headers=headers)
        if status != 200:
            raise ProviderFault(f"{url} answers with {status}")
        return reply

    async def _call(self, method: str, url: str, **options: Any) -> tuple[int, dict[str, Any]]:
        body, tls = bytearray(), url.startswith("https:")
        try:
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                # Plain HTTP stays on this machine, so no proxy may see it.
                httpx.AsyncClient(verify=self._trust if tls else False, trust_env=tls, timeout=None) as http,
                http.stream(method, url, **options) as reply,
            ):
                async for part in reply.aiter_bytes():
                    body += part
                    if len(body) > MAX_REPLY_BYTES:
                        raise ProviderFault(f"{url} answers with more than {MAX_REPLY_BYTES:,} bytes")
        except TimeoutError:
            raise ProviderFault(f"{url} does not answer within {TIMEOUT_SECONDS} seconds") from None
        except (httpx.LocalProtocolError, httpx.InvalidURL, UnicodeError):
            # The message would quote the header, and so the access token.
            raise ProviderFault(f"no valid request to {url[:200]!r} can be made from the provider's answers") from None
        except httpx.HTTPError as error:
            raise ProviderFault(f"{url} cannot be reached ({error or type(error).__name__})") from None
        with suppress(ValueError):
            if isinstance(content := pydantic_core.from_json(body), dict):
                return reply.status_code, content
        if reply.status_code == 200:
            raise ProviderFault(f"{url} does not answer with a JSON object")
        return reply.status_code, {}

    @cached_property
    def _trust(self) -> ssl.SSLContext:
        if not (file := self.settings.oidc_ca_file):
            return httpx.create_ssl_context()
        try:
            return ssl.create_default_context(cafile=file)
        except OSError:
            raise ProviderFault("SYNCLINE_OIDC_CA_FILE cannot be read as PEM certificates") from None


def _usable(published: dict[str, Any]) -> KeySet:
    """A set may also hold keys for encryption, or of kinds that are not known here."""
    keys, listed = [], published.get("keys")
    for each in listed if isinstance(listed, list) else ():
        with suppress(JoseError, ValueError, TypeError, KeyError):
            if isinstance(each, dict) and each.get("use", "sig") == "sig" and each["kty"] != "oct":
                keys.append(import_key(each))
    if not keys:
        raise ProviderFault("the provider publishes no key that ID tokens can be checked with")
    return KeySet(keys)
