"""A project's Python functions, for the commands that need no server."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from syncline.errors import WrongCall
from syncline_common.security.policy.code import Code
from syncline_common.specs.functions import Offer


def code_in(project: Path) -> Code:
    try:
        return Code.of_project(project)
    except ValueError as error:
        raise WrongCall(f"SYNCLINE_FUNCTIONS_PACKAGES: {error}.") from None


def offered_in(project: Path) -> Callable[[], Offer]:
    """The code is loaded only when a task turns out to call some."""

    @cache
    def offered() -> Offer:
        from syncline_executor.functions.process import offer_of

        return offer_of(code_in(project))

    return offered
