"""A stand-in for Snowflake: fakesnow's server, with a check of the login and the error for an empty required column."""

import base64
import gzip
import json
import re
import socket
import threading
from contextlib import contextmanager
from importlib import import_module
from unittest.mock import patch

import duckdb
import pyarrow as pa
import uvicorn
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding
from fakesnow import arrow
from fakesnow.cursor import FakeSnowflakeCursor
from fakesnow.instance import FakeSnow
from snowflake.connector.errors import ProgrammingError
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from tests.servers.google import private_key, private_key_text
from tests.waiting import eventually

server = import_module("fakesnow.server")  # The package has a function of the same name.
PASSWORD = "open sesame"
"""A programmatic access token. The user's own password no longer signs in."""
RETIRED_PASSWORD = "the user's own"


async def _json(request):
    body = await request.body()
    return json.loads(gzip.decompress(body) if request.headers.get("Content-Encoding") == "gzip" else body)


def failure(code, state, message):
    return {"success": False, "code": code, "message": message, "data": {"sqlState": state}}


def result(names, *rows):
    column = {"type": "text", "nullable": True, "length": 99, "precision": None, "scale": None}
    columns = [column | {"name": name} for name in names]
    return {"success": True, "data": {"rowtype": columns, "rowset": rows, "total": len(rows)}}


class Snowflake:
    type = "snowflake"
    things = """CREATE TABLE "things" (
        "code" VARCHAR NOT NULL, "quantity" INTEGER, "a_text" VARCHAR, "a_integer" INTEGER, "a_decimal" NUMBER(38, 18),
        "a_float" FLOAT, "a_boolean" BOOLEAN, "a_date" DATE, "a_timestamp" TIMESTAMP_NTZ, "a_timestamptz" TIMESTAMP_TZ,
        "a_json" VARIANT, "a_binary" BINARY, PRIMARY KEY ("code"))"""

    def __init__(self, port):
        self.origin, self.logins, self.statements = f"http://127.0.0.1:{port}", [], []
        self.next_replies, self.replies = [], {}
        own = {"/session/v1/login-request": self._login, "/queries/v1/query-request": self._query}
        self.app = Starlette(routes=[*(Route(*route, methods=["POST"]) for route in own.items()), *server.routes])

    def channel(self):
        return {"url": self.origin, "username": "sync", "private_key": private_key_text(), "database": "SHOP"}

    async def _login(self, request):
        login = (await _json(request))["data"]
        self.logins.append(login)
        if login.get("AUTHENTICATOR") == "SNOWFLAKE_JWT":
            signed, _, signature = login["TOKEN"].rpartition(".")
            signature = base64.urlsafe_b64decode(signature + "==")
            private_key().public_key().verify(signature, signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        elif login.get("PASSWORD") == RETIRED_PASSWORD:
            return JSONResponse(failure("390197", None, "Multi-factor authentication is required for this account."))
        elif login.get("PASSWORD") != PASSWORD:
            return JSONResponse(failure("390100", None, "Incorrect username or password was specified."))
        return await server.login_request(request)

    async def _query(self, request):
        self.statements.append((await _json(request))["sqlText"])
        if reply := self.replies.get(self.statements[-1]):
            return JSONResponse(reply)
        return JSONResponse(self.next_replies.pop(0)) if self.next_replies else await server.query_request(request)


def _execute(cursor, *args, execute=FakeSnowflakeCursor.execute, **options):
    try:
        return execute(cursor, *args, **options)
    except duckdb.ConstraintException as fault:
        if not (empty := re.search(r"NOT NULL constraint failed: (\w+)\.(\w+)", str(fault))):
            raise
        said = f"DML operation to table {empty[1]} failed on column {empty[2]} with error: "
        raise ProgrammingError(f"{said}NULL result in a non-nullable column", 100072, "22000") from None


def _with_nulls(times, encode=arrow.timestamp_to_sf_struct):
    """fakesnow would send an empty time stamp as 1970."""
    encoded = encode(times)
    return pa.StructArray.from_arrays(
        encoded.flatten(), fields=list(encoded.type), mask=times.combine_chunks().is_null()
    )


@contextmanager
def running_snowflake():
    fake = FakeSnow()
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        patch.object(server, "shared_fs", fake),
        patch.object(server, "sessions", {}),
        patch.object(FakeSnowflakeCursor, "execute", _execute),
        patch.object(arrow, "timestamp_to_sf_struct", _with_nulls),
        fake.duck_conn,
    ):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        running = Snowflake(listener.getsockname()[1])
        web = uvicorn.Server(uvicorn.Config(running.app, log_config=None, lifespan="off", ws="none"))
        thread = threading.Thread(target=web.run, args=[[listener]])
        thread.start()
        try:
            eventually(lambda: web.started)
            yield running
        finally:
            web.should_exit = True
            thread.join()
