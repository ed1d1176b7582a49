"""Encrypts large data under a key of its own, so that a key rotation has only that key to seal again."""

import os

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from syncline_common.security.vault import Vault

_NONCE = bytes(12)
"""No key is used twice."""


def enclose(vault: Vault, workspace: str, data: bytes) -> tuple[bytes, bytes]:
    """The sealed key, and the encrypted data."""
    key = os.urandom(32)
    return vault.seal(workspace, key.hex()), AESGCM(key).encrypt(_NONCE, data, None)


def disclose(vault: Vault, workspace: str, key: bytes, data: bytes) -> bytes:
    return AESGCM(bytes.fromhex(vault.open(workspace, key))).decrypt(_NONCE, data, None)
