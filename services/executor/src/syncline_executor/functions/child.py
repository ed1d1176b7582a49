"""The process in which users' functions run: `python -m syncline_executor.functions.child DESCRIPTOR`.

What they print, import or break stays here. It loads only the standard library, so it starts at once.

The kernel ends it when a call takes too long, which works even where the call never lets go of the interpreter. Before
each call, it notes that call's number in memory that it shares with the run. So the run knows which one it died of.
"""

import importlib.util
import mmap
import os
import pickle
import signal
import sys
import time
import types
from collections.abc import Mapping, Sequence
from typing import Any

from syncline_executor.functions.calling import MARK, Callee, Failure, raised

IMPORT_SECONDS = 60
PLACE_BYTES = 8
_SLACK = 0.05
"""The timer is set anew only after so many seconds, because that takes longer than many a function."""


class Child:
    def __init__(self, shared: int) -> None:
        self._place = memoryview(mmap.mmap(shared, PLACE_BYTES)).cast("q")
        self._log, self._nowhere = os.dup(2), os.open(os.devnull, os.O_RDWR)
        self._callees: dict[str, Callee] = {}
        self._roots: list[tuple[str, str]] = []
        self._timer_set = 0.0

    def serve(self) -> None:
        inbox, outbox = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(self._nowhere, 0)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # or a command would wait for the call after a Ctrl-C
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        while inbox.peek(1):
            method, silent, arguments = pickle.load(inbox)
            for stream in (1, 2):
                os.dup2(self._nowhere if silent else self._log, stream)
            self._timer_set = 0.0
            answer = getattr(self, method)(*arguments)
            signal.setitimer(signal.ITIMER_REAL, 0)
            pickle.dump(answer, outbox)
            outbox.flush()

    def load(self, package: str, folder: str | None, modules: Mapping[str, str]) -> dict[str, Any]:
        """Gives an `Offer`. The folder is a package, so that its `email.py` hides no module of Python's."""
        if folder:
            sys.modules[package] = types.ModuleType(package)
            sys.modules[package].__path__ = [folder]
            sys.path.append(folder)
            self._roots.append((folder, package))
            os.chdir(folder)
        found: dict[tuple[str, str], tuple[str, Any]] = {}
        faults = []
        for place, (name, file) in enumerate(modules.items()):
            self._starting(place, IMPORT_SECONDS)
            try:
                self._note_root(name.partition(".")[0])
                module = importlib.import_module(f"{name}.__init__" if name == package else name)
            except BaseException as error:
                faults.append({"file": file, "message": f"importing it {raised(error, self._place_of).told}"})
                continue
            for body in list(vars(module).values()):
                if MARK in getattr(body, "__dict__", ()):
                    # A function that another file imports is still one function.
                    origin = getattr(sys.modules.get(body.__module__), "__file__", None) or file
                    found.setdefault((origin, body.__name__), (self._place_of(origin) or file, body))
        return self._offer(list(found.values()), faults)

    def each(self, name: str, rows: Sequence[Sequence[Any]]) -> list[Any]:
        callee, results = self._callees[name], []
        for place, row in enumerate(rows):
            self._starting(place, callee.timeout)
            results.append(callee.one(row))
        return results

    def many(self, name: str, arrays: Sequence[Any], of: Any) -> tuple[Any, dict[int, Failure]]:
        callee = self._callees[name]
        return callee.many(arrays, of, lambda: self._starting(0, callee.timeout))

    def _offer(self, found: Sequence[tuple[str, Any]], faults: list[dict[str, str]]) -> dict[str, Any]:
        items = []
        for file, body in found:
            name = body.__name__.lower()
            try:
                if rivals := [other for other, it in found if it is not body and it.__name__.lower() == name]:
                    raise TypeError(f"{rivals[0]} has a function of that name too. Rename one")
                self._callees[name] = Callee(body, self._place_of)
                items.append({"name": name, "file": file} | self._callees[name].description)
            except Exception as error:
                faults.append({"file": file, "function": name, "message": str(error)})
        return {"items": items, "faults": faults}

    def _note_root(self, package: str) -> None:
        if all(package != known for _, known in self._roots):
            spec = importlib.util.find_spec(package)
            places = spec.submodule_search_locations if spec else None
            self._roots += [(place, package) for place in places or ()]

    def _place_of(self, file: str) -> str | None:
        return next((name + file.removeprefix(root) for root, name in self._roots if file.startswith(f"{root}/")), None)

    def _starting(self, place: int, seconds: float) -> None:
        self._place[0] = place
        if (now := time.monotonic()) - self._timer_set > _SLACK:
            self._timer_set = now
            signal.setitimer(signal.ITIMER_REAL, seconds + _SLACK)


if __name__ == "__main__":
    Child(int(sys.argv[1])).serve()
    os._exit(0)  # a function may have left a thread running
