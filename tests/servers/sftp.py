"""An SFTP server on loopback, in a thread of the test's process."""

import asyncio
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import asyncssh

USER, PASSWORD = "supplier", "canary/p@ss"


@dataclass(frozen=True)
class Sftp:
    port: int
    host_key: asyncssh.SSHKey
    user_key: asyncssh.SSHKey
    logins: list
    authorized: asyncssh.SSHAuthorizedKeys

    @property
    def settings(self):
        """Of a files channel on the served folder."""
        return {
            "url": f"sftp://{USER}@127.0.0.1:{self.port}/",
            "private_key": self.user_key.export_private_key().decode(),
            "host_key": self.host_key.get_fingerprint(),
        }


@contextmanager
def sftp_server(folder, **options):
    host_key, user_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    logins, connections = [], []
    authorized = asyncssh.import_authorized_keys(user_key.export_public_key().decode())

    class Server(asyncssh.SSHServer):
        def connection_made(self, connection):
            connections.append(connection)

        def begin_auth(self, user):
            logins.append(user)
            return True

        def password_auth_supported(self):
            return True

        def validate_password(self, user, password):
            return (user, password) == (USER, PASSWORD)

    async def start():
        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_factory=Server,
            server_host_keys=[host_key],
            authorized_client_keys=authorized,
            sftp_factory=partial(asyncssh.SFTPServer, chroot=bytes(folder)),
            gss_host=None,
            config=None,
            **options,
        )

    async def stop():
        listener.close()
        for connection in connections:
            connection.abort()
            await connection.wait_closed()
        await listener.wait_closed()

    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    # Not in this thread, where a browser's loop may be running.
    listener = asyncio.run_coroutine_threadsafe(start(), loop).result(30)
    try:
        yield Sftp(listener.get_port(), host_key, user_key, logins, authorized)
    finally:
        asyncio.run_coroutine_threadsafe(stop(), loop).result(30)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
