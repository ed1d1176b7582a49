"""Keeps one bad document from holding up all that come after it in a maintenance pass."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from syncline_common.service.outages import is_outage

log = logging.getLogger(__name__)


@contextmanager
def isolated(action: str, subject: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if is_outage(error):
            raise
        log.exception("Could not %s %s; the next pass tries again", action, subject)
