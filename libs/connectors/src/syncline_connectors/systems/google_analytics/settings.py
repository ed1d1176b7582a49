"""The settings of a Google Analytics channel. It has a data stream for events, a property for the rest, or both."""

from typing import Self

from pydantic import Field, model_validator

from syncline_connectors.kit.google.reports import OwnReport, ReportName
from syncline_connectors.kit.google.settings import AccountSettings
from syncline_connectors.kit.google.sign_in import require_one_sign_in
from syncline_connectors.kit.http.auth import ApiKey, Auth
from syncline_connectors.kit.http.hosted import SiteUrl
from syncline_connectors.kit.http.settings import HttpSettings
from syncline_connectors.kit.http.values import HeaderValue, NumericId


class AnalyticsSettings(AccountSettings):
    property_id: NumericId | None = None
    """For reports and management, which also need a sign-in."""
    reports: dict[ReportName, OwnReport] = {}
    """Reports of your own, by the name that a task gives as `object`."""
    api_secret: HeaderValue | None = Field(None, repr=False)
    """For events: a Measurement Protocol secret of the data stream."""
    measurement_id: str | None = Field(None, min_length=1, max_length=200)
    """Of a web stream."""
    firebase_app_id: str | None = Field(None, min_length=1, max_length=200)
    """Of an app stream."""
    url: SiteUrl = "https://www.google-analytics.com"
    """Where events go. `https://region1.google-analytics.com` collects in the EU."""
    data_url: SiteUrl = "https://analyticsdata.googleapis.com"
    admin_url: SiteUrl = "https://analyticsadmin.googleapis.com"

    @model_validator(mode="after")
    def _signs_in_one_way(self) -> Self:
        streams = [name for name in (self.measurement_id, self.firebase_app_id) if name]
        if not (self.property_id or self.api_secret or streams):
            raise ValueError('give "property_id" for reports, or "measurement_id" and "api_secret" for events')
        if self.api_secret and len(streams) != 1:
            raise ValueError('give either "measurement_id" or "firebase_app_id"')
        if streams and not self.api_secret:
            raise ValueError('give the data stream\'s "api_secret"')
        sign_in = (self.service_account, self.client_id, self.client_secret, self.refresh_token)
        if self.property_id:
            require_one_sign_in(*sign_in)
        elif self.reports or any(sign_in):
            raise ValueError('a sign-in and reports need the "property_id"')
        return self

    def _auth(self) -> Auth:
        return super()._auth() if self.property_id else self._secret()

    def _secret(self) -> Auth:
        return Auth(api_key=ApiKey(value=self.api_secret or "", query="api_secret"))

    def for_events(self) -> HttpSettings:
        return self.http().model_copy(update={"auth": self._secret()})

    def _resource(self) -> str:
        return self.measurement_id or self.firebase_app_id or self.property_id or ""
