"""One function, as its process calls it: a value at a time, or with Arrow arrays."""

import inspect
import re
import traceback
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple, get_type_hints

from syncline_executor.functions.shapes import Shape, Unfit, array_type, from_json, shape_of, spelled

MARK = "__syncline_function__"
TOLD_LENGTH = 300
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


class Failure(NamedTuple):
    """Each text goes on from the function's name."""

    told: str
    discreet: str
    """Without what the function itself has said, which may give a masked value away in any form."""


def plainly(text: str) -> Failure:
    return Failure(text, text)


def raised(error: BaseException, place_of: Callable[[str], str | None]) -> Failure:
    """`place_of` gives the name of a file that is the user's own."""
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        frames.append((error.filename, error.lineno or 1))
    where = next((f" at {name}:{line}" for file, line in reversed(frames) if (name := place_of(file))), "")
    said = " ".join(str(error.msg if isinstance(error, SyntaxError) else error).split()).rstrip(".")
    said = said[:TOLD_LENGTH].encode(errors="replace").decode() + "…" * (len(said) > TOLD_LENGTH)
    what = f"raised {type(error).__name__}{where}"
    return Failure(f"{what}: {said}" if said else what, what)


class Callee:
    """Raises TypeError, with a message for the user, if the function cannot be offered."""

    def __init__(self, body: Any, place_of: Callable[[str], str | None]) -> None:
        self._body, self._place_of = body, place_of
        self.timeout, places = (getattr(body, MARK)[option] for option in ("timeout", "places"))
        parameters, hints = _annotated(body)
        names = [parameter.name for parameter in parameters]
        arrays = {name: array_type(hints[name], places) for name in (*names, "return")}
        self.arrow = any(arrays.values())
        required = sum(parameter.default is parameter.empty for parameter in parameters)
        if self.arrow and not (all(arrays.values()) and 0 < required == len(names)):
            raise TypeError("with Arrow, the result and each parameter must be an array, and none has a default")
        if self.arrow:
            sent, returns = [str(arrays[name]) for name in names], arrays["return"]
        else:
            shapes = [shape_of(hints[name], places) for name in names]
            self._takes = list(map(_taking, shapes))
            self._needed = [place for place, shape in enumerate(shapes) if not shape.optional]
            self._result = shape_of(hints["return"], places)
            sent, returns = ["JSON" if shape.nested else shape.sql for shape in shapes], self._result.sql
        listed = (f"{name}: {spelled(hints[name])}" + " = …" * (place >= required) for place, name in enumerate(names))
        self.description = {
            "signature": f"{body.__name__}({', '.join(listed)}) -> {spelled(hints['return'])}",
            "summary": (inspect.getdoc(body) or "").partition("\n")[0],
            "parameters": list(zip(names, sent, strict=True)),
            "required": required,
            "returns": returns,
            "arrow": self.arrow,
            "timeout": self.timeout,
        }

    def one(self, row: Sequence[Any]) -> Any:
        """The result, or a Failure."""
        stage = "was given"
        try:
            given = [v if take is None or v is None else take(v) for take, v in zip(self._takes, row, strict=False)]
            if None in given and any(given[place] is None for place in self._needed if place < len(given)):
                return None
            result, stage = self._body(*given), "returned"
            return None if result is None else self._result.given(result)
        except Unfit as unfit:
            return plainly(f"{stage} {unfit}")
        except BaseException as error:  # sys.exit() too
            return raised(error, self._place_of)

    def many(self, arrays: Sequence[Any], of: Any, starting: Callable[[], None]) -> tuple[Any, dict[int, Failure]]:
        """An array of that type, and the failures by their places. Halving finds the values that raise."""
        import pyarrow as pa

        parts, failures, waiting = [], dict[int, Failure](), [(0, len(arrays[0]))]
        while waiting:
            start, length = waiting.pop()
            starting()
            try:
                result = self._body(*(array.slice(start, length) for array in arrays))
                result = result.combine_chunks() if isinstance(result, pa.ChunkedArray) else result
                if not (isinstance(result, pa.Array) and len(result) == length):
                    failure = plainly("did not return an array with one value for each that it was given")
                elif result.null_count < length and not _can_stand_for(result.type, of):
                    failure = plainly(f"returned an array of {result.type} instead of {of}")
                else:
                    parts.append(result.cast(of) if result.null_count < length else pa.nulls(length, of))
                    continue
            except BaseException as error:
                if half := length // 2:
                    waiting += [(start + half, length - half), (start, half)]
                    continue
                failure = raised(error, self._place_of)
            parts.append(pa.nulls(length, of))
            failures |= dict.fromkeys(range(start, start + length), failure)
        return pa.concat_arrays(parts), failures


def _can_stand_for(given: Any, wanted: Any) -> bool:
    """Between other types, Arrow's cast rounds, drops a time of day or a zone, and makes any number true."""
    import pyarrow as pa

    def family(of: Any) -> str:
        name = re.sub(r"^(large_|fixed_size_|u)|(_view|\d|\[).*", "", str(of))
        return "double" if pa.types.is_floating(of) else "zoned" if getattr(of, "tz", None) else name

    given = given.value_type if pa.types.is_dictionary(given) else given
    return family(given) == family(wanted) or (family(given) == "int" and family(wanted) in ("double", "decimal"))


def _annotated(body: Any) -> tuple[list[inspect.Parameter], dict[str, Any]]:
    if not _NAME.fullmatch(body.__name__):
        raise TypeError("its name must start with a letter, and have only the letters a to z, digits and _")
    if inspect.isclass(body) or inspect.iscoroutinefunction(body) or inspect.isgeneratorfunction(body):
        raise TypeError("it must be a plain function, without async and yield")
    parameters, hints = list(inspect.signature(body).parameters.values()), get_type_hints(body)
    if any(each.kind not in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD) for each in parameters):
        raise TypeError("it cannot have * or ** among its parameters")
    if lacking := [name for name in (*(each.name for each in parameters), "return") if name not in hints]:
        what = "its result" if lacking[0] == "return" else lacking[0]
        raise TypeError(f"{what} has no annotation. Write them as in def valid(code: str) -> bool")
    return parameters, hints


def _taking(shape: Shape) -> Callable[[Any], Any] | None:
    """A decimal travels as text, and so keeps its own places."""
    return from_json(shape) if shape.nested else Decimal if shape.sql.startswith("DECIMAL") else None
