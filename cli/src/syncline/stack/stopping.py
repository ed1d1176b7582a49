"""Lets a command that stays up end in good order."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

_WATCH_SECONDS = 0.5


def interrupt_on_signals() -> None:
    """SIGTERM and a closed terminal then unwind the command just as Ctrl-C does."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # nohup has asked to outlive the terminal
        signal.signal(signal.SIGHUP, signal.default_int_handler)


@contextmanager
def interruptible() -> Iterator[None]:
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    interrupt_on_signals()
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def until_stopped() -> Iterator[None]:
    """Being told to stop is such a command's normal end."""
    interrupt_on_signals()
    with suppress(KeyboardInterrupt):
        yield


def watch(check: Callable[[], None]) -> NoReturn:
    while True:
        check()
        time.sleep(_WATCH_SECONDS)
