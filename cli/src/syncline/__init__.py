"""The `syncline` command, and Syncline from Python. Each name is loaded when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from syncline.client import Client as Client
    from syncline.copying.api import copy as copy
    from syncline.copying.call import CopyFailed as CopyFailed
    from syncline.copying.call import CopyResult as CopyResult
    from syncline.errors import WrongCall as WrongCall
    from syncline.functions import function as function

_EXPORTS = {
    "Client": "syncline.client",
    "copy": "syncline.copying.api",
    "CopyResult": "syncline.copying.call",
    "CopyFailed": "syncline.copying.call",
    "WrongCall": "syncline.errors",
    "function": "syncline.functions",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)
