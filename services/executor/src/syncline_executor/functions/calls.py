"""The calls of one run: it remembers their results, and outlives a function that hangs or crashes."""

import threading
from collections.abc import Sequence
from typing import Any, TypeAlias

import pyarrow as pa

from syncline_common.security.policy.code import Code
from syncline_common.specs.functions import Function
from syncline_executor.functions.calling import Failure, plainly
from syncline_executor.functions.files import files_of
from syncline_executor.functions.process import SPARE, Died, Process

MOST_DEATHS = 10
REMEMBERED_BYTES = 64 * 2**20
_ENTRY_BYTES = 250

Row = tuple[Any, ...]
Results: TypeAlias = tuple[pa.Array, dict[int, Failure]]
"""With the failures by their places, where the result is NULL."""


class Stopped(Exception):
    """A function keeps the run from going on. The message is for the user."""


class Calls:
    """A record is mapped for the plan, and again for its chunk. Its functions are called once for both."""

    def __init__(self, code: Code, process: Process, *, silent: bool) -> None:
        self._code, self._process, self._silent = code, process, silent
        self._known: dict[str, dict[Row, Any]] = {}
        self._bytes = 0
        self._deadly: dict[tuple[str, Row], Failure] = {}
        self._lock = threading.Lock()
        self.stopped: Stopped | KeyboardInterrupt | None = None
        """Why the run cannot go on."""

    def close(self) -> None:
        self.stopped = self.stopped or Stopped("A function was called after its run.")
        if self._lock.locked():  # after a Ctrl-C, one of the engine's threads may still be waiting for a call
            self._process.kill()
        with self._lock:
            SPARE.keep(self._process)

    def results(self, function: Function, arrays: Sequence[pa.Array], length: int, of: pa.DataType) -> Results:
        """Raises Stopped."""
        with self._lock:
            try:
                return self._many(function, arrays, of) if function.arrow else self._each(function, arrays, length, of)
            except (Stopped, KeyboardInterrupt) as failure:
                self.stopped = failure
                raise

    def _many(self, function: Function, arrays: Sequence[pa.Array], of: pa.DataType) -> Results:
        try:
            result, failures = self._living().ask("many", function.name, arrays, of, silent=self._silent)
            return result, failures
        except Died as death:
            message = f"{function.name}() {death.told(function.timeout)} with a batch of records. {_advice(function)}"
            raise Stopped(message) from None

    def _each(self, function: Function, arrays: Sequence[pa.Array], length: int, of: pa.DataType) -> Results:
        if self._bytes > REMEMBERED_BYTES:
            self._known, self._bytes = {}, 0
        known = self._known.setdefault(function.name, {})
        rows = list(zip(*(array.to_pylist() for array in arrays), strict=True)) if arrays else [()] * length
        new = [row for row in dict.fromkeys(rows) if row not in known]
        self._call(function, new, known)
        values = [known[row] for row in rows]
        failures = {place: value for place, value in enumerate(values) if type(value) is Failure}
        for place in failures:
            values[place] = None
        result = pa.array(values, of)
        self._bytes += len(new) * (_ENTRY_BYTES + sum(each.nbytes for each in (*arrays, result)) // max(1, length))
        return result, failures

    def _call(self, function: Function, rows: list[Row], known: dict[Row, Any]) -> None:
        name = function.name
        while True:
            if self._deadly:
                known |= {row: self._deadly[name, row] for row in rows if (name, row) in self._deadly}
                rows = [row for row in rows if row not in known]
            if not rows:
                return None
            try:
                return known.update(zip(rows, self._living().ask("each", name, rows, silent=self._silent), strict=True))
            except Died as death:
                told = death.told(function.timeout)
                self._deadly[name, rows[min(death.place, len(rows) - 1)]] = plainly(told)
            if len(self._deadly) >= MOST_DEATHS:
                message = f"{name}() {told}, and {MOST_DEATHS} such calls end a run. {_advice(function)}"
                raise Stopped(message)

    def _living(self) -> Process:
        if self.stopped:
            raise self.stopped
        if not self._process.is_alive:
            former = self._process
            former.close()
            try:
                self._process = Process(files_of(self._code))
            except OSError as error:
                raise Stopped(f"The process for the functions cannot be started again: {error.strerror}.") from None
            if (self._process.files, self._process.offer.items) != (former.files, former.offer.items):
                message = "The functions had to be loaded again, and were no longer the same. Run the task again."
                raise Stopped(message)
        return self._process


def _advice(function: Function) -> str:
    return f"Mend it in {function.file}. A slow one can have more time, as in @syncline.function(timeout=60)."
