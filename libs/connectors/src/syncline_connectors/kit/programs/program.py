"""Runs a program, with nothing of Syncline's environment."""

import hashlib
import json
import os
import selectors
import subprocess
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import psutil

from syncline_common.security.redaction import redact
from syncline_connectors.errors import ConnectionFailed
from syncline_connectors.json_records import dump
from syncline_connectors.kit.programs.settings import ProgramSettings, secrets_in
from syncline_connectors.shared import Shared

LONGEST_LINE = 64 * 2**20
LOG_BYTES = 200_000
QUOTED_LINES, QUOTED_LENGTH = 4, 600


class Died(Exception):
    """The program ended, and said that it had failed."""


class Stuck(Died):
    """The program had to be stopped."""


@contextmanager
def installed(settings: ProgramSettings, shared: Shared) -> Iterator["Program"]:
    with TemporaryDirectory(prefix="program-", dir=shared.workdir) as home:
        yield Program(settings, shared, Path(home))


class Program:
    """`home` is a private folder that is deleted afterwards."""

    def __init__(self, settings: ProgramSettings, shared: Shared, home: Path) -> None:
        self.name, self.settings, self._shared, self._home = settings.program, settings, shared, home
        self._file = settings.program_file(self.name)
        self._scratch = home / "work"
        self._scratch.mkdir()
        self._folder = settings.local_path(settings.folder) if settings.folder else self._scratch
        self._applied = hashlib.sha256(json.dumps([self.name, settings.config], default=str).encode()).hexdigest()
        self.config = self._stored_config() or settings.config
        self._config_file = Path(self.file("config.json", json.dumps(self.config, default=str)))
        self._secrets = {*settings.secrets(), *secrets_in(self.config)}
        self._log = b""

    def file(self, name: str, text: str) -> str:
        (self._home / name).write_text(text, encoding="utf-8")
        return str(self._home / name)

    def left_behind(self) -> list[str]:
        """What it has written into a working folder that is about to be deleted."""
        return sorted(path.name for path in self._scratch.iterdir())

    def lines(self, *arguments: str, command: str | None = None, given: str | None = None) -> Generator[bytes]:
        """Its standard output, with the file `given` as its input. Raises Died after the last line."""
        self._shared.check_lease()
        self._log, words = b"", [*filter(None, [command]), "--config", str(self._config_file), *arguments]
        with Path(given or os.devnull).open("rb") as stdin, self._start(words, stdin) as process:
            try:
                yield from self._output(process)
                status = process.wait(self.settings.timeout.total_seconds())
            except subprocess.TimeoutExpired:
                raise Stuck(f"{self.name} has closed its output, but does not end.") from None
            finally:
                _end(process)
                self._keep_config()
        if status:
            how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            raise Died(f"{self.name} {how}. {self.last_words()}")

    def discovered(self, discover: Callable[[], bytes]) -> bytes:
        """Its catalog. A run asks for the default key on one connection and reads on another, but discovers once."""
        kept = (self._shared.workdir or self._home) / f"catalog-{self._applied}.json"
        if not kept.exists():
            kept.write_bytes(discover())
        return kept.read_bytes()

    def renew_config(self, config: dict[str, Any]) -> None:
        """For a program that prints its new config. It is stored at once, since the old one may no longer work."""
        self._config_file.write_text(dump(config), encoding="utf-8")
        self._keep_config()

    def log(self, text: str) -> None:
        """For a program that prints its log among its messages."""
        self._log = (self._log + f"{text}\n".encode(errors="replace"))[-LOG_BYTES:]

    def last_words(self) -> str:
        return self.quoted(self._log.decode(errors="replace"))

    def quoted(self, said: str) -> str:
        """Credentials are taken out before anything is cut."""
        logged = redact(said, self._secrets).splitlines()
        lines = [line.strip() for line in logged if line.strip() and not line.startswith("  ")]
        grave = [line for line in lines if line.startswith("CRITICAL")] or lines
        text = "".join(c if c.isprintable() else " " for c in " | ".join(grave[-QUOTED_LINES:]))
        return f"It said: {'…' * (len(text) > QUOTED_LENGTH)}{text[-QUOTED_LENGTH:]}" if text else "It said nothing."

    def _start(self, arguments: list[str], stdin: IO[bytes]) -> subprocess.Popen[bytes]:
        """It stays in the run's process group, so whatever kills the run kills it too."""
        path = os.pathsep.join([str(self._file.resolve().parent), "/usr/local/bin", os.defpath])
        environment = {"PATH": path, "HOME": str(self._home), "TMPDIR": str(self._home), "LANG": "C.UTF-8", "TZ": "UTC"}
        command, pipe = [str(self._file), *arguments], subprocess.PIPE
        try:
            return subprocess.Popen(command, stdin=stdin, stdout=pipe, stderr=pipe, cwd=self._folder, env=environment)
        except OSError as error:
            raise ConnectionFailed(
                f"{self.name} cannot be started: {error.strerror}: {error.filename}. "
                "Check the channel's folder, and how the program is installed."
            ) from None

    def _output(self, process: subprocess.Popen[bytes]) -> Iterator[bytes]:
        assert process.stdout and process.stderr
        unfinished = bytearray()
        with selectors.DefaultSelector() as pipes:
            pipes.register(process.stdout, selectors.EVENT_READ)
            pipes.register(process.stderr, selectors.EVENT_READ)
            while pipes.get_map():
                if not (ready := pipes.select(self.settings.timeout.total_seconds())):
                    raise Stuck(f"{self.name} was silent for longer than the channel's timeout. {self.last_words()}")
                for pipe, _ in ready:
                    if not (piece := os.read(pipe.fd, 2**16)):
                        pipes.unregister(pipe.fileobj)
                    elif pipe.fileobj is process.stderr:
                        self._log = (self._log + piece)[-LOG_BYTES:]
                    else:
                        whole, line_end, rest = piece.rpartition(b"\n")
                        if line_end:
                            yield from bytes(unfinished + whole).split(b"\n")
                            unfinished.clear()
                        unfinished += rest
                if len(unfinished) > LONGEST_LINE:
                    raise Stuck(f"{self.name} printed a line of more than {LONGEST_LINE // 2**20} MiB.")
        if unfinished:
            yield bytes(unfinished)

    def _stored_config(self) -> dict[str, Any] | None:
        stored = json.loads(self._shared.state.read() or "{}")
        return stored["config"] if stored.get("applied") == self._applied else None

    def _keep_config(self) -> None:
        """Some programs write a new refresh token into their config file, and the old one no longer works."""
        try:
            config = json.loads(self._config_file.read_bytes())
        except (OSError, ValueError):
            return
        if isinstance(config, dict) and config != json.loads(json.dumps(self.config, default=str)):
            self.config = config
            self._secrets.update(secrets_in(config))
            self._shared.state.write(json.dumps({"format": 1, "applied": self._applied, "config": config}))


def _end(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
