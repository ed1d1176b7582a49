"""What the routes for tokens take and give."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel

from syncline_common.specs.values import Duration, Name, Spec, between
from syncline_common.stores.tokens import Role


class CreateToken(Spec):
    """`POST /v1/tokens`."""

    name: Name
    role: Role = "viewer"
    expires_in: Annotated[Duration, between("1s", "36500d")] | None = None


class TokenView(BaseModel):
    id: str
    name: str
    role: Role
    created_at: datetime
    expires_at: datetime | None


class CreatedToken(TokenView):
    token: str
    """Shown this once. Only its digest is stored."""


class CallerView(BaseModel):
    """`GET /v1/me`."""

    workspace: str
    id: str
    name: str
    role: Role
    expires_at: datetime | None
    admins: list[str]
    """The names of the workspace's valid admin tokens."""
    admin_groups: list[str]
    """The groups whose members are its admins."""
    session_id: str | None
    subject: str | None
    """What the provider calls the person. Null for a token."""
    workspaces: dict[str, Role]
    """A person's role in each of their workspaces. Empty for a token."""
