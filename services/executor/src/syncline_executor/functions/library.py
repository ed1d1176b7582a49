"""Puts the Python functions that a task calls into its engine.

Each is a macro over a function of DuckDB's. An error inside `TRY` makes DuckDB compute a whole batch again, row by row,
and its text is lost. So a call in a record's expression does not raise: it is given a *ticket*, which is a hash of the
expression and its inputs, and notes its failure under that. `FAILURE` then gives what was noted.
"""

import inspect
import re
import sys
import threading
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from typing import Any

import duckdb
import pyarrow as pa

from syncline_common.security.policy.code import Code
from syncline_common.specs.functions import Function, Offer, in_python
from syncline_connectors.errors import InvalidTask
from syncline_executor.engine import Engine, scalar, table
from syncline_executor.functions.calling import Failure
from syncline_executor.functions.calls import Calls
from syncline_executor.functions.files import files_of
from syncline_executor.functions.process import SPARE
from syncline_executor.values.sql import identifier, literal

TICKET = "__ticket"
FAILURE = "__python_failure"
"""From a ticket, and something that is computed after the calls: a `Failure`'s two texts as a list, or NULL."""
_CODE, _SIGNATURES = "__python_code", "__python_signatures"
_TEXTS = pa.list_(pa.string())
_importing = threading.Lock()


class FunctionFailed(Exception):
    """For a call without a ticket."""


def code_in(engine: Engine) -> str:
    """The digest of the functions' code."""
    return str(scalar(engine, f"SELECT {_CODE}()"))


def signatures_in(engine: Engine, names: Sequence[str]) -> list[str]:
    return [scalar(engine, f"SELECT {_SIGNATURES}()[{literal(name)}]") for name in names]


class Library:
    """The Python functions that one run calls. Most runs call none, and then it does nothing."""

    def __init__(self, functions: Sequence[Function] = (), calls: Calls | None = None, digest: str = "") -> None:
        self._functions, self._calls, self.digest = functions, calls, digest
        self._noted: dict[int, Failure] = {}
        self._raised: Failure | None = None

    def cause_of(self, error: duckdb.Error, *, discreet: bool) -> str | None:
        """If a call without a ticket has raised it."""
        if self._calls and self._calls.stopped:
            raise self._calls.stopped
        if self._raised is None or FunctionFailed.__name__ not in str(error):
            return None
        return self._raised.discreet if discreet else self._raised.told

    @contextmanager
    def within(self, engine: Engine) -> Iterator[None]:
        with ExitStack() as defined:
            if self._calls:
                define = partial(_define, engine, defined)
                define(FAILURE, self._failures, ["UBIGINT", "UBIGINT"], "VARCHAR[]")
                signatures = ", ".join(f"{literal(each.name)}: {literal(each.signature)}" for each in self._functions)
                macros = {_CODE: f"() AS {literal(self.digest)}", _SIGNATURES: f"() AS {{{signatures}}}"}
                for function in self._functions:
                    of = table(engine, f"SELECT CAST(NULL AS {function.returns})").schema.types[0]
                    counts = range(function.required, len(function.parameters) + 1)
                    for count in counts:
                        sent = [_sent_as(function, sql) for _, sql in function.parameters[:count]]
                        call = partial(self._call, self._calls, function, of)
                        define(_inner(function, count), call, ["UBIGINT", *sent], _without_json(function.returns))
                    for name, ticket in ((function.name, None), (f"{TICKET}_{function.name}", TICKET)):
                        macros[name] = ", ".join(_macro(function, count, ticket) for count in counts)
                for name, macro in macros.items():
                    engine.execute(f"CREATE OR REPLACE MACRO {identifier(name)}{macro}")
            try:
                yield
            except (duckdb.Error, OSError):  # Arrow gives the error of a stream as the latter
                if self._calls and self._calls.stopped:
                    raise self._calls.stopped from None
                raise

    def _call(self, calls: Calls, function: Function, of: pa.DataType, tickets: Any, *given: Any) -> pa.Array:
        result, failures = calls.results(function, [each.combine_chunks() for each in given], len(tickets), of)
        for place, failure in failures.items():
            named = Failure(*(f"{function.name}() {text}" for text in failure))
            if (ticket := tickets[place].as_py()) is None:
                self._raised = named
                raise FunctionFailed(named.discreet)
            self._noted.setdefault(ticket, named)
        return result

    def _failures(self, tickets: Any, _after: Any) -> pa.Array:
        # This is outside TRY, which has swallowed the same error.
        if self._calls and self._calls.stopped:
            raise self._calls.stopped
        if not self._noted:
            return pa.nulls(len(tickets), _TEXTS)
        return pa.array(map(self._noted.get, tickets.to_pylist()), _TEXTS)


@contextmanager
def library_for(code: Code, called: Mapping[str, str], *, silent: bool) -> Iterator[Library]:
    """`called` has each name with its place in the task. If `silent`, the functions print to nowhere.

    Raises InvalidTask if a name is unknown, or could mean two functions.
    """
    names, files = in_python(called), files_of(code) if called else None
    if not (files and files.modules and (names or files.defined.intersection(called))):
        _require(Offer(faults=files.faults if files else []), {name: called[name] for name in names})
        yield Library()
        return
    process = SPARE.take(files)
    with closing(Calls(code, process, silent=silent)) as calls:
        _require(process.offer, called)
        functions = [function for function in process.offer.items if function.name in names]
        yield Library(functions, calls, files.digest) if functions else Library()


def _require(offer: Offer, called: Mapping[str, str]) -> None:
    for name, place in called.items():
        if refusal := offer.refusal(name):
            raise InvalidTask(f"{place} cannot be computed: {refusal}{'' if refusal.endswith('?') else '.'}")


def _inner(function: Function, count: int) -> str:
    return f"__python_{count}_{function.name}"


def _sent_as(function: Function, sql: str) -> str:
    return "VARCHAR" if sql == "JSON" or (sql.startswith("DECIMAL") and not function.arrow) else sql


def _macro(function: Function, count: int, ticket: str | None) -> str:
    """Any value can be text. Nothing else is cast, which would round, or read a number in the wrong notation."""
    declared, passed = [], []
    for parameter, sql in function.parameters[:count]:
        name, is_decimal = identifier(parameter), sql.startswith("DECIMAL")
        declared.append(name if is_decimal or sql in ("VARCHAR", "JSON") else f"{name} {sql}")
        # to_json() would make floats of the numbers in what is JSON already.
        as_json = f"if(typeof({name}) = 'JSON', CAST({name} AS VARCHAR), CAST(to_json({name}) AS VARCHAR))"
        value = as_json if sql == "JSON" else f"+{name}" if is_decimal else name
        passed.append(f"CAST({value} AS {_sent_as(function, sql)})")
    call = f"{_inner(function, count)}({', '.join([ticket or 'NULL', *passed])})"
    return f"({', '.join(filter(None, [*declared, ticket]))}) AS CAST({call} AS {function.returns})"


def _without_json(sql: str) -> str:
    """DuckDB takes no JSON from Arrow. A name in quotes is a member's."""
    return re.sub(r'("[^"]*")|JSON', lambda found: found[1] or "VARCHAR", sql)


def _define(
    engine: Engine, defined: ExitStack, name: str, body: Callable[..., Any], takes: Sequence[str], gives: str
) -> None:
    def call(*given: Any) -> Any:
        return body(*given)

    parameters = [inspect.Parameter(f"p{place}", inspect.Parameter.POSITIONAL_ONLY) for place in range(len(takes))]
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    options: dict[str, Any] = {"type": "arrow", "null_handling": "special"}
    with _as_if_with_numpy():
        engine.create_function(name, call, [engine.sqltype(each) for each in takes], engine.sqltype(gives), **options)
    defined.callback(_remove, engine, name)


def _remove(engine: Engine, name: str) -> None:
    with suppress(duckdb.Error):  # an engine that is broken has raised already
        engine.remove_function(name)


@contextmanager
def _as_if_with_numpy() -> Iterator[None]:
    """DuckDB defines no function unless it can import NumPy, though it uses none of it for Arrow.

    NumPy is no dependency, because PyArrow would then load it in every process: 80 ms and 18 MB each.
    """
    with _importing:
        if sys.modules.get("numpy") or find_spec("numpy"):
            yield
            return
        stand_in = types.ModuleType("numpy")
        core = types.SimpleNamespace(multiarray=None)
        # DuckDB keeps the module, and later asks whether a value is of one of its classes.
        vars(stand_in).update(__version__="2.0.0", _core=core, core=core, __getattr__=lambda name: type(name, (), {}))
        sys.modules["numpy"] = stand_in
        try:
            yield
        finally:
            del sys.modules["numpy"]
