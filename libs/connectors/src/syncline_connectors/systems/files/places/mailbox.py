"""The attachments in an IMAP mailbox. One is named `<the mail's number>/<its own name>`."""

import base64
import imaplib
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from email import message_from_bytes, policy
from email.message import EmailMessage
from email.utils import parseaddr
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from syncline_common.ids import new_uid
from syncline_connectors.errors import ConnectionFailed, UnreadableSource
from syncline_connectors.systems.files.places.network import cause_of, checked_socket, tls_context
from syncline_connectors.systems.files.places.place import File, WorkPlace
from syncline_connectors.systems.files.settings import FilesSettings

MOST_MAILS = 5000
MAX_MAIL_BYTES = 100 << 20
_NUMBERED = re.compile(r"(\d{10})/(.+)")


class _Client(imaplib.IMAP4):
    def __init__(self, settings: FilesSettings) -> None:
        self._settings = settings
        super().__init__(*settings.server)

    def _create_socket(self, timeout: float | None) -> socket.socket:
        settings = self._settings
        plain = checked_socket(settings)
        return (
            tls_context(settings).wrap_socket(plain, server_hostname=self.host) if settings.scheme == "imaps" else plain
        )


class Mailbox(WorkPlace):
    """Reading marks no mail as seen."""

    _client: _Client | None = None
    _validity: object = None

    def open(self) -> None:
        with self._trying("connect"):
            pass

    def close(self) -> None:
        """Without CLOSE, which would expunge what other clients have marked as deleted."""
        client, self._client = self._client, None
        if client is not None:
            with suppress(OSError):
                client.shutdown()

    def find(self, pattern: str, skipped: Sequence[str] = ()) -> list[File]:
        numbered = _NUMBERED.fullmatch(pattern)
        only, glob = (("UID", str(int(numbered[1]))), numbered[2]) if numbered else ((), pattern)
        with self._trying("search the mailbox") as client:
            numbers = sorted(map(int, (_ok(client.uid("SEARCH", "UNDELETED", *only))[0] or b"").split()))
            if len(numbers) > MOST_MAILS:
                raise UnreadableSource(
                    f"{self} has more than {MOST_MAILS:,} mails. Sort the files into a mailbox apart."
                )
            return [file for number in numbers for file in self._files(client, number, glob)]

    def fetch(self, file: File, workdir: Path) -> Path:
        number, name = file.name.split("/", 1)
        with self._trying(f"read {file.name}") as client:
            attached = _attachments(self._mail(client, int(number))).get(name)
        if attached is None:
            raise UnreadableSource(f"The mail with {file.name} has left {self}. Run again.")
        content, self._charsets[file.name] = attached
        copy = workdir / new_uid()
        copy.write_bytes(content)
        return copy

    def put_away(self, file: File, folder: str | None, note: str | None) -> bool:
        number = str(int(file.name.partition("/")[0]))
        with self._trying(f"put the mail with {file.name} away") as client:
            if file.version != self._validity:
                return False
            if folder is not None:
                client.create(_quoted(folder))  # it says no if the mailbox exists
                _ok(client.uid("COPY", number, _quoted(folder)))
                if note is not None:
                    _ok(client.append(_quoted(folder), "", "", _note(file, note)))
            _ok(client.uid("STORE", number, "+FLAGS.SILENT", r"(\Deleted)"))
            if b"UIDPLUS" in _ok(client.capability())[0].split():
                _ok(client.uid("EXPUNGE", number))
        return True

    def _files(self, client: _Client, number: int, glob: str) -> Iterator[File]:
        summary = repr(_ok(client.uid("FETCH", str(number), "(INTERNALDATE RFC822.SIZE BODYSTRUCTURE)")))
        arrived, size = re.search(r'INTERNALDATE " ?([^"]+)"', summary), re.search(r"RFC822.SIZE (\d+)", summary)
        if not (arrived and size and "name" in summary.lower()):
            return
        if int(size[1]) > MAX_MAIL_BYTES:
            raise UnreadableSource(f"Mail {number} in {self} is larger than {MAX_MAIL_BYTES >> 20} MB. Move it away.")
        mail, modified = self._mail(client, number), datetime.strptime(arrived[1], "%d-%b-%Y %H:%M:%S %z")
        sender, senders = parseaddr(str(mail["From"]))[1].lower(), {each.lower() for each in self.settings.senders}
        if not senders or senders & {sender, f"@{sender.rpartition('@')[2]}"}:
            for name in sorted(_attachments(mail)):
                if name == glob or fnmatchcase(name, glob):
                    yield File(f"{number:010}/{name}", f"{number:010}/{glob}", modified, self._validity)

    def _mail(self, client: _Client, number: int) -> EmailMessage:
        parts = _ok(client.uid("FETCH", str(number), "(BODY.PEEK[])"))
        return message_from_bytes(
            next((part[1] for part in parts if isinstance(part, tuple)), b""), policy=policy.default
        )

    @contextmanager
    def _trying(self, what: str) -> Iterator[_Client]:
        try:
            if self._client is None:
                self._client = _Client(self.settings)
                self._log_in(self._client)
            yield self._client
        except (OSError, UnicodeError, imaplib.IMAP4.error) as error:
            self.close()
            raise ConnectionFailed(f"Cannot {what} ({self}): {cause_of(error)}.") from None

    def _log_in(self, client: _Client) -> None:
        settings, (user, password) = self.settings, self.settings.login
        if settings.scheme == "imap":
            client.starttls(tls_context(settings))
        try:
            if "AUTH=PLAIN" in client.capabilities:
                client.authenticate("PLAIN", lambda _: f"\0{user}\0{password}".encode())
            else:
                client.login(user, password)
        except imaplib.IMAP4.error:
            raise ConnectionFailed(f'{self} refuses the user "{user}". Check the password.') from None
        _ok(client.select(_quoted(unquote(settings.parts.path).strip("/") or "INBOX")))
        # When this changes, the same numbers mean other mails.
        self._validity = client.response("UIDVALIDITY")[1][-1]


def _ok(answer: tuple[str, list[Any]]) -> list[Any]:
    status, data = answer
    if status != "OK":
        raise imaplib.IMAP4.error(bytes(data[0] or b"").decode(errors="replace"))
    return data


def _attachments(mail: EmailMessage) -> dict[str, tuple[bytes, str | None]]:
    """Each with its charset."""
    found: dict[str, tuple[bytes, str | None]] = {}
    for part in mail.walk():
        if (name := part.get_filename()) and isinstance(content := part.get_payload(decode=True), bytes):
            name = re.split(r"[/\\]", name)[-1]
            while name in found:
                name = "-2.".join(name.split(".", 1)) if "." in name else f"{name}-2"
            found[name] = content, part.get_content_charset()
    return found


def _note(file: File, text: str) -> bytes:
    note = EmailMessage()
    note["Subject"] = "Errors in " + " ".join(file.name.partition("/")[2].split())
    note.set_content(text)
    return note.as_bytes()


def _quoted(mailbox: str) -> str:
    """In IMAP's own kind of UTF-7."""

    def shifted(run: re.Match[str]) -> str:
        return "&" + base64.b64encode(run[0].encode("utf-16-be"), b"+,").decode().rstrip("=") + "-"

    return '"' + re.sub(r'["\\]', r"\\\g<0>", re.sub(r"[^ -~]+", shifted, mailbox.replace("&", "&-"))) + '"'
