"""What a run has to work with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from syncline_common.security.policy.code import Code
from syncline_common.security.vault import Vault
from syncline_common.specs.params import Params
from syncline_common.stores.run_models import Round, Run
from syncline_common.stores.tasks import Task
from syncline_connectors.shared import Limiter, LocalLimiter
from syncline_executor.functions.library import Library
from syncline_executor.ports.installation import Installation
from syncline_executor.ports.outcomes import Outcomes
from syncline_executor.ports.store import Store
from syncline_executor.settings import ExecutorSettings


@dataclass
class Turn:
    """One read's part in a round. A run without a loop is a round of one."""

    round: Round
    is_last: bool = True
    file: str | None = None
    """Of a loop over files."""
    unstored: dict[str, str] = field(default_factory=dict)
    """In a dry run: what the earlier turns would have stored as their entries' `slices`."""
    whole: bool | None = None
    """Its result: whether the slice was read in full. None if the read was not of a slice."""
    given: int = 0
    stays: bool = False
    """Its file was to be consumed, and will be read again."""


@dataclass(frozen=True)
class RunContext:
    installation: Installation
    store: Store
    outcomes: Outcomes
    vault: Vault
    settings: ExecutorSettings
    run: Run
    token: int
    task: Task
    workdir: Path
    now: Callable[[], datetime]
    check_lease: Callable[[], None]
    """Called before every write to a channel. Raises LeaseLost."""
    checkpoint: Callable[[], None]
    """Called wherever the run can stop with nothing in doubt. Raises HandBack or LeaseLost."""
    wait: Callable[[float], object]
    params: Params = field(default_factory=dict)
    """The values of the run's parameters; in a loop, the slice's."""
    turn: Turn | None = None
    compares: bool = False
    """The ledger has no past, so what the destination holds tells which rows are unchanged, and which are missing."""
    keeps_codes: bool = False
    """Nobody has reviewed the types, so text such as 007 fails rather than become a number."""
    keeps_rejects: bool = False
    """A failed record is listed with its rows, as read."""
    leftovers: Sequence[bytes] = ()
    """The payloads of failed records, which then stand in for the source."""
    keys: Sequence[str] | None = None
    """As the ledger has them. Only their records need to be read, and one that is not found has left the source."""
    limiters: Callable[[str], Limiter] = lambda _: LocalLimiter()
    """Gives a channel's rate limiter. A worker's are in Redis."""
    lease_seconds: float = 0
    between_batches: Callable[[], bool] = lambda: True
    """In a continuous run: whether it is to end. Raises HandBack when it is another's turn."""
    code: Code = field(default_factory=Code)
    """Where the workspace's Python functions are."""
    library: Library = field(default_factory=Library)
    """Those of them that this read calls."""
