"""The keyed hash that stands for a masked value. Executors store it, and the tracer searches for it."""

import hashlib

from syncline_common.security.vault import Vault

PREFIX = "masked:"
LENGTH = 16


def mask_key(vault: Vault, workspace: str) -> str:
    return vault.keyed_hash(workspace, "mask")


def masked(key: str, text: str) -> str:
    return PREFIX + hashlib.sha256((key + text).encode()).hexdigest()[:LENGTH]
