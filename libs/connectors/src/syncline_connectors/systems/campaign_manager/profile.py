"""A channel's settings, and its calls. Each is made as one user profile."""

from pydantic import Field

from syncline_connectors.kit.google.api import GoogleApi, scopes
from syncline_connectors.kit.google.reports import OwnReport, ReportName
from syncline_connectors.kit.google.settings import AccountSettings
from syncline_connectors.kit.http.hosted import SiteUrl
from syncline_connectors.kit.http.values import NumericId
from syncline_connectors.shared import RateText, Shared


class CampaignManagerSettings(AccountSettings):
    profile_id: NumericId
    """The user profile of the account that signs in."""
    reports: dict[ReportName, OwnReport] = {}
    """Reports of your own, by the name that a task gives as `object`."""
    url: SiteUrl = "https://dfareporting.googleapis.com"
    rate_limit: RateText | None = "60/m"
    """Google's default for one user. All tasks and executors share it."""
    concurrency: int = Field(1, ge=1, le=64)
    """How many calls one run has under way at once. Google advises against writing in parallel."""

    def _resource(self) -> str:
        return self.profile_id


class Profile(GoogleApi):
    def __init__(self, settings: CampaignManagerSettings, shared: Shared) -> None:
        url = f"{settings.url.rstrip('/')}/dfareporting/v5/userprofiles/{settings.profile_id}"
        super().__init__(settings, shared, scopes("dfareporting", "dfatrafficking", "ddmconversions"), url=url)
