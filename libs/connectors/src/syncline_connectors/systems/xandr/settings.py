"""The settings of a Xandr channel."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from syncline_common.specs.times import Zone
from syncline_common.specs.values import Duration, Spec, between
from syncline_connectors.kit.http.auth import Auth, Login
from syncline_connectors.kit.http.hosted import SiteUrl, SystemSettings
from syncline_connectors.kit.http.values import Credential, NumericId

Separator = Annotated[str, Field(pattern=r"^[\t !\"#%&',.:;<=>@^_`~]$")]


class SegmentFile(Spec):
    """The format that Xandr has set up for the member's uploads."""

    fields: list[Literal["SEG_ID", "EXPIRATION", "VALUE", "TIMESTAMP"]]
    """Of a segment's block, in order."""
    separator_1: Separator
    """Between the user and the segment."""
    separator_3: Separator | None = None
    """Between the fields of a block."""
    separator_5: Separator | None = None
    """Before the kind of a device's id."""

    @model_validator(mode="after")
    def _can_be_written(self) -> Self:
        if "SEG_ID" not in self.fields or len(set(self.fields)) < len(self.fields):
            raise ValueError('"fields" needs SEG_ID, and takes each field once')
        if len(self.fields) > 1 and self.separator_3 is None:
            raise ValueError('several "fields" need "separator_3"')
        return self


class XandrSettings(SystemSettings):
    username: Credential
    password: Credential = Field(repr=False)
    timezone: Zone | None = None
    """Of the reports' days. Default: the member's."""
    member_id: NumericId | None = None
    """For `segment_users`."""
    segment_file: SegmentFile | None = None
    """For `segment_users`."""
    job_timeout: Annotated[Duration, between("1s", "24h")] = timedelta(hours=1)
    """How long to wait for a report, or for the result of an upload."""
    url: SiteUrl = "https://api.appnexus.com"

    def _auth(self) -> Auth:
        login = Login(
            url=f"{self.address()}/auth",
            body={"auth": {"username": self.username, "password": self.password}},
            token_path="response.token",
            send_as="{{ token }}",
        )
        return Auth(login=login)
