"""Errors as RFC 9457 problem details."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from pymongo.errors import PyMongoError
from starlette.exceptions import HTTPException

from syncline_common.service.faults import Fault as Fault
from syncline_common.service.faults import in_words
from syncline_common.service.outages import is_outage


class ProblemDetails(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[Fault] = []
    limit: str | None = None


class Problem(Exception):
    def __init__(
        self,
        status: int,
        detail: str,
        *,
        errors: Sequence[Fault] = (),
        headers: Mapping[str, str] | None = None,
        limit: str | None = None,
    ) -> None:
        super().__init__(detail)
        self.details = ProblemDetails(
            title=HTTPStatus(status).phrase, status=status, detail=detail, errors=list(errors), limit=limit
        )
        self.headers = headers


def answer_with_problems(app: FastAPI) -> None:
    for kind in (Problem, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _respond)
    app.add_exception_handler(PyMongoError, _respond_to_outage)


def status_of(error: Exception) -> int:
    return _as_problem(error).details.status


async def _respond_to_outage(request: Request, error: Exception) -> JSONResponse:
    """Any other error goes on to the handler that logs it."""
    if not is_outage(error):
        raise error
    return await _respond(request, error)


async def _respond(_request: Request, error: Exception) -> JSONResponse:
    problem = _as_problem(error)
    return JSONResponse(
        problem.details.model_dump(
            exclude={name for name in ("errors", "limit") if not getattr(problem.details, name)}
        ),
        problem.details.status,
        headers=problem.headers,
        media_type="application/problem+json",
    )


def _place(error: Mapping[str, Any], body: Any) -> tuple[str | int, ...]:
    """Without the names that pydantic gives to a union's branches, which are no keys of the body."""
    part, *steps = error["loc"]
    if part != "body" or not isinstance(body, dict | list):
        return (part, *steps)
    place = [part]
    for step in steps[:-1] if error["type"] == "missing" else steps:
        if (isinstance(body, dict) and step in body) or (isinstance(body, list) and step in range(len(body))):
            place.append(step)
            body = body[step]
    return (*place, *(steps[-1:] if error["type"] == "missing" else ()))


def _as_problem(error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case HTTPException():
            return Problem(error.status_code, error.detail, headers=error.headers)
        case RequestValidationError():
            # The inputs are left out, because they may hold a secret.
            said: dict[tuple[str | int, ...], str] = {}
            for fault in error.errors():
                said.setdefault(_place(fault, error.body), in_words(fault))
            faults = [Fault(path=list(path), message=message) for path, message in said.items()]

            return Problem(422, "; ".join(map(str, faults)), errors=faults)
    if is_outage(error):
        detail = "MongoDB cannot be reached, or its disk is full. Try again shortly."
        return Problem(503, detail, headers={"Retry-After": "5"})
    return Problem(500, "Something went wrong in Syncline. The service's log has the cause.")
