"""The settings of a files channel."""

import os
import re
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from pydantic import Field, field_validator, model_validator

from syncline_common.security.redaction import HIDDEN
from syncline_common.specs.values import Duration, Names, between
from syncline_connectors.kit.charsets import EXAMPLES, is_encoding
from syncline_connectors.kit.google.sign_in import TOKEN_URL, require_one_sign_in
from syncline_connectors.kit.http.values import Credential, WebUrl
from syncline_connectors.protocol import ChannelSettings

if TYPE_CHECKING:
    from syncline_connectors.kit.google.settings import AccountSettings

_LOGIN = {"username", "password", "timeout"}
_GOOGLE = {"service_account", "client_id", "client_secret", "refresh_token", "token_url"}
_OPTIONS = {
    "file": set(),
    "s3": {"endpoint", "region", "access_key_id", "secret_access_key", "session_token", "ca_certificate", "timeout"},
    "gdrive": _GOOGLE | {"endpoint", "timeout"},
    "sftp": _LOGIN | {"private_key", "passphrase", "host_key"},
    "ftp": _LOGIN,
    "ftps": _LOGIN | {"ca_certificate"},
    "http": _LOGIN | {"token", "ca_certificate"},
    "https": _LOGIN | {"token", "ca_certificate"},
    "imap": _LOGIN | {"ca_certificate", "senders"},
    "imaps": _LOGIN | {"ca_certificate", "senders"},
}
"""The settings that each scheme takes."""
_PORTS = {"sftp": 22, "ftp": 21, "ftps": 21, "http": 80, "https": 443, "imap": 143, "imaps": 993}
_HOST_KEY = re.compile(r"SHA256:[A-Za-z0-9+/]{43}|(?:ssh|ecdsa)-\S+ AAAA[A-Za-z0-9+/]+=*")
_SHORTEST_TOKEN = 8


def _local_path(url: str) -> Path | None:
    if "\0" in url:
        return None
    if url.startswith("file:///"):
        return Path(unquote(url.removeprefix("file://")))
    return None if re.match(r"[A-Za-z][\w+.-]*:(//|:)", url) else Path(url)


def _split(url: str) -> SplitResult:
    """Its messages never quote the URL, whose password may be what broke it."""
    advice = 'Percent-encode special characters, or give the password as "password"'
    try:
        parts = urlsplit(url)
        parts.port  # noqa: B018 (it raises if the port is not a number)
    except ValueError:
        raise ValueError(f"this is not a valid URL. {advice}") from None
    if not parts.hostname or parts.fragment or "@" in parts.path or re.search(r"[\x00-\x1f]", unquote(url)):
        raise ValueError(f"this URL has no host, or has a character out of place. {advice}")
    return parts


class FilesSettings(ChannelSettings):
    url: str = Field(min_length=1, repr=False)
    """A local folder, or `s3://`, `gdrive://`, `sftp://`, `ftp://`, `ftps://`, `http://`, `https://`, `imap://` or
    `imaps://`. A relative path starts at the project's folder."""
    username: str | None = None
    """Instead of the one in the URL."""
    password: str | None = Field(None, repr=False)
    """Instead of the one in the URL."""
    private_key: str | None = Field(None, repr=False)
    """SFTP: the text of an Ed25519, ECDSA or RSA key."""
    passphrase: str | None = Field(None, repr=False)
    """SFTP: the private key's."""
    host_key: Names = []
    """SFTP: the server's public key or its `SHA256:` fingerprint, or a list of them. No other server is trusted."""
    endpoint: str | None = None
    """S3: the URL of a service other than Amazon's. Drive: of a proxy in place of Google."""
    region: str = Field("us-east-1", pattern=r"^[a-z0-9-]+$")
    """S3: the bucket's region."""
    access_key_id: str | None = None
    """S3. Without keys the bucket is read anonymously."""
    secret_access_key: str | None = Field(None, repr=False)
    """S3."""
    session_token: str | None = Field(None, repr=False)
    """S3: for temporary keys."""
    service_account: Credential | None = Field(None, repr=False)
    """Drive: the text of a service account's JSON key file."""
    client_id: Credential | None = None
    """Drive: with `client_secret` and `refresh_token`, to act as a person instead."""
    client_secret: Credential | None = Field(None, repr=False)
    """Drive."""
    refresh_token: Credential | None = Field(None, repr=False)
    """Drive."""
    token_url: WebUrl = TOKEN_URL
    """Drive."""
    token: str | None = Field(None, repr=False)
    """HTTP: a bearer token."""
    ca_certificate: str | None = None
    """S3, FTPS, HTTPS and IMAP: the certificates to trust instead of the system's, as PEM text."""
    senders: Names = []
    """IMAP: only mail from these addresses, or from these domains written as `@example.com`, is read."""
    encoding: str | None = None
    """Of text files that do not declare their own, and of CSV and TSV that is written. Default: UTF-8."""
    timeout: Annotated[Duration, between("100ms", "1h")] = timedelta(seconds=60)
    """How long a server may stay silent."""

    @field_validator("url")
    @classmethod
    def _is_known(cls, url: str) -> str:
        if _local_path(url) is not None:
            return url
        parts = _split(url)
        if parts.scheme == "gs":
            raise ValueError(
                "gs:// is not supported. Google Cloud Storage also speaks S3: write s3://BUCKET, with an HMAC key "
                'and "endpoint: https://storage.googleapis.com"'
            )
        if parts.scheme not in _OPTIONS or parts.scheme == "file":
            raise ValueError(f"give a local folder, or a URL with one of: {', '.join(list(_OPTIONS)[1:])}")
        if parts.query and not parts.scheme.startswith("http"):
            raise ValueError('only an HTTP URL can have a query. Write "?" as %3F')
        if parts.scheme == "s3" and parts.netloc.lower() != parts.hostname:
            raise ValueError("write s3://BUCKET/FOLDER. The keys and the endpoint are settings of their own")
        if parts.scheme == "gdrive" and not re.fullmatch(r"[A-Za-z0-9_-]+", parts.netloc):
            raise ValueError("write gdrive://ID/FOLDER, with the id that ends a folder's address in the browser")
        return url

    @field_validator("endpoint")
    @classmethod
    def _is_origin(cls, endpoint: str | None) -> str | None:
        if endpoint is not None and not re.fullmatch(r"https?://[^/@?]+/?", _split(endpoint).geturl()):
            raise ValueError("write the endpoint as https://HOST or https://HOST:PORT")
        return endpoint

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, encoding: str | None) -> str | None:
        if encoding and not is_encoding(encoding):
            raise ValueError(f"this is not an encoding. Examples: {EXAMPLES}")
        return encoding

    @field_validator("host_key")
    @classmethod
    def _are_host_keys(cls, keys: list[str]) -> list[str]:
        found = [_HOST_KEY.search(key) for key in keys]
        if not all(found):
            raise ValueError('give a line that ssh-keyscan prints, or a fingerprint that starts with "SHA256:"')
        return [key[0] for key in found if key]

    @model_validator(mode="after")
    def _suits_the_place(self) -> Self:
        given = self.model_dump(exclude_defaults=True, exclude={"url", "encoding"})
        if strangers := sorted(given.keys() - _OPTIONS[self.scheme]):
            place = "a local folder" if self.scheme == "file" else f"a {self.scheme}:// URL"
            raise ValueError(f'"{strangers[0]}" does not go with {place}. Remove it')
        if (self.access_key_id is None) != (self.secret_access_key is None):
            raise ValueError("give both access_key_id and secret_access_key")
        if self.scheme in ("sftp", "imap", "imaps") and not self.login[0]:
            raise ValueError(f'give a "username", or write it in the URL: {self.scheme}://USER@HOST')
        if self.scheme == "gdrive":
            require_one_sign_in(self.service_account, self.client_id, self.client_secret, self.refresh_token)
        if self.token and self.login[0]:
            raise ValueError("give either a token or a username")
        return self

    @property
    def scheme(self) -> str:
        return "file" if _local_path(self.url) is not None else self.parts.scheme

    @property
    def path(self) -> Path:
        """Of a local folder."""
        return _local_path(self.url) or Path(self.url)

    @property
    def parts(self) -> SplitResult:
        return urlsplit(self.url)

    @property
    def server(self) -> tuple[str, int]:
        return self.parts.hostname or "", self.parts.port or _PORTS[self.scheme]

    @property
    def login(self) -> tuple[str, str]:
        parts = self.parts
        return self.username or unquote(parts.username or ""), self.password or unquote(parts.password or "")

    def google(self) -> "AccountSettings":
        from syncline_connectors.kit.google.settings import AccountSettings

        given = self.model_dump(include=_GOOGLE | {"timeout"})
        return AccountSettings(url=self.endpoint or "https://www.googleapis.com", **given).under(self.policy)

    def address(self) -> str:
        if self.scheme == "file":
            return os.path.normpath(self.path)
        address = f"{self.scheme}://{self.parts.netloc.rpartition('@')[2]}{self.parts.path.rstrip('/')}"
        return f"{address} at {self.endpoint}" if self.endpoint else address

    def secrets(self) -> list[str]:
        """A download link often carries its token in the query."""
        given: list[str | None] = [*super().secrets()]
        if self.scheme == "gdrive":
            given += self.google().secrets()
        if self.scheme != "file":
            given += [self.parts.password]
            given += [value for _, value in parse_qsl(self.parts.query) if len(value) >= _SHORTEST_TOKEN]
        return [secret for secret in given if secret]

    def shown(self) -> dict[str, Any]:
        shown = super().shown()
        if self.scheme != "file":
            parts = self.parts
            netloc = parts.netloc.replace(f":{parts.password}@", f":{HIDDEN}@")
            shown["url"] = parts._replace(netloc=netloc, query=parts.query and HIDDEN).geturl()
        return shown

    @classmethod
    def anchored(cls, settings: dict[str, Any], folder: Path) -> dict[str, Any]:
        url = settings.get("url")
        if not isinstance(url, str) or not url or _local_path(url) is None:
            return settings
        path = os.path.expanduser(cls(url=url).path)  # noqa: PTH111 (Path's raises for an unknown user)
        return settings | {"url": os.path.normpath(folder.absolute() / path)}
