"""The entry point. Whatever goes wrong, even a Ctrl-C during the imports, it ends without a traceback."""

import gc
import io
import os
import sys

from syncline.errors import FAILED, INTERRUPTED, CommandError, ProjectFaults


def main() -> None:
    try:
        _dispatch()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def _dispatch() -> None:
    gc.set_threshold(50_000)  # at the default, a fifth of a service's start goes on collecting among its imports
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a terminal's encoding may lack a record's letters

    # httpx loads its own command line, with Click and Pygments, unless that import fails. It is a third of our start.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]

    if sys.argv[1:2] == ["copy"]:  # it is timed as a whole process, and needs none of what the other commands load
        from syncline.commands.copies import alone as app
    else:
        from syncline.commands.app import app
    from syncline.render.text import complain, list_faults

    try:
        app(prog_name="syncline")
    except ProjectFaults as faults:
        list_faults(faults.lines, faults.advice, faults.outcome)
        sys.exit(faults.exit_code)
    except CommandError as error:
        complain(str(error))
        sys.exit(error.exit_code)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}.")
        sys.exit(FAILED)
    except Exception as error:
        if os.environ.get("SYNCLINE_DEBUG"):
            raise
        # Its text could hold a secret, so it is not shown unasked.
        complain(f"The command met a fault in Syncline ({type(error).__name__}). SYNCLINE_DEBUG=1 shows where.")
        sys.exit(FAILED)
