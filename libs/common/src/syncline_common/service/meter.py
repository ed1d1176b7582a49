"""How often something is done. Each process counts by itself, so that a call needs no Redis."""

from collections import OrderedDict, defaultdict
from dataclasses import dataclass, field

BURST_SECONDS = 5
"""A workspace may make so many seconds' calls at once."""
MOST_ADDRESSES = 10_000


@dataclass
class TokenBucket:
    """A token bucket that holds the calls of some `seconds`, and at least one."""

    used: float = 0.0
    at: float = 0.0

    def wait(self, per_second: float, now: float, seconds: float = 1) -> float:
        """0 if a call may go ahead, or else the seconds until one may."""
        self.used, self.at = max(0.0, self.used - max(0.0, now - self.at) * per_second), now
        return max(0.0, self.used + 1 - max(per_second * seconds, 1)) / per_second

    def take(self, per_second: float, now: float, seconds: float = 1) -> float:
        """The same, and counts a call that may."""
        if not (wait := self.wait(per_second, now, seconds)):
            self.used += 1
        return wait


@dataclass
class Client:
    failures: TokenBucket = field(default_factory=TokenBucket)
    has_first_token: bool = False


@dataclass
class Meter:
    calls: defaultdict[str, TokenBucket] = field(default_factory=lambda: defaultdict(TokenBucket))
    """By workspace."""
    _clients: OrderedDict[str, Client] = field(default_factory=OrderedDict)

    def client(self, address: str) -> Client:
        """The one that was seen longest ago is forgotten."""
        client = self._clients.setdefault(address, Client())
        self._clients.move_to_end(address)
        if len(self._clients) > MOST_ADDRESSES:
            self._clients.popitem(last=False)
        return client
