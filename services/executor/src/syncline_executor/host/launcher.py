"""Starts a worker process's module: `python -m syncline_executor.host.launcher MODULE`."""

import gc
import importlib
import sys

if __name__ == "__main__":
    # A chunk is tens of thousands of tuples without cycles. By default the collector goes over them again and
    # again, as it does over the modules while they are imported.
    gc.set_threshold(200_000, 10, 10)
    # httpx loads its own command line, with Rich, Click and Pygments, unless that import fails.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    module = importlib.import_module(sys.argv[1])
    gc.freeze()
    module.main()
