"""A form's refusal is in the console's words."""

import html
import re

import pytest

from tests.console import shop

JARGON = r"pattern|\^\[|should|constrained|body\.|path\.|workspace\.|Not Found|--\w|\w=true"
RULE = {"events": "failure", "email": "ops@example.com"}


@pytest.fixture(scope="module")
def admin(site):
    site.save("publish", shop.PUBLISH | {"source": shop.PUBLISH["source"] | {"cursor": {"field": "id"}}})
    with site.visitor(site.api.headers["Authorization"].removeprefix("Bearer ")) as client:
        yield client


def refusal(admin, address, form):
    reply = admin.post(address, data=form, headers={"HX-Request": "true"})
    said = html.unescape(re.sub("<[^>]+>", "", reply.text))
    assert not re.search(JARGON, said), said
    return said


@pytest.mark.parametrize(
    ("address", "form", "said"),
    [
        ("/tokens", {"name": " "}, "Name: this is missing."),
        ("/tasks/publish/run", {"limit": "many"}, "Limit: this must be a whole number."),
        ("/tasks/publish/cursor", {"value": "x" * 600}, "Value: this can have at most 500 characters."),
        ("/notifications/rule", RULE | {"id": "a/b"}, "An id has the letters a to z"),
        ("/notifications/rule", RULE | {"id": "a", "no_success_for": "soon"}, "no_success_for: write a duration"),
        ("/new-channel?type=sqlite", {"id": "Склад", "url": "./shop.db"}, "an id has the letters a to z"),
    ],
)
def test_a_refusal_names_the_input_and_what_it_needs(admin, address, form, said):
    assert said in refusal(admin, address, form)


def test_a_refusal_names_the_consoles_buttons_and_no_flag(site, admin):
    site.run("import")
    assert "It is the same system" in refusal(admin, "/channels/erp/edit", {"url": "./other.db"})
    assert "Delete these tasks first." in refusal(admin, "/channels/erp/delete", {})
    assert "has no draft" in refusal(admin, "/tasks/import/draft/publish", {})
    site.api.post("/v1/apply", json={"tasks": [shop.IMPORT | {"id": "sketch"}], "draft": True}).raise_for_status()
    assert 'tick "Development mode"' in refusal(admin, "/tasks/sketch/run", {})
