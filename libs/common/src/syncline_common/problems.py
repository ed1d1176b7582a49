"""Errors as RFC 9457 problem details."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from pymongo.errors import ConnectionFailure
from starlette.exceptions import HTTPException

from syncline_common.faults import Fault as Fault
from syncline_common.faults import in_words


class ProblemDetails(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[Fault] = []


class Problem(Exception):
    def __init__(
        self,
        status: int,
        detail: str,
        *,
        errors: Sequence[Fault] = (),
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(detail)
        self.details = ProblemDetails(
            title=HTTPStatus(status).phrase, status=status, detail=detail, errors=list(errors)
        )
        self.headers = headers


def answer_with_problems(app: FastAPI) -> None:
    for kind in (Problem, HTTPException, RequestValidationError, ConnectionFailure, Exception):
        app.add_exception_handler(kind, _respond)


def status_of(error: Exception) -> int:
    return _as_problem(error).details.status


async def _respond(_request: Request, error: Exception) -> JSONResponse:
    problem = _as_problem(error)
    return JSONResponse(
        problem.details.model_dump(exclude=None if problem.details.errors else {"errors"}),
        problem.details.status,
        headers=problem.headers,
        media_type="application/problem+json",
    )


def _as_problem(error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case HTTPException():
            return Problem(error.status_code, error.detail, headers=error.headers)
        case RequestValidationError():
            # The inputs are left out, because they may hold a secret.
            faults = [Fault(path=list(fault["loc"]), message=in_words(fault)) for fault in error.errors()]
            detail = "; ".join(f"{'.'.join(map(str, fault.path))}: {fault.message}" for fault in faults)
            return Problem(422, detail, errors=faults)
        case ConnectionFailure():
            return Problem(503, "MongoDB cannot be reached. Try again shortly.", headers={"Retry-After": "5"})
    return Problem(500, "Something went wrong in Syncline. The service's log has the cause.")
