"""A channel with its settings checked, ready to connect."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from syncline_common.stores.run_models import Run
from syncline_connectors.errors import InvalidTask
from syncline_connectors.protocol import ChannelSettings, Connection, Connector
from syncline_connectors.shared import Limiter, LocalLimiter, Shared, Sharing, State
from syncline_executor.ports.context import RunContext
from syncline_executor.settings import SAFE_SHARE


@dataclass(frozen=True)
class OpenChannel:
    id: str
    connector: Connector[Any]
    settings: ChannelSettings
    scope: str
    state: State
    has_development_settings: bool
    secrets: list[str] = field(repr=False)
    """The connector's credentials, and whatever came from a secret file, whichever setting it stands in."""

    def require_writable(self, run: Run) -> None:
        if run.mode == "development" and not (self.has_development_settings or run.options.dry_run):
            raise InvalidTask(
                f'A development run never writes to a channel without "development" settings, and {self.id} has none. '
                "Add them to the channel, or run with --dry-run."
            )

    def connect(
        self, context: RunContext | None = None, *, limiter: Limiter | None = None, workdir: Path | None = None
    ) -> AbstractContextManager[Connection]:
        """Outside a run, pass the channel's limiter, so that these calls count towards its rate limit too."""
        connect = self.connector.connect
        if not isinstance(connect, Sharing):
            return connect(self.settings)
        if context is None:
            return connect(self.settings, Shared(limiter or LocalLimiter(), self.state, workdir=workdir))
        shared = Shared(
            context.limiters(self.scope),
            self.state,
            context.wait,
            context.check_lease,
            lease_seconds=context.lease_seconds,
            grace_seconds=context.lease_seconds * (1 - SAFE_SHARE),
            workdir=context.workdir,
        )
        return connect(self.settings, shared)
