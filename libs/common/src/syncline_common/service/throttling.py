"""What a client of the APIs does about a 429. Every command loads this, so it imports little."""

from contextlib import suppress

import httpx


def wait_asked(reply: httpx.Response) -> float:
    """The seconds after which to send the call again, or 0. A call that came too fast has changed nothing.

    The other limits may not clear by themselves, so their refusal is for the person to read.
    """
    with suppress(ValueError, TypeError, KeyError):
        if reply.status_code == 429 and reply.json()["limit"] == "calls_per_second":
            return max(1, int(reply.headers["Retry-After"]))
    return 0
