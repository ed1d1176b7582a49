import httpx
import pytest
from fastapi import FastAPI
from pymongo.errors import OperationFailure, ServerSelectionTimeoutError

from syncline_common.service.problems import Problem, answer_with_problems

ERRORS = {
    "taken": Problem(409, "It is taken."),
    "away": ServerSelectionTimeoutError("hunter2"),
    "full": OperationFailure("hunter2", 14031),
    "refused": OperationFailure("hunter2", 2),
    "bug": KeyError("hunter2"),
}
app = FastAPI()
answer_with_problems(app)


@app.get("/raise/{name}")
async def fail(name: str, limit: int = 1):
    raise ERRORS[name]


@pytest.mark.parametrize(
    ("path", "status", "detail"),
    [
        ("/raise/taken", 409, "It is taken."),
        ("/raise/full", 503, "its disk is full"),
        ("/raise/refused", 500, "Something went wrong"),
        ("/raise/away", 503, "MongoDB cannot be reached"),
        ("/raise/bug", 500, "log has the cause"),
        ("/raise/taken?limit=hunter2", 422, "query.limit: "),
        ("/nowhere", 404, "Not Found"),
    ],
)
async def test_every_error_is_problem_details_without_the_input(path, status, detail):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app, raise_app_exceptions=False)) as client:
        reply = await client.get(f"http://syncline.test{path}")
    assert reply.headers["Content-Type"] == "application/problem+json"
    assert reply.status_code == reply.json()["status"] == status
    assert detail in reply.json()["detail"]
    assert "hunter2" not in reply.text
