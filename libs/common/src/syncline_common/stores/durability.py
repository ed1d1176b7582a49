"""Which write concern makes MongoDB confirm a write only once it would outlive a crash."""

from collections.abc import Mapping
from typing import Any

from pymongo import WriteConcern


def lasting(hello: Mapping[str, Any], otherwise: WriteConcern) -> WriteConcern:
    """`hello` is the server's answer to that command.

    Asked for a majority, a MongoDB 8.0 without a replica set answers before its journal has the write, even if the
    journal is asked for too. Asked for one member and the journal, it waits.
    """
    stands_alone = "setName" not in hello and hello.get("msg") != "isdbgrid"
    return WriteConcern(w=1, j=True) if stands_alone else otherwise
