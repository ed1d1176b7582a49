"""What the routes for sessions take and give."""

from datetime import datetime
from typing import Self

from pydantic import BaseModel, ConfigDict

from syncline_common.security.auth import Caller
from syncline_common.security.roles import Role
from syncline_common.specs.values import Name, Spec
from syncline_common.stores.sessions import Session, Via


class SessionView(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    id: str
    name: str
    owner_id: str
    """The id of its token or its person, as in the audit log."""
    subject: str | None
    """What the provider calls the person. Null for a token's session."""
    role: Role
    via: Via
    created_at: datetime
    expires_at: datetime

    @classmethod
    def of(cls, session: Session, caller: Caller, **more: object) -> Self:
        subject = session.person.subject if session.person else None
        return cls.model_validate(dict(session) | {"role": caller.role, "subject": subject} | more)


class StartedSession(SessionView):
    workspace: str
    workspaces: dict[str, Role]
    """A person's role in each of their workspaces. Empty for a token's session."""
    secret: str
    """Sent in place of a token. Shown this once: only its digest is stored."""


class EndSessions(Spec):
    """`POST /v1/sessions/end`."""

    of: Name
    """The name of a person or a token, in any letter case, or its id."""


class EndedSessions(BaseModel):
    ended: int
