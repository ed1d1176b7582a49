"""The example's shop on a free port, able to misbehave on purpose.

with running_shop() as shop:
    bench.channel("storefront", "rest", **shop.channel())
    shop.save("products", {"sku": "A"})          # and shop.tables, shop.writes, shop.calls
    shop.on("POST /api/products", Reply(503), times=2)
"""

import runpy
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "rest-shop"
_example = runpy.run_path(str(EXAMPLE / "shop.py"))
Reply, TOKEN = _example["Reply"], _example["TOKEN"]
HANG_UP = ()
"""In place of a reply: the connection closes without one."""


def calls_of(name="products", **others):
    """An object that can be read and written. A call that is given as None is left out."""
    calls = {
        "list": {"get": f"/{name}", "records_path": "data", "paginate": {"offset": "offset", "limit": "limit"}},
        "find": {"get": f"/{name}?sku={{{{ sku }}}}", "records_path": "data"},
        "get": {"get": f"/{name}/{{{{ id }}}}"},
        "create": {"post": f"/{name}"},
        "update": {"patch": f"/{name}/{{{{ id }}}}"},
        "delete": {"delete": f"/{name}/{{{{ id }}}}"},
    }
    return {key: call for key, call in (calls | others).items() if call is not None}


class MisbehavingShop(_example["Shop"]):
    def __init__(self):
        super().__init__()
        self.origin = None
        self.calls = []
        self.breaches = []
        """Of the vendor's description. See `contracts`."""
        self.closing = threading.Event()
        self._rules = []
        self._rules_lock = threading.Lock()

    def channel(self, products=None, **settings):
        objects = {"products": calls_of(**products or {})}
        return {"url": f"{self.origin}/api", "auth": {"bearer": TOKEN}, "objects": objects} | settings

    def on(self, start, reply, *, times=None):
        """Answers the calls whose `METHOD /path` starts so. The newest rule goes first.

        `reply` is a Reply, an iterable of raw bytes, or a function of the call that gives one, or None to pass.
        """
        self._rules.insert(0, [start, reply, times])

    def behave(self):
        self._rules.clear()

    def received(self, start):
        return [call for call in self.calls if f"{call.method} {call.path}".startswith(start)]

    def column(self, field, table="products"):
        return sorted(record.get(field) for record in self.tables[table].values())

    def handle(self, call):
        self.calls.append(call)
        for rule in self._rules[:]:
            with self._rules_lock:
                start, reply, times = rule
                if times == 0 or not f"{call.method} {call.path}".startswith(start):
                    continue
                rule[2] = times and times - 1
            if (given := reply(call) if callable(reply) else reply) is not None:
                return given
        return self.properly(call)

    def properly(self, call):
        return super().handle(call)


class _Handler(_example["Handler"]):
    def parse_request(self):
        """`call.headers.target` is the path and query as they came, with any repeated parameter."""
        if parsed := super().parse_request():
            self.headers.target = self.path
        return parsed

    def send(self, reply):
        if isinstance(reply, Reply):
            super().send(reply)
            return
        self.close_connection = True
        for piece in reply:
            self.wfile.write(piece)

    def handle(self):
        with suppress(ConnectionError):
            super().handle()


@contextmanager
def running_shop(shop=None, tls=None):
    """`tls` is a server's SSLContext."""
    shop = shop or MisbehavingShop()
    with _example["Server"](shop, 0, _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        shop.origin = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=[0.005])
        thread.start()
        try:
            yield shop
        finally:
            shop.closing.set()
            server.shutdown()
            thread.join()
    breaches = list(dict.fromkeys(getattr(shop, "breaches", ())))
    assert not breaches, "\n".join(["Against the vendor's description:", *breaches[:20]])
