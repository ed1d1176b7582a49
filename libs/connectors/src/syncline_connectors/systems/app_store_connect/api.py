"""The settings of an App Store Connect channel, and its calls."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any

from pydantic import Field

from syncline_common.specs.values import Name
from syncline_connectors.errors import ConnectionFailed, InvalidTask, UnreadableSource
from syncline_connectors.json_records import at
from syncline_connectors.kit.http.auth import Auth, Jwt
from syncline_connectors.kit.http.hosted import SiteUrl, SystemSettings
from syncline_connectors.kit.http.paging import Page, Paginate, pages
from syncline_connectors.kit.http.session import Request, Session
from syncline_connectors.kit.http.values import Credential, NumericId, NumericIds, Text
from syncline_connectors.shared import RateText, Shared

_PAGES = Paginate(next_url="links.next")


class AppStoreConnectSettings(SystemSettings):
    issuer_id: Name
    key_id: Text
    private_key: Credential = Field(repr=False)
    """The text of a team key's `.p8` file."""
    vendor_number: NumericId | None = None
    """For the sales, subscription and finance reports."""
    apps: NumericIds | None = None
    """The Apple IDs of the apps whose analytics and reviews are read. Default: all."""
    request_analytics: bool = False
    """Lets a read ask Apple to start making an app's analytics reports. That needs a key with the role Admin."""
    rate_limit: RateText | None = "3500/h"
    """All tasks and executors share it."""
    url: SiteUrl = "https://api.appstoreconnect.apple.com"

    def _auth(self) -> Auth:
        signed = Jwt(
            algorithm="ES256",
            private_key=self.private_key,
            key_id=self.key_id,
            claims={"iss": self.issuer_id, "aud": "appstoreconnect-v1"},
            lifetime=timedelta(minutes=10),
        )
        return Auth(jwt=signed)


class Apple(Session):
    def __init__(self, settings: AppStoreConnectSettings, shared: Shared) -> None:
        try:
            super().__init__(settings.http("/v1"), shared)
        except ConnectionFailed:
            raise ConnectionFailed("private_key cannot sign. Give the whole text of the key's .p8 file.") from None
        self.channel = settings

    def pages(self, path: str, params: Mapping[str, str] | None = None) -> Iterator[Page]:
        return pages(self, Request("GET", self.url(path, {**(params or {}), "limit": 200})), "data", _PAGES)

    def listed(self, path: str, params: Mapping[str, str] | None = None) -> list[dict[str, Any]]:
        """Each resource's attributes, with its id."""
        resources = [each for page in self.pages(path, params) for each in page.records]
        if not all(isinstance(at(each, "id"), str) and isinstance(at(each, "attributes"), dict) for each in resources):
            raise UnreadableSource(f"The list of {path} has an item without an id or attributes. Check the url.")
        return [each["attributes"] | {"id": each["id"]} for each in resources]

    def apps(self) -> list[str]:
        return self.channel.apps or [app["id"] for app in self.listed("apps", {"fields[apps]": "name"})]

    def vendor(self) -> dict[str, str]:
        if self.channel.vendor_number is None:
            raise InvalidTask(
                "This report needs the channel's vendor_number. Apple shows it under Payments and Financial Reports."
            )
        return {"filter[vendorNumber]": self.channel.vendor_number}

    def test(self) -> None:
        self.json("GET", "apps", {"limit": 1})
