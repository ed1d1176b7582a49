"""The run's side of the process in which users' functions run."""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from tempfile import TemporaryFile
from typing import Any

from syncline_common.security.policy.code import FOLDER, Code
from syncline_common.specs import expressions
from syncline_common.specs.functions import CodeFault, Offer
from syncline_executor.functions import child
from syncline_executor.functions.files import Files, files_of


class Died(Exception):
    def __init__(self, place: int, exit_code: int) -> None:
        self.place, self._exit_code = place, exit_code

    def told(self, seconds: float) -> str:
        if self._exit_code == -signal.SIGALRM:
            return f"took more than {seconds:g} s"
        how = signal.strsignal(-self._exit_code) if self._exit_code < 0 else f"exit status {self._exit_code}"
        return f"ended its process ({how})"


class Process:
    """It has loaded these files. One thread at a time may ask it."""

    def __init__(self, files: Files) -> None:
        self.files, self._shared = files, TemporaryFile()  # noqa: SIM115 (`close` does)
        self._shared.truncate(child.PLACE_BYTES)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-B", "-u", "-m", child.__name__, str(self._shared.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[self._shared.fileno()],
            env={name: value for name, value in os.environ.items() if not name.startswith("SYNCLINE_")},
        )
        self.offer = self._loaded()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, method: str, *arguments: object, silent: bool = False) -> Any:
        """Calls a method of `Child`. If `silent`, what is printed meanwhile goes nowhere. Raises Died."""
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((method, silent, arguments), self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
            place = int.from_bytes(os.pread(self._shared.fileno(), child.PLACE_BYTES, 0), sys.byteorder)
            self.close()
            if self._process.returncode == -signal.SIGINT:
                raise KeyboardInterrupt from None
            raise Died(place, self._process.returncode) from None
        except BaseException:
            self.close()  # its answer would be taken for that to the next question
            raise

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        if not self._shared.closed:
            self.kill()
            with suppress(BrokenPipeError), self._shared, self._process:
                pass

    def _loaded(self) -> Offer:
        files = self.files
        try:
            offer = Offer(**self.ask("load", FOLDER, files.folder and str(files.folder), files.modules))
        except Died as death:
            message = f"importing it {death.told(child.IMPORT_SECONDS)}, so no file is loaded"
            return Offer(faults=[CodeFault(file=[*files.modules.values(), FOLDER][death.place], message=message)])
        taken = [function for function in offer.items if expressions.is_reserved(function.name)]
        message = "SQL has a function or a keyword of that name. Rename yours"
        faults = [CodeFault(file=function.file, function=function.name, message=message) for function in taken]
        items = [function for function in offer.items if function not in taken]
        return Offer(items=sorted(items, key=lambda it: it.name), faults=[*files.faults, *offer.faults, *faults])


class _Spare:
    """The last process stays for the next run or batch, since a function's libraries can take long to load."""

    def __init__(self) -> None:
        self._process: Process | None = None
        self._lock = threading.Lock()
        atexit.register(self.keep, None)

    def take(self, files: Files) -> Process:
        with self._lock:
            process, self._process = self._process, None
        if process and process.is_alive and process.files == files:
            return process
        if process:
            process.close()
        return Process(files)

    def keep(self, process: Process | None) -> None:
        # A file that could not be imported may have waited for something that is there by the next run.
        if process and not (process.is_alive and all(fault.function for fault in process.offer.faults)):
            return process.close()
        with self._lock:
            former, self._process = self._process, process
        return former.close() if former else None


SPARE = _Spare()


def offer_of(code: Code) -> Offer:
    files = files_of(code)
    if not files.modules:
        return Offer(faults=files.faults)
    SPARE.keep(process := SPARE.take(files))
    return process.offer
