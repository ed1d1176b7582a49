"""The two APIs of one property."""

from syncline_connectors.kit.google.api import GoogleApi, scopes
from syncline_connectors.shared import Shared
from syncline_connectors.systems.google_analytics.settings import AnalyticsSettings

_SCOPE = scopes("analytics.readonly", "analytics.edit")


class Property:
    def __init__(self, settings: AnalyticsSettings, shared: Shared) -> None:
        self.id, self.name = settings.property_id, f"properties/{settings.property_id}"
        self.data = GoogleApi(settings, shared, _SCOPE, url=settings.data_url)
        self.admin = GoogleApi(settings, shared, _SCOPE, url=settings.admin_url)

    def close(self) -> None:
        self.data.close()
        self.admin.close()
