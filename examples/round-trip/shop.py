"""A small web shop with a REST API. It keeps everything in memory.

python shop.py [PORT]
"""

import json
import sys
import threading
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

TABLES = {"products": {}, "bundles": {}, "orders": {}}
LOCK = threading.Lock()


def answer(method, target, fields):
    path, _, query = target.partition("?")
    name, _, number = path.removeprefix("/api/").partition("/")
    table = TABLES.get(name)
    if table is None or (number and number not in table):
        return 404, {"message": "Not found"}
    if method == "GET":
        return 200, table[number] if number else search(table, dict(parse_qsl(query)))
    if float(fields.get("price", 1)) <= 0:
        return 422, {"message": "A price must be above zero"}
    number = number or str(len(table) + 1)
    table[number] = {"id": int(number)} | table.get(number, {}) | fields | {"updated_at": datetime.now(UTC).isoformat()}
    return 200, table[number]


def search(table, wanted):
    since = wanted.pop("updated_since", None)
    return [
        record
        for record in table.values()
        if all(str(record.get(name)) == value for name, value in wanted.items())
        and (not since or datetime.fromisoformat(record["updated_at"]) >= datetime.fromisoformat(since))
    ]


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        fields = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        with LOCK:
            status, reply = answer(self.command, self.path, fields)
        body = f"{json.dumps(reply)}\n".encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PATCH = respond


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8801), Handler)
    print(f"The shop is at http://127.0.0.1:{server.server_port}/api. Ctrl-C closes it.", flush=True)
    with server, suppress(KeyboardInterrupt):
        server.serve_forever()
