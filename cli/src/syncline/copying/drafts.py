"""Puts a drafted file in its place, unless that holds the same already."""

import gzip
import shutil
import sys
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from syncline.copying.call import Call, TableResult
from syncline.copying.ends import End
from syncline_common.codes import RunCode
from syncline_common.stores.run_models import Error
from syncline_connectors.systems.files.places.local import LocalFolder
from syncline_connectors.systems.files.settings import FilesSettings

_BLOCK = 2**20


def target_of(end: End, name: str) -> Path | None:
    """The file that a draft would replace."""
    path = end.side.local / name if end.drafts and end.side.local and not end.is_stream else None
    return path if path and path.is_file() else None


def put_in_place(end: End, table: TableResult, call: Call) -> None:
    assert end.drafts is not None and end.side.local is not None
    draft, target, counts = end.drafts / table.destination, target_of(end, table.destination), table.counts
    if table.error or not draft.is_file():
        return
    if target and _is_same(draft, target):
        counts.created, counts.neutral = 0, counts.neutral + counts.created
    elif target and not counts.created and not call.allow_removals:
        message = f"No row is left for {target}, so it stays as it is. To empty it, add --allow-removals."
        table.error = Error(code=RunCode.REMOVAL_GUARD, message=message)
    elif end.is_stream:
        sys.stdout.flush()
        with draft.open("rb") as content:
            shutil.copyfileobj(content, sys.stdout.buffer, _BLOCK)
        sys.stdout.buffer.flush()
    elif not call.dry_run:
        LocalFolder(FilesSettings(url=str(end.side.local))).put(draft, table.destination)
    draft.unlink()


def _is_same(draft: Path, target: Path) -> bool:
    """But for the time at which each was made, which a workbook, an archive and a compressed file note."""
    try:
        if target.suffix.lower() in (".xlsx", ".zip"):
            return _members(draft) == _members(target)
        opened = gzip.open if target.suffix.lower() == ".gz" else open
        with opened(draft, "rb") as one, opened(target, "rb") as other:
            while (block := one.read(_BLOCK)) == other.read(_BLOCK):
                if not block:
                    return True
    except (BadZipFile, OSError, EOFError):
        pass
    return False


def _members(path: Path) -> list[tuple[str, int, int]]:
    with ZipFile(path) as archive:
        return [(it.filename, it.file_size, it.CRC) for it in archive.infolist() if it.filename != "docProps/core.xml"]
