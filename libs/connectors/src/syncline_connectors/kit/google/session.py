"""Calls to a Google API, as a person or as a service account."""

from collections.abc import Callable

from syncline_connectors.errors import ConnectionFailed
from syncline_connectors.kit.google.settings import AccountSettings
from syncline_connectors.kit.http.auth import Auth
from syncline_connectors.kit.http.replies import Meaning, Reply
from syncline_connectors.kit.http.session import Session
from syncline_connectors.shared import Shared


class GoogleSession(Session):
    def __init__(
        self,
        settings: AccountSettings,
        shared: Shared,
        scope: str,
        classify: Callable[[Reply], Meaning] | None = None,
        **changes: object,
    ) -> None:
        """`changes` are to the HTTP settings, such as the `url` of a system's second API."""
        http = settings.http().model_copy(update=changes)
        if http.auth and (jwt := http.auth.jwt):
            scoped = jwt.model_copy(update={"claims": jwt.claims | {"scope": scope}})
            http = http.model_copy(update={"auth": Auth(jwt=scoped)})
        try:
            super().__init__(http, shared, classify)
        except ConnectionFailed:
            raise ConnectionFailed(
                "service_account is not a service account's key file. Give the whole JSON text that Google made."
            ) from None
