"""The way to the server: a socket that the operator's policy allows, and TLS over it."""

import socket
import ssl
from typing import Any

import pymysql

from syncline_common.security.policy.dialing import dial
from syncline_connectors.errors import ConnectionFailed
from syncline_connectors.systems.mysql.settings import MysqlSettings

_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3, "TCP_USER_TIMEOUT": 60_000}
"""A dead server is noticed within a minute, while a query may take as long as it needs."""


class Connection(pymysql.Connection):
    def _create_ssl_ctx(self, given: Any) -> ssl.SSLContext:
        """Given none, PyMySQL checks no certificate, yet loads the system's: most of a connection's cost."""
        if isinstance(given, ssl.SSLContext):
            return given
        assert not given, "tls_arguments gives a context or nothing"
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context


def open_socket(settings: MysqlSettings, timeout: float) -> socket.socket:
    """Raises the OSError of the last address."""
    host, port = settings.server
    return dial(settings.resolve(host, port), lambda address: _connected(address, port, timeout))


def _connected(address: str, port: int, timeout: float) -> socket.socket:
    opened = socket.create_connection((address, port), timeout)
    opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name in _KEEPALIVE.keys() & vars(socket).keys():
        opened.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _KEEPALIVE[name])
    return opened


def tls_arguments(settings: MysqlSettings) -> dict[str, Any]:
    """For PyMySQL, which insists on TLS when it is given a context, and otherwise takes it if it is offered."""
    mode = settings.options["ssl-mode"]
    if mode in ("disabled", "preferred"):
        return {"ssl_disabled": mode == "disabled"}
    ca, cert, key = (
        settings.local_path(settings.options[name]) if name in settings.options else None
        for name in ("ssl-ca", "ssl-cert", "ssl-key")
    )
    try:
        context = ssl.create_default_context(cafile=ca)
        if cert:
            # With no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(cert, key, password="")
    except OSError as error:
        raise ConnectionFailed(
            f"Cannot use the files in ssl-ca, ssl-cert and ssl-key: {error.strerror}. They must be unencrypted PEM."
        ) from None
    # The certificates that MySQL makes for itself lack extensions that this flag asks for.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.check_hostname = mode == "verify-identity"
    context.verify_mode = ssl.CERT_NONE if mode == "required" else ssl.CERT_REQUIRED
    return {"ssl": context}
