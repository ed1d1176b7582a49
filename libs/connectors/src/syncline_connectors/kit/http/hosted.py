"""The settings of a system whose API has one way to sign in."""

from abc import abstractmethod
from datetime import timedelta
from typing import Annotated

import httpx
from pydantic import AfterValidator

from syncline_common.specs.destination import Action
from syncline_common.specs.values import Duration, between
from syncline_connectors.kit.http.auth import Auth
from syncline_connectors.kit.http.settings import HttpSettings, Limits
from syncline_connectors.kit.http.values import WebUrl

ACTIONS: frozenset[Action] = frozenset({"create", "upsert", "update", "delete", "link"})


def _without_query(text: str) -> str:
    if httpx.URL(text).query:
        raise ValueError('write the URL without "?" and what follows it')
    return text


SiteUrl = Annotated[WebUrl, AfterValidator(_without_query)]


class SystemSettings(Limits):
    url: SiteUrl
    timeout: Annotated[Duration, between("100ms", "1h")] = timedelta(minutes=2)
    """For a whole call, from connecting to the reply's last byte."""

    @abstractmethod
    def _auth(self) -> Auth | None: ...

    def address(self) -> str:
        return str(httpx.URL(self.url).copy_with(raw_path=b"/")).rstrip("/")

    def http(self, path: str = "") -> HttpSettings:
        limits = {name: getattr(self, name) for name in Limits.model_fields}
        built = HttpSettings.model_construct(url=self.address() + path, auth=self._auth(), **limits)
        return built.under(self.policy)

    def secrets(self) -> list[str]:
        auth = self._auth()
        return [*super().secrets(), *(auth.secrets() if auth else ())]
