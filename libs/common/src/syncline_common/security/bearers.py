"""What the APIs and their clients agree on about the caller."""

from urllib.parse import urlsplit

SESSION_PREFIX = "syls_"
"""Tells a session's secret from a token, for Syncline and for secret scanners."""
WORKSPACE_HEADER = "Syncline-Workspace"
"""Where a call is to act. A person may have several workspaces. A token is refused in any but its own."""


def is_session(credential: str) -> bool:
    return credential.startswith(SESSION_PREFIX)


def is_private_way(url: str) -> bool:
    """Whether a secret may be sent there: over TLS, or within this machine."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    own = parts.hostname in ("127.0.0.1", "localhost", "::1")
    return bool(parts.hostname) and (parts.scheme == "https" or (parts.scheme == "http" and own))
