"""Puts a drafted file in its place, unless that holds the same already."""

import gzip
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from syncline.copying.call import Call, TableResult
from syncline.copying.ends import End
from syncline_common.codes import RunCode
from syncline_common.specs.destination import Destination
from syncline_common.stores.run_models import Error
from syncline_connectors.kit import formats
from syncline_connectors.systems.files.places.local import LocalFolder
from syncline_connectors.systems.files.settings import FilesSettings

_BLOCK = 2**20
_ESCAPED = re.compile(rb"""'(?<![^,;|\t\n"]')[=@+\-\t\r]""")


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
    elif target and not call.allow_removals and (lost := _sheets_lost(draft, target)):
        message = (
            f"{target} stays as it is, because replacing it would remove other sheets: {', '.join(lost)}. "
            "Name another file, or add --allow-removals."
        )
        table.error = Error(code=RunCode.REMOVAL_GUARD, message=message)
        counts.created = 0
    elif end.is_stream:
        sys.stdout.flush()
        with draft.open("rb") as content:
            shutil.copyfileobj(content, sys.stdout.buffer, _BLOCK)
        sys.stdout.buffer.flush()
    elif not call.dry_run:
        LocalFolder(FilesSettings(url=str(end.side.local))).put(draft, table.destination)
    draft.unlink()


def apostrophes_in(end: End, table: TableResult, destination: Destination) -> list[str]:
    """A warning if the draft's text was kept from being a formula, because a program would read it changed."""
    assert end.drafts is not None
    draft, kind = end.drafts / table.destination, destination.format or formats.by_suffix(table.destination)
    if kind in ("csv", "tsv") and destination.escape_formulas is None and draft.is_file() and not table.error:
        with draft.open("rb") as file:
            if any(_ESCAPED.search(block + file.readline()) for block in iter(lambda: file.read(_BLOCK), b"")):
                return [
                    "Text that starts with = @ + or - has an apostrophe before it, so that no spreadsheet computes it. "
                    "For a program, keep it exact with --set destination.escape_formulas=false"
                ]
    return []


def _sheets_lost(draft: Path, target: Path) -> list[str]:
    """A workbook's only sheet is what the draft replaces, unless the draft's has been given another name."""
    if target.suffix.lower() != ".xlsx":
        return []
    from python_calamine import CalamineError, CalamineWorkbook

    with suppress(CalamineError), CalamineWorkbook.from_path(target) as old, CalamineWorkbook.from_path(draft) as new:
        if len(old.sheet_names) > 1 or new.sheet_names != ["Sheet1"]:
            return [f'"{name}"' for name in old.sheet_names if name.casefold() != new.sheet_names[0].casefold()]
    return []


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
