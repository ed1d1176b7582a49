"""The settings of Google's channels."""

import json
from typing import Any, Self

from pydantic import Field, model_validator

from syncline_connectors.kit.google.sign_in import TOKEN_URL, require_one_sign_in
from syncline_connectors.kit.http.auth import Auth, Jwt, OAuth2
from syncline_connectors.kit.http.hosted import SystemSettings
from syncline_connectors.kit.http.settings import HttpSettings
from syncline_connectors.kit.http.values import Credential, WebUrl


class GoogleSettings(SystemSettings):
    """All customers have the same host, so the address names a resource on it too."""

    def _resource(self) -> str:
        return ""

    def address(self) -> str:
        return f"{super().address()}/{self._resource()}"

    def http(self, path: str = "") -> HttpSettings:
        return super().http(path).model_copy(update={"url": super().address() + path})


class AccountSettings(GoogleSettings):
    service_account: Credential | None = Field(None, repr=False)
    """The text of a service account's JSON key file."""
    client_id: Credential | None = None
    """With `client_secret` and `refresh_token`, to act as a person instead."""
    client_secret: Credential | None = Field(None, repr=False)
    refresh_token: Credential | None = Field(None, repr=False)
    token_url: WebUrl = TOKEN_URL

    @model_validator(mode="after")
    def _signs_in_one_way(self) -> Self:
        require_one_sign_in(self.service_account, self.client_id, self.client_secret, self.refresh_token)
        return self

    def _auth(self) -> Auth:
        if self.service_account:
            return Auth(jwt=self._assertion(self.service_account))
        given = self.model_dump(include={"token_url", "client_id", "client_secret", "refresh_token"})
        return Auth(oauth2=OAuth2(client_auth="body", **given))

    def _assertion(self, key_file: str) -> Jwt:
        """Only the key and the account are taken from the file, and none of its URLs."""
        given: dict[str, Any] = {"token_url": self.token_url, "lifetime": "1h"}
        try:
            file = json.loads(key_file)
            return Jwt(private_key=file["private_key"], claims={"iss": file["client_email"], "aud": TOKEN_URL}, **given)
        except (ValueError, LookupError, TypeError):
            # It may be a secret file's stand-in, so only connecting refuses it.
            return Jwt(private_key=key_file, **given)
