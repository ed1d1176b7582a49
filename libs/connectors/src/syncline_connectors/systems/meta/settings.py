"""The settings of a Meta channel."""

import hmac
from datetime import timedelta
from typing import Annotated

from pydantic import Field

from syncline_common.specs.values import Duration, between
from syncline_connectors.kit.http.auth import ApiKey, Auth
from syncline_connectors.kit.http.hosted import SiteUrl, SystemSettings
from syncline_connectors.kit.http.values import Credential, HeaderValue, NumericIds


class MetaSettings(SystemSettings):
    access_token: HeaderValue = Field(repr=False)
    app_secret: Credential | None = Field(None, repr=False)
    """For an app that demands `appsecret_proof` with each call."""
    accounts: NumericIds | None = None
    """The ids of the ad accounts to report on, without `act_`."""
    report_timeout: Annotated[Duration, between("1s", "24h")] = timedelta(hours=1)
    """How long to wait for a report."""
    test_event_code: str | None = Field(None, min_length=1, max_length=100)
    """Shows the events in Events Manager's test tool."""
    version: str = Field("v27.0", pattern=r"^v\d{1,3}\.\d$")
    """Of the Graph API."""
    url: SiteUrl = "https://graph.facebook.com"

    @property
    def proof(self) -> dict[str, str]:
        if self.app_secret is None:
            return {}
        return {"appsecret_proof": hmac.new(self.app_secret.encode(), self.access_token.encode(), "sha256").hexdigest()}

    def _auth(self) -> Auth:
        return Auth(api_key=ApiKey(value=self.access_token, query="access_token"))

    def secrets(self) -> list[str]:
        return [*super().secrets(), *self.proof.values()]
