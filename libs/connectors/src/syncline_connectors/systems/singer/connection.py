"""An open Singer channel is a tap or a target."""

from collections.abc import Iterator
from contextlib import contextmanager

from syncline_connectors.kit.programs.program import installed
from syncline_connectors.protocol import Connection
from syncline_connectors.shared import Shared
from syncline_connectors.systems.singer.settings import SingerSettings
from syncline_connectors.systems.singer.tap import Tap
from syncline_connectors.systems.singer.target import Target


@contextmanager
def connect(settings: SingerSettings, shared: Shared) -> Iterator[Connection]:
    with installed(settings, shared) as program:
        yield Tap(program, settings) if settings.tap else Target(program, settings)
