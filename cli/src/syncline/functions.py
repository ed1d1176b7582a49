"""`@syncline.function`. It only marks a function, which can still be called as before."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

Marked = TypeVar("Marked", bound=Callable[..., Any])


@overload
def function(body: Marked, /) -> Marked: ...
@overload
def function(*, timeout: float = 10, places: int = 9) -> Callable[[Marked], Marked]: ...
def function(body: Any = None, /, *, timeout: float = 10, places: int = 9) -> Any:
    """Makes a function usable in a task's expressions, under its own name and with the types of its annotations.

    `timeout` is the seconds that one call may take. `places` is the decimal places of a `Decimal` that it returns.
    """
    if not 0 < timeout <= 3600:
        raise ValueError("timeout must be above 0, and at most 3600 seconds")
    if not (isinstance(places, int) and 0 <= places <= 30):
        raise ValueError("places must be a whole number from 0 to 30")

    def marked(body: Marked) -> Marked:
        if not callable(body):
            raise TypeError("write @syncline.function, or name its options, as in @syncline.function(timeout=60)")
        body.__syncline_function__ = {"timeout": timeout, "places": places}  # type: ignore[attr-defined]
        return body

    return marked if body is None else marked(body)
