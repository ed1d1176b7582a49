"""What the operator sets through SYNCLINE_* variables, for every service."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, SecretStr, TypeAdapter, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from syncline_common.security.bearers import is_private_way
from syncline_common.security.policy.addresses import parse_ranges
from syncline_common.security.policy.code import packages_in
from syncline_common.security.roles import GroupRoles
from syncline_common.service.limits import Limits
from syncline_common.specs.values import Duration, between


def _group_roles(value: object) -> object:
    try:
        return TypeAdapter(GroupRoles).validate_json(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError(
            'write JSON such as {"GROUP": {"WORKSPACE": "ROLE"}}, with viewer, operator or admin'
        ) from None


class EnvSettings(BaseSettings):
    """A service's own settings derive from this, and so read the same prefix."""

    model_config = SettingsConfigDict(
        env_prefix="SYNCLINE_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )


class Settings(EnvSettings):
    mongo_url: SecretStr = Field(description="MongoDB. The path names the database; without one, `syncline`.")
    redis_url: SecretStr = Field(description="Redis, for live progress and shared rate limits.")
    bus_url: SecretStr | None = Field(None, description="`kafka://host:9092` or `redis://…`. Unset: the Redis.")
    bus_prefix: str = Field(
        "syncline", pattern=r"^[A-Za-z0-9_.-]{1,100}$", description="Starts every topic, group and Redis key."
    )
    kafka_partitions: int = Field(6, ge=1, description="Of a new topic. At most this many replicas share its work.")
    kafka_replication: int | None = Field(None, ge=1, description="Of a new topic. Unset: 3, or all brokers if fewer.")
    secret_key: SecretStr = Field(min_length=16, description="Encrypts credentials and keys masked values.")
    old_secret_keys: SecretStr | None = Field(None, description="Former keys, after commas. They only decrypt.")
    admin_token: SecretStr | None = Field(None, description="The first token: an admin of `default`.")
    public_url: str = Field("http://127.0.0.1:8700", description="The base of webhook URLs.")
    lease: Duration = Field(timedelta(seconds=30), description="How long a silent executor keeps a run.")
    sweep_every: Duration = Field(timedelta(seconds=5), description="How often lost messages are made up for.")
    own_machine: bool = Field(False, description="`default` may use any local path, socket or store. `up` sets it.")
    project_folder: Path | None = Field(None, description="With `own_machine`: where a relative path starts.")
    files_folder: Path | None = Field(None, description="Holds a folder for each workspace. Unset: no local paths.")
    outbound_deny: str = Field("", description="Ranges that nothing may connect to, such as `10.0.0.0/8,::1`.")
    outbound_allow: str = Field("", description="Exceptions, such as `10.1.2.3:5432`. The narrowest range decides.")
    singer_folder: Path | None = Field(None, description="WORKSPACE/NAME in it is a Singer or Airbyte program.")
    functions_folder: Path | None = Field(None, description="Holds a folder of Python functions for each workspace.")
    functions_packages: str = Field("", description="Installed packages with functions, each as WORKSPACE:PACKAGE.")
    secrets_folder: Path | None = Field(None, description="`{secret_file: NAME}` reads WORKSPACE/NAME in it.")
    oidc_issuer: str | None = Field(None, description="The OpenID provider. Unset: no single sign-on.")
    oidc_client_id: str | None = Field(None, description="What the provider calls Syncline.")
    oidc_client_secret: SecretStr | None = Field(None, description="For the scheduler. Unset: a public client.")
    oidc_roles: Annotated[GroupRoles, NoDecode, BeforeValidator(_group_roles)] = Field(
        {}, description="Each group's role in each workspace. Nobody else gets in."
    )
    oidc_scopes: str = Field("openid email profile", description="What is asked of the provider.")
    oidc_groups_claim: str = Field("groups", description="The claim that lists a person's groups.")
    oidc_name_claim: str = Field("email", description="The claim that names a person.")
    oidc_session_for: Annotated[Duration, between("1m", "30d")] = Field(
        timedelta(hours=12), description="How long a person stays signed in."
    )
    oidc_console_url: str | None = Field(None, description="Where people reach the console. Unset: `public_url`.")
    oidc_ca_file: Path | None = Field(None, description="The authorities of the provider's certificate, as PEM.")
    limits: Limits | None = Field(None, description="Of each workspace, as JSON.")
    workspace_limits: dict[str, Limits] = Field({}, description="By workspace, as JSON: what differs from those.")
    failed_sign_ins: int = Field(600, ge=1, description="A minute, from one address.")

    def limits_of(self, workspace: str) -> Limits:
        usual, own = self.limits or Limits(), self.workspace_limits.get(workspace)
        return usual.model_copy(update=own.model_dump(exclude_unset=True)) if own else usual

    @property
    def old_keys(self) -> list[str]:
        """The whole text counts as a key too, because a key may hold a comma."""
        text = self.old_secret_keys.get_secret_value() if self.old_secret_keys else ""
        return list(dict.fromkeys(filter(None, [text, *map(str.strip, text.split(","))])))

    @field_validator("outbound_deny", "outbound_allow")
    @classmethod
    def _lists_ranges(cls, text: str) -> str:
        parse_ranges(text)
        return text

    @field_validator("oidc_issuer")
    @classmethod
    def _is_private(cls, url: str | None) -> str | None:
        if url and (not is_private_way(url) or re.search(r"[?#@\s]", url)):
            raise ValueError("write an https address without a query, such as https://login.example.com/realms/staff")
        return url

    @field_validator("oidc_console_url")
    @classmethod
    def _is_an_origin(cls, url: str | None) -> str | None:
        if url and not re.fullmatch(r"https?://[^/?#@\s]+/?", url):
            raise ValueError("write an address without a path, such as https://syncline.example.com")
        return url

    @model_validator(mode="after")
    def _has_all_for_sign_on(self) -> Self:
        given = (self.oidc_issuer, self.oidc_client_id, self.oidc_roles)
        if any(given) and not all(given):
            raise ValueError(
                "Single sign-on needs SYNCLINE_OIDC_ISSUER, SYNCLINE_OIDC_CLIENT_ID and SYNCLINE_OIDC_ROLES together."
            )
        return self

    @field_validator("functions_packages")
    @classmethod
    def _lists_packages(cls, text: str) -> str:
        packages_in(text)
        return text

    @field_validator("bus_url")
    @classmethod
    def _names_a_bus(cls, url: SecretStr | None) -> SecretStr | None:
        broker = r"([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?"
        if url and not re.fullmatch(f"kafka://{broker}(,{broker})*/?|(rediss?|unix)://.+", url.get_secret_value()):
            raise ValueError("write kafka://host:9092 (more brokers after commas, no credentials) or redis://host:6379")
        return url
