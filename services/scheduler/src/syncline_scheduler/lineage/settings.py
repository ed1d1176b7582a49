"""Where OpenLineage events go."""

import httpx
from pydantic import Field, SecretStr, field_validator

from syncline_common.service.settings import EnvSettings


class LineageSettings(EnvSettings):
    openlineage_url: SecretStr | None = Field(None, description="The receiver of OpenLineage events. Unset: none.")
    openlineage_api_key: SecretStr | None = Field(None, description="Sent to it as a bearer token.")
    openlineage_namespace: str = Field("syncline", max_length=200, description="The namespace of its jobs.")

    @property
    def endpoint(self) -> httpx.URL | None:
        """An address without a path gets the usual one."""
        url = httpx.URL(self.openlineage_url.get_secret_value()) if self.openlineage_url else None
        return url.copy_with(path="/api/v1/lineage") if url and url.path == "/" else url

    @field_validator("openlineage_url")
    @classmethod
    def _names_a_receiver(cls, given: SecretStr | None) -> SecretStr | None:
        try:
            url = httpx.URL(given.get_secret_value()) if given else None
        except httpx.InvalidURL:
            url = httpx.URL()
        if url is not None and (url.scheme not in ("http", "https") or not url.host or "%" in url.host):
            raise ValueError("write an address such as http://marquez:5000")
        return given

    @field_validator("openlineage_api_key")
    @classmethod
    def _fits_a_header(cls, given: SecretStr | None) -> SecretStr | None:
        key = given.get_secret_value().strip() if given else ""
        if not (key.isascii() and key.isprintable()):
            raise ValueError("it may hold only printable ASCII characters")
        return SecretStr(key) if key else None
