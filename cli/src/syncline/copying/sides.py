"""What a copy's source or destination stands for. No message quotes a URL, which may hold a password."""

import errno
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from getpass import getuser
from glob import has_magic
from pathlib import Path
from typing import Any, Literal
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from syncline.errors import WrongCall
from syncline.project.layout import files_in

Role = Literal["source", "destination"]
STREAM = "-"
_DATABASES = {"postgres": "postgres", "postgresql": "postgres", "mysql": "mysql", "mariadb": "mysql"}
_DATABASES |= {"mongodb": "mongodb"}
_SQLITE_SUFFIXES = (".db", ".sqlite", ".sqlite3")
_SCHEME = re.compile(r"([A-Za-z][\w.-]*)(\+\w+)?://")
_BROKEN_URL = re.compile(r"^[A-Za-z][\w+-]+:|^[^:]*:(?s:.*)@|(?i:password|pwd)\s*=")
_AWS = {
    "access_key_id": "AWS_ACCESS_KEY_ID",
    "secret_access_key": "AWS_SECRET_ACCESS_KEY",
    "session_token": "AWS_SESSION_TOKEN",
    "region": "AWS_REGION",
    "endpoint": "AWS_ENDPOINT_URL",
}


@dataclass(frozen=True, repr=False)
class Side:
    type: str
    settings: dict[str, Any]
    """A channel's."""
    object: str | None = None
    """The file that its path or URL names."""
    channel: str | None = None
    """Its id, if it is the project's."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Those of the environment that it uses. Any may be a secret."""
    called: str | None = None
    """The file's name as given. A link keeps it, whatever it leads to today."""

    @property
    def local(self) -> Path | None:
        """Its folder, or its database file, on this machine."""
        url = self.settings.get("url")
        is_local = self.type in ("files", "sqlite") and isinstance(url, str) and "://" not in url
        return Path(str(url)).expanduser() if is_local else None

    def takes_in(self, path: Path, glob: str | None) -> bool:
        """Whether `glob` would find that file among this side's."""
        folder = self.local and self.local.resolve()
        if not (folder and glob and has_magic(glob) and path.is_relative_to(folder)):
            return False
        inner = path.relative_to(folder)
        if "**" in glob:
            return fnmatchcase(str(inner), glob.replace("**/", "*"))
        return len(inner.parts) == len(Path(glob).parts) and inner.match(glob)


def side_of(given: str | os.PathLike[str], role: Role, more: Mapping[str, Any]) -> Side:
    """`more` has further settings of its channel. A name that is both a channel's and a path is the channel's."""
    variables: dict[str, str] = {}
    if isinstance(given, str):
        text = _filled(given, role, variables)
        with _looking(role):
            side = _of_url(text, role, variables) if _SCHEME.match(text) else _of_project(text) or _of_path(text, role)
    else:
        with _looking(role):
            side = _of_path(os.fspath(given), role)
    more = {name: _filled(it, role, variables) if isinstance(it, str) else it for name, it in more.items()}
    return replace(side, settings=side.settings | more, variables={**side.variables, **variables})


@contextmanager
def _looking(role: Role) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG:
            raise
        raise WrongCall(f"The {role} is too long for the name of a file.") from None


def is_file_name(name: str) -> bool:
    from syncline_connectors.kit import formats

    return formats.is_known(name) or has_magic(name)


def _filled(text: str, role: Role, used: dict[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise WrongCall(f"The {role} uses ${{{found[1]}}}, which is not set. Set it in the environment.")
        return used.setdefault(found[1], os.environ[found[1]])

    return re.sub(r"\$\{([A-Za-z_]\w*)\}", value, text)


def _of_project(name: str) -> Side | None:
    if not re.fullmatch(r"[\w.-]+", name) or not any(files := list(files_in(Path(), "channels"))):
        return None
    if Path(name).is_file() and name not in (Path(file).stem for file in files):
        return None
    from syncline.project.folder import read_channels

    if (file := read_channels(Path()).get(name)) is None:
        return None
    if file.faults:
        raise WrongCall("\n".join(map(str, file.faults)))
    settings = {key: value for key, value in file.content.items() if key not in ("id", "type", "name", "development")}
    return Side(str(file.content.get("type")), settings, channel=name, variables=file.filled_in)


def _of_path(text: str, role: Role) -> Side:
    if not text or "\0" in text or (_BROKEN_URL.search(text) and not os.path.lexists(text) and text[0] not in "./"):
        raise WrongCall(
            f"The {role} is neither a path nor a URL. A URL starts as postgresql:// does. "
            "If it is a path, start it with ./"
        )
    path = Path(os.path.expanduser(text))  # noqa: PTH111 (Path's raises for an unknown user)
    if path.suffix.lower() in _SQLITE_SUFFIXES or _starts_as_sqlite(path):
        return Side("sqlite", {"url": str(path.absolute())})
    if path.is_dir() or text.endswith(("/", os.sep)):
        return Side("files", {"url": str(path.absolute())})
    if role == "source" and has_magic(text) and not path.exists():
        first = next(place for place, part in enumerate(path.parts) if has_magic(part))
        return Side("files", {"url": str(Path(*path.parts[:first]).absolute())}, "/".join(path.parts[first:]))
    if role == "source" and not path.exists():
        or_channel = "" if path.suffix or "/" in text else ", and no project here has a channel of that name"
        raise WrongCall(f'There is no file "{text}"{or_channel}.')
    real = path.absolute() if path.exists() and not path.is_file() else Path(os.path.realpath(path))
    return Side("files", {"url": str(real.parent)}, real.name, called=path.name)


def _starts_as_sqlite(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(16) == b"SQLite format 3\0"
    return False


def _of_url(url: str, role: Role, variables: dict[str, str]) -> Side:
    start = _SCHEME.match(url)
    assert start is not None
    scheme, rest = start[1].lower(), url[start.end() :]
    if scheme in _DATABASES:
        return Side(_DATABASES[scheme], {"url": _with_mysql_login(url) if _DATABASES[scheme] == "mysql" else url})
    if scheme == "sqlite":
        if not rest.startswith("/") or rest in ("/", "/:memory:"):
            raise WrongCall(f"Write the {role} as sqlite:///shop.db, or with four slashes for an absolute path.")
        return Side("sqlite", {"url": os.path.abspath(os.path.expanduser(rest[1:]))})  # noqa: PTH100, PTH111
    if scheme == "file":
        return _of_path(unquote(rest.removeprefix("localhost")), role)
    parts = _split(url, role)
    steps = [unquote(step) for step in parts.path.split("/") if step]
    options: dict[str, Any] = dict(parse_qsl(parts.query))
    if scheme == "snowflake":
        host = parts.netloc.rpartition("@")[2]
        account = {"url": f"https://{host if '.' in host else f'{host}.snowflakecomputing.com'}"}
        login = {"username": unquote(parts.username or ""), "password": unquote(parts.password or "") or None}
        return Side(scheme, account | login | dict(zip(("database", "default_schema"), steps, strict=False)) | options)
    if scheme == "bigquery":
        if (key := os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")) and "refresh_token" not in options:
            options.setdefault("service_account", Path(key).read_text(encoding="utf-8"))
        return Side(scheme, {"project": parts.netloc, "dataset": "/".join(steps)} | options)
    if scheme in ("http", "https"):
        return Side("files", {"url": url}, steps[-1] if steps else None)
    if scheme == "s3":
        found = {name: variable for name, variable in _AWS.items() if os.environ.get(variable) and name not in options}
        options |= {name: os.environ[variable] for name, variable in found.items()}
        variables |= {variable: options[name] for name, variable in found.items() if "key" in name or "token" in name}
    # A folder ends in a slash, or has no suffix.
    typed = parts.path.split("/")
    first = next((place for place, step in enumerate(typed) if has_magic(step)), len(typed) - 1)
    if "." not in typed[-1] and not has_magic(parts.path):
        first = len(typed)
    folder = parts._replace(path="/".join(typed[:first]) or "/" * bool(parts.path), query="").geturl()
    return Side("files", {"url": folder} | options, unquote("/".join(typed[first:])) or None)


def _split(url: str, role: Role) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url)
        parts.port  # noqa: B018 (it raises if the port is not a number)
        if not parts.fragment and ("@" not in parts.path or parts.scheme.startswith("http")):
            return parts
    raise WrongCall(f"The {role} is not a valid URL. Percent-encode the special characters of a password.")


def _with_mysql_login(url: str) -> str:
    """As its own client has it. PostgreSQL's driver does the like by itself."""
    if "@" not in url:
        url = url.replace("://", f"://{quote(os.environ.get('MYSQL_USER') or getuser(), '')}@", 1)
    password = os.environ.get("MYSQL_PWD")
    return re.sub(r"^([^/]+//[^:@/]+)@", lambda user: f"{user[1]}:{quote(password, '')}@", url) if password else url
