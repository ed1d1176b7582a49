"""Names a channel's objects as OpenLineage's conventions do, so that other tools' events meet them.

Of a channel's URL, only the host, the port and the path are used, and only for the systems that are listed here.
"""

import posixpath
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

_PORTS = {"postgres": 5432, "mysql": 3306, "mongodb": 27017}
_BUCKETS, _SERVERS = ("s3", "gs"), ("sftp", "ftp", "ftps")


class Dataset(NamedTuple):
    namespace: str
    name: str


class System(NamedTuple):
    workspace: str
    channel: str
    type: str
    url: str | None = None

    def own(self, name: str) -> Dataset:
        """For what only Syncline has a name for."""
        return Dataset(f"syncline://{self.workspace}/{self.channel}", name)

    def dataset(self, name: str) -> Dataset:
        try:
            known = self._by_convention(name)
        except ValueError:
            known = None
        # A file that is fetched over HTTP may have a signature in its query.
        return known or self.own(name.partition("?")[0] if "=" in name.partition("?")[2] else name)

    def _by_convention(self, name: str) -> Dataset | None:
        url = urlsplit(self.url or "")
        # An `@` there may end a password whose `/`, `?` or `#` was not escaped.
        if not self.url or "@" in url.path + url.query + url.fragment:
            return None
        host, path = url.hostname and (f"[{url.hostname}]" if ":" in url.hostname else url.hostname), unquote(url.path)
        if self.type in _PORTS and host and (database := path.strip("/")):
            if self.type == "postgres":
                name = name if "." in name else f"public.{name}"
            whole = name if self.type == "mysql" and "." in name else f"{database}.{name}"
            return Dataset(f"{self.type}://{host}:{url.port or _PORTS[self.type]}", whole)
        if self.type != "files":
            return None
        if url.scheme in _BUCKETS and host:
            return Dataset(f"{url.scheme}://{host}", posixpath.join(path, name).lstrip("/"))
        if url.scheme in _SERVERS and host:
            return Dataset(
                f"{url.scheme}://{host}{f':{url.port}' if url.port else ''}", posixpath.join(path or "/", name)
            )
        return Dataset("file", posixpath.join(path, name)) if url.scheme in ("", "file") and path[:1] == "/" else None
