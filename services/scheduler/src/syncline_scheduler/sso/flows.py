"""A sign-in that is under way. Its browser or command holds it, sealed, so starting one stores nothing."""

import base64
import hashlib
import hmac
import secrets
from datetime import datetime, timedelta
from typing import Self

from pydantic import BaseModel, Field

from syncline_common.security.attempts import SignInFailed
from syncline_common.security.vault import Vault, WrongKey
from syncline_common.stores.sessions import Via

LASTS = timedelta(minutes=10)
# No workspace can have this id, so nothing else that is sealed opens as a flow.
_SEALED_FOR = "a sign-in"


def _random() -> str:
    return secrets.token_urlsafe(32)


class Flow(BaseModel):
    via: Via
    redirect_uri: str
    started_at: datetime
    state: str = Field(default_factory=_random)
    nonce: str = Field(default_factory=_random)
    verifier: str = Field(default_factory=_random)

    @property
    def challenge(self) -> str:
        return _text(hashlib.sha256(self.verifier.encode()).digest())

    def sealed(self, vault: Vault) -> str:
        return _text(vault.seal(_SEALED_FOR, self.model_dump_json()))

    @classmethod
    def opened(cls, vault: Vault, sealed: str, state: str, now: datetime) -> Self:
        """`state` came back from the provider. It ties that answer to whoever holds the flow."""
        try:
            flow = cls.model_validate_json(vault.open(_SEALED_FOR, base64.urlsafe_b64decode(f"{sealed}==")))
        except (WrongKey, ValueError):
            raise SignInFailed(401, "This sign-in was not started here. Start again.") from None
        if not hmac.compare_digest(flow.state.encode(), state.encode()):
            raise SignInFailed(401, "The provider's answer belongs to another sign-in. Start again.")
        if now > flow.started_at + LASTS:
            raise SignInFailed(401, "This sign-in took more than 10 minutes. Start again.")
        return flow


def _text(raw: bytes) -> str:
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")
