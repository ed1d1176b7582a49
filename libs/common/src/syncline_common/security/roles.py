"""Roles, and which of them a person's groups give."""

from collections.abc import Iterable, Mapping
from typing import Literal, get_args

Role = Literal["viewer", "operator", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
"""Each may do all that those before it may."""
GroupRoles = Mapping[str, Mapping[str, Role]]
"""By group, and then by workspace."""


def roles_of(groups: Iterable[str], mapping: GroupRoles) -> dict[str, Role]:
    """The highest role in each workspace, in the order of their ids."""
    given = [pair for group in groups for pair in mapping.get(group, {}).items()]
    return dict(sorted(given, key=lambda pair: (pair[0], ROLES.index(pair[1]))))


def groups_in(workspace: str, mapping: GroupRoles) -> list[str]:
    return [group for group, roles in mapping.items() if workspace in roles]
