"""Receives the browser when the provider sends it back to `syncline login`."""

import queue
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

from syncline.errors import CommandError

PATIENCE_SECONDS = 600


def answer_in(address: str, state: str) -> dict[str, str] | None:
    """What the provider says in the address, if that belongs to this sign-in."""
    try:
        answer = dict(parse_qsl(urlsplit(address.strip()).query))
    except ValueError:
        return None
    return answer if answer.get("state") == state else None


class Callback(socketserver.ThreadingTCPServer):
    """It has threads, because a browser opens connections on which it then sends nothing."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.port = self.server_address[1]
        self.state = ""
        self.answers: queue.Queue[dict[str, str]] = queue.Queue()

    def answer(self) -> dict[str, str]:
        try:
            return self.answers.get(timeout=PATIENCE_SECONDS)
        except queue.Empty:
            raise CommandError("Nobody signed in within 10 minutes. Run `syncline login` again.") from None


class _Handler(BaseHTTPRequestHandler):
    server: Callback
    timeout = 10

    def do_GET(self) -> None:
        answer = answer_in(self.path, self.server.state)
        said = "You can close this tab. The terminal says how it went." if answer else "This is not the sign-in."
        try:
            self.send_response(200 if answer else 404)
            self.send_header("Content-Type", "text/plain")
            self.send_header("Content-Length", str(len(said)))
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(said.encode())
        finally:
            if answer:
                self.server.answers.put(answer)

    def log_message(self, format: str, *args: object) -> None:
        """The address holds the code."""


@contextmanager
def listening(port: int) -> Iterator[Callback]:
    try:
        server = Callback(port)
    except OSError as error:
        raise CommandError(
            f"Cannot listen on port {port} for the provider's answer: {str(error.strerror).lower()}. "
            "Stop what has that port, or use --no-browser."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
