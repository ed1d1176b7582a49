"""A folder in Google Drive, or a shared drive.

Drive knows ids and no paths. So a name may occur twice in a folder, and may hold a slash.
"""

import mimetypes
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from posixpath import join, split
from urllib.parse import quote, unquote

from syncline_common.ids import new_uid
from syncline_connectors.errors import ConnectionFailed, InvalidTask, ObjectNotFound, TransientError, UnreadableSource
from syncline_connectors.kit.google import faults
from syncline_connectors.kit.google.api import GoogleApi, accepted, object_in, records_in, scopes
from syncline_connectors.kit.http.replies import Reply
from syncline_connectors.kit.http.session import Request, linked
from syncline_connectors.kit.records.matching import Record
from syncline_connectors.shared import Shared
from syncline_connectors.systems.files.places.place import File
from syncline_connectors.systems.files.places.tree import Tree
from syncline_connectors.systems.files.settings import FilesSettings

PIECE_BYTES = 8 << 20
"""Of an upload. Drive demands a multiple of 256 KB."""
MOST_FILES = 1_000_000
SLASH = "／"
_NATIVE = "application/vnd.google-apps."
_FOLDER, _SHEET, _SHORTCUT = (_NATIVE + kind for kind in ("folder", "spreadsheet", "shortcut"))
_WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
_FIELDS = "id,name,mimeType,modifiedTime,md5Checksum,trashed,driveId,shortcutDetails(targetId,targetMimeType)"
_FILES = "drive/v3/files"
_ALL_DRIVES = {"supportsAllDrives": True}


def _kind(entry: Record) -> str:
    return str(entry.get("shortcutDetails", {}).get("targetMimeType") or entry["mimeType"])


def _content_id(entry: Record) -> str:
    return str(entry.get("shortcutDetails", {}).get("targetId") or entry["id"])


def _is_file(entry: Record) -> bool:
    return _kind(entry) == _SHEET or not _kind(entry).startswith(_NATIVE)


def _name(entry: Record) -> str:
    """A native sheet is read as a workbook, and is named like one."""
    name = str(entry["name"]).replace("/", SLASH)
    return f"{name}.xlsx" if _kind(entry) == _SHEET and not name.lower().endswith(".xlsx") else name


def _literal(text: str) -> str:
    return "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"


def _path(file_id: str) -> str:
    return f"{_FILES}/{quote(file_id, safe='')}"


class Drive(Tree):
    def __init__(self, settings: FilesSettings) -> None:
        super().__init__(settings)
        self._shared = Shared()
        self._session: GoogleApi | None = None
        self._top: Record | None = None
        self._folders: dict[tuple[str, str], str] = {}

    def open(self) -> None:
        self._root()

    def close(self) -> None:
        session, self._session, self._top, self._folders = self._session, None, None, {}
        if session:
            session.close()

    def test(self) -> None:
        if self._folder("") is None:
            raise ConnectionFailed(f"The folder {self} does not exist. Check the channel's url.")

    def listing(self, folder: str) -> tuple[list[File], list[str]]:
        entries = list(self._children(parent)) if (parent := self._folder(folder)) else []
        files = [self._file(join(folder, _name(entry)), entry) for entry in entries if _is_file(entry)]
        folders = [join(folder, _name(entry)) for entry in entries if entry["mimeType"] == _FOLDER]
        return list(filter(None, files)), folders

    def stat(self, name: str) -> File | None:
        return self._file(name, entry) if (entry := self._entry(name)) else None

    def fetch(self, file: File, workdir: Path) -> Path:
        entry, copy = self._existing(file.name), workdir / new_uid()
        if _kind(entry) == _SHEET:
            url = self._api.url(f"{_path(_content_id(entry))}/export", {"mimeType": _WORKBOOK})
        else:
            url = self._api.url(_path(_content_id(entry)), {"alt": "media"} | _ALL_DRIVES)
        reply = self._api.send(Request("GET", url, headers={"Accept-Encoding": "identity"}, accept="*/*", into=copy))
        if reply.meaning != "ok" and "exportSizeLimitExceeded" in faults.reasons_in(reply):
            raise UnreadableSource(
                f"Drive exports no sheet of more than 10 MB. Read {file.name} with a google_sheets channel."
            )
        accepted(reply)
        return copy

    def put(self, content: Path, name: str) -> None:
        """An upload takes effect with its last byte. A file that is there keeps its id, and so its links and shares."""
        folder, last = split(name)
        if (entry := self._entry(name)) and _kind(entry) == _SHEET:
            raise InvalidTask(
                f"{name} is a native sheet, whose tabs would be lost. Use a google_sheets channel, or another name."
            )
        if entry:
            method, path, about = "PATCH", _path(_content_id(entry)), Record()
        else:
            method, path, about = "POST", _FILES, {"name": last, "parents": [self._folder(folder, make=True)]}
        media, packing = mimetypes.guess_type(last)
        start = self._api.request(
            method, f"upload/{path}", about, {"uploadType": "resumable"} | _ALL_DRIVES, reads=True
        )
        told = {"X-Upload-Content-Type": (None if packing else media) or "application/octet-stream"}
        self._upload(_stored(self._api.send(replace(start, headers=told)), name), content, name)

    def move(self, name: str, to: str) -> None:
        entry, (folder, last) = self._existing(name), split(to)
        parents = {"removeParents": self._folder(split(name)[0]), "addParents": self._folder(folder, make=True)}
        self._change(entry, {} if last == _name(entry) else {"name": last}, parents)

    def remove(self, name: str) -> None:
        """Into the bin: in a shared drive, only a manager may delete for good."""
        self._change(self._existing(name), {"trashed": True}, {})

    @property
    def _api(self) -> GoogleApi:
        self._session = self._session or GoogleApi(self.settings.google(), self._shared, scopes("drive"))
        return self._session

    def _get(self, file_id: str) -> Record | None:
        try:
            found = self._api.read(_path(file_id), params={"fields": _FIELDS} | _ALL_DRIVES)
        except ObjectNotFound:
            return None
        return None if found.get("trashed") else found

    def _root(self) -> Record:
        """A folder that is no longer shared, or is in the bin, would otherwise pass for an empty one."""
        if self._top is None:
            self._api.reach()
            self._top = self._get(self.settings.parts.netloc)
        if self._top is None or self._top.get("mimeType") != _FOLDER:
            raise ConnectionFailed(
                f"Drive shows this account no folder with the id {self.settings.parts.netloc}. Check the channel's "
                "url, and share the folder with the account."
            )
        return self._top

    def _children(self, parent: str, name: str | None = None) -> Iterator[Record]:
        query = f"{_literal(parent)} in parents and trashed = false"
        if name is not None:
            titles = {
                title for text in (name, name.removesuffix(".xlsx")) for title in (text, text.replace(SLASH, "/"))
            }
            query += f" and ({' or '.join(f'name = {_literal(title)}' for title in sorted(titles))})"
        params = {"q": query, "pageSize": 1000, "fields": f"nextPageToken,incompleteSearch,files({_FIELDS})"}
        drive = {"corpora": "drive", "driveId": shared} if (shared := self._root().get("driveId")) else {}
        count = 0
        for page in self._api.pages(_FILES, params=params | drive | _ALL_DRIVES | {"includeItemsFromAllDrives": True}):
            if page.get("incompleteSearch"):
                raise TransientError(f"Drive has listed only a part of a folder of {self}. Run again.")
            if (count := count + len(entries := records_in(page, "files"))) > MOST_FILES:
                raise InvalidTask(f"A folder of {self} has more than a million files. Narrow source.object.")
            yield from (entry for entry in entries if name in (None, _name(entry)))

    def _only(self, entries: list[Record], name: str) -> Record | None:
        if len(entries) > 1:
            raise InvalidTask(f"{self} has {len(entries)} items named {name}. Rename or remove all but one in Drive.")
        return entries[0] if entries else None

    def _folder(self, folder: str, *, make: bool = False) -> str | None:
        parent = str(self._root()["id"])
        for step in filter(None, [*unquote(self.settings.parts.path).split("/"), *folder.split("/")]):
            if (parent, step) not in self._folders:
                entry = self._only([each for each in self._children(parent, step) if each["mimeType"] == _FOLDER], step)
                if not entry and not make:
                    return None
                new = self._api.request(
                    "POST", _FILES, {"name": step, "mimeType": _FOLDER, "parents": [parent]}, _ALL_DRIVES
                )
                self._folders[parent, step] = (entry or object_in(self._api.send(new)))["id"]
            parent = self._folders[parent, step]
        return parent

    def _entry(self, name: str) -> Record | None:
        folder, last = split(name)
        parent = self._folder(folder)
        return self._only(list(filter(_is_file, self._children(parent, last))), name) if parent else None

    def _existing(self, name: str) -> Record:
        if entry := self._entry(name):
            return entry
        raise UnreadableSource(f"{name} has just left {self}. Run again.")

    def _file(self, name: str, entry: Record) -> File | None:
        """A shortcut stands for its target."""
        if not (content := self._get(_content_id(entry)) if entry["mimeType"] == _SHORTCUT else entry):
            return None
        version = content["id"], content.get("md5Checksum")
        return File(name, name, datetime.fromisoformat(content["modifiedTime"]), version)

    def _change(self, entry: Record, about: Record, params: Record) -> None:
        accepted(self._api.send(self._api.request("PATCH", _path(entry["id"]), about, params | _ALL_DRIVES)))

    def _upload(self, begun: Reply, content: Path, name: str) -> None:
        url, size, sent = linked(begun, begun.headers.get("location", "")), content.stat().st_size, 0
        with content.open("rb") as file:
            while True:
                file.seek(sent)
                piece = file.read(PIECE_BYTES)
                span = f"{sent}-{sent + len(piece) - 1}" if piece else "*"
                headers = {"Content-Range": f"bytes {span}/{size}", "Content-Type": "application/octet-stream"}
                # A piece can be sent again: Drive passes over the bytes that it has.
                reply = _stored(self._api.send(Request("PUT", url, piece, headers, reads=True)), name)
                if reply.status != 308:
                    object_in(reply)
                    return
                kept = re.fullmatch(r"bytes=0-([0-9]{1,15})", reply.headers.get("range", ""))
                if not kept or int(kept[1]) < sent:
                    raise TransientError(f"Drive has kept nothing of a piece of {name}.")
                sent = int(kept[1]) + 1


def _stored(reply: Reply, name: str) -> Reply:
    if "storageQuotaExceeded" in faults.reasons_in(reply):
        raise InvalidTask(
            f"Drive has no room for {name}. A service account has none of its own, so it can make new files only in "
            "a shared drive."
        )
    if reply.meaning == "absent":
        raise TransientError(f"The upload of {name} has expired, or its file or folder has just been removed.")
    return reply if reply.status == 308 else accepted(reply)
