"""The settings of a Google Ads channel."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, Field

from syncline_common.specs.values import Duration, between
from syncline_connectors.kit.google.settings import AccountSettings
from syncline_connectors.kit.http.hosted import SiteUrl
from syncline_connectors.kit.http.values import HeaderValue, Text


def _ten_digits(text: str) -> str:
    if not re.fullmatch(r"[0-9]{3}-?[0-9]{3}-?[0-9]{4}", text):
        raise ValueError("write the account's ten digits, as in 123-456-7890")
    return text.replace("-", "")


CustomerId = Annotated[Text, AfterValidator(_ten_digits)]


class AdsSettings(AccountSettings):
    customer_id: CustomerId
    """The account, as in 123-456-7890."""
    login_customer_id: CustomerId | None = None
    """The manager account through which it is reached."""
    developer_token: HeaderValue | None = Field(None, repr=False)
    """If Google still asks your Cloud project for one."""
    customer_match_terms_accepted: bool = False
    """You accept Google's Customer Match terms. Adding to a list needs that."""
    wait_for_processing: bool = True
    """False: an uploaded record counts as sent once Google has received it, and one that is dropped later goes
    unnoticed."""
    processing_timeout: Annotated[Duration, between("1s", "2d")] = timedelta(hours=3)
    """How long a chunk waits for Google to process an upload."""
    version: str = Field("v26", pattern=r"^v[0-9]{2,3}$")
    """Of the Google Ads API. Google retires each after about a year."""
    url: SiteUrl = "https://googleads.googleapis.com"
    data_manager_url: SiteUrl = "https://datamanager.googleapis.com"

    def _resource(self) -> str:
        return self.customer_id
