"""The settings of a Looker channel."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import Field, model_validator

from syncline_common.specs import params
from syncline_common.specs.times import Zone
from syncline_common.specs.values import Duration, Id, Name, Names, Spec, between
from syncline_connectors.kit.http.auth import Auth, Login
from syncline_connectors.kit.http.hosted import SiteUrl, SystemSettings
from syncline_connectors.kit.http.values import Credential, Text

LOOK_ID = "[0-9]{1,20}"
_LOOKML_NAME = r"^\w[\w-]{0,199}$"


class Query(Spec):
    look: Annotated[Text, Field(pattern=f"^{LOOK_ID}$")] | None = None
    """The id of a Look, whose query it is."""
    model: str | None = Field(None, pattern=_LOOKML_NAME)
    """With `explore` and `fields`, in place of a Look."""
    explore: str | None = Field(None, pattern=_LOOKML_NAME)
    fields: Names = []
    """Dimensions and measures, such as `orders.count`."""
    filters: dict[Name, Text] = {}
    """Looker's filter expression for each field. They replace a Look's own on those fields."""
    day: Name | None = None
    """One of the fields, a date, that the task's `start_date` and `end_date` are to filter."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        inline = [self.model, self.explore, self.fields]
        if any(inline) if self.look else not all(inline):
            raise ValueError('give either "look", or "model", "explore" and "fields"')
        if any(map(params.names_in, self.filters.values())):
            raise ValueError('a filter takes no parameters. For the task\'s dates, name a field in "day"')
        return self


class LookerSettings(SystemSettings):
    url: SiteUrl
    """Such as `https://acme.cloud.looker.com`, with the API's port if it has one of its own."""
    client_id: Credential
    """Of a user's API key."""
    client_secret: Credential = Field(repr=False)
    queries: dict[Id, Query] = {}
    """Each is an object by its name. A Look can also be read as `looks/ID` without an entry here."""
    timezone: Zone | None = None
    """The zone of dates and times. Default: the Look's, or that of Looker's connection."""
    timeout: Annotated[Duration, between("100ms", "1h")] = timedelta(minutes=15)
    """For a whole query."""
    max_reply_mb: int = Field(128, ge=1, le=512)
    """The largest result of one query."""

    def _auth(self) -> Auth:
        form = {"client_id": self.client_id, "client_secret": self.client_secret}
        return Auth(login=Login(url=f"{self.address()}/api/4.0/login", form=form, expires_in_path="expires_in"))
