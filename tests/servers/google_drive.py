"""A stand-in for Google Drive. It lists two files a page, and hides a shared drive from whoever does not ask for it."""

import hashlib
import re
from datetime import UTC, datetime
from itertools import count

from tests.servers.google import GoogleApi, Invalid, error, paged
from tests.servers.rest_shop import Reply

FOLDER, SHEET, SHORTCUT = (f"application/vnd.google-apps.{kind}" for kind in ("folder", "spreadsheet", "shortcut"))
_TEXT = r"'((?:[^'\\]|\\.)*)'"


class Drive(GoogleApi):
    type, scope, documents = "files", "https://www.googleapis.com/auth/drive", ["drive.v3"]

    def __init__(self):
        super().__init__()
        self.files, self.contents, self._uploads, self._ids = {}, {}, {}, count()
        for top, more in {"Mine": {}, "0Shared": {"driveId": "0Shared"}}.items():
            self.files[top] = {"id": top, "name": top, "mimeType": FOLDER, "trashed": False, "parents": []} | more

    def channel(self, top="0Shared", **settings):
        return self.account() | {"url": f"gdrive://{top}", "endpoint": self.origin} | settings

    def add(self, name, content=None, parents=("0Shared",), mimeType="text/csv", **more):
        file = {"id": f"f{next(self._ids)}", "name": name, "mimeType": mimeType, "parents": list(parents)}
        file |= {"trashed": False, "modifiedTime": "2026-01-01T00:00:00.000Z"} | more
        self.files[file["id"]] = file | {k: v for k, v in self.files[parents[0]].items() if k == "driveId"}
        if content is not None:
            self._fill(file["id"], content)
        return file["id"]

    def _fill(self, id, content):
        self.contents[id] = content
        self.files[id]["modifiedTime"] = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        if self.files[id]["mimeType"] != SHEET:
            self.files[id]["md5Checksum"] = hashlib.md5(content).hexdigest()

    def answer(self, call):
        upload, id, export = re.fullmatch(r"(/upload)?/drive/v3/files/?([^/]*)(/export)?", call.path).groups()
        if "upload_id" in call.query:
            return self._piece(self._uploads[call.query["upload_id"]], call)
        for named in [id] if id else call.json["parents"] if call.body else []:
            hidden = "driveId" in self.files.get(named, {}) and not (call.query.get("supportsAllDrives") or export)
            if named not in self.files or hidden:
                return error(404, f"File not found: {named}.", "notFound")
        if upload:
            return self._begin(id, call)
        if call.method == "POST":
            return Reply(200, self.files[self.add(**call.json)])
        if not id:
            return Reply(200, self._list(call.query))
        if export and len(self.contents[id]) > 10 << 20:
            return error(403, "This file is too large to be exported.", "exportSizeLimitExceeded")
        if export or call.query.get("alt") == "media":
            fits = bool(export) == (self.files[id]["mimeType"] == SHEET)
            return Reply(200, self.contents[id]) if fits else error(403, "Not that way.", "fileNotDownloadable")
        if call.method == "PATCH":
            self.files[id] |= call.json
            if "addParents" in call.query:
                self.files[id]["parents"].remove(call.query["removeParents"])
                self.files[id]["parents"].append(call.query["addParents"])
        return Reply(200, self.files[id])

    def _list(self, query):
        parent, names = re.fullmatch(rf"{_TEXT} in parents and trashed = false(?: and \((.*)\))?", query["q"]).groups()
        if names and not re.fullmatch(rf"name = {_TEXT}( or name = {_TEXT})*", names):
            raise Invalid("Invalid Value")
        wanted = {re.sub(r"\\(.)", r"\1", name).lower() for name in re.findall(_TEXT, names or "")}
        shared = query.get("supportsAllDrives") and query.get("includeItemsFromAllDrives")
        found = [
            file
            for file in self.files.values()
            if parent in file["parents"] and not file["trashed"] and (shared or "driveId" not in file)
            if not names or file["name"].lower() in wanted
        ]
        return paged("files", found, query) | {"incompleteSearch": False}

    def _begin(self, id, call):
        if not id and "driveId" not in self.files[call.json["parents"][0]]:
            return error(403, "Service Accounts do not have storage quota.", "storageQuotaExceeded")
        number = str(next(self._ids))
        self._uploads[number] = {"id": id, "about": call.json, "content": b""}
        return Reply(200, None, {"Location": f"{self.origin}{call.path}?uploadType=resumable&upload_id={number}"})

    def _piece(self, upload, call):
        start, size = re.fullmatch(r"bytes (?:(\d+)-\d+|\*)/(\d+)", call.headers["Content-Range"]).groups()
        if int(start or 0) > len(upload["content"]):
            raise Invalid("The piece leaves a gap")
        content = upload["content"] = upload["content"][: int(start or 0)] + call.body
        if len(content) < int(size):
            if len(call.body) % (256 << 10):
                raise Invalid("A piece must be a multiple of 256 KB")
            return Reply(308, None, {"Range": f"bytes=0-{len(content) - 1}"})
        upload["id"] = upload["id"] or self.add(**upload["about"])
        self._fill(upload["id"], content)
        return Reply(200, self.files[upload["id"]])
