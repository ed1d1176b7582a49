"""The rules for ID tokens, claims and the mapping. PyJWT signs, so that another library than the product's does."""

import json

import jwt
import pytest
from joserfc.jwk import ECKey, KeySet
from pydantic import ValidationError

from syncline_common.security.roles import roles_of
from syncline_common.time import clock
from syncline_scheduler.sso.claims import Untrusted, groups_of, name_of, verified, why_no_role
from tests.servers.settings import settings_on

KEY, OTHER_KEY = (ECKey.generate_key("P-256", {"kid": "one"}) for _ in range(2))
ISSUER, NOW = "https://login.example", 1_800_000_000
CLAIMS = {"iss": ISSUER, "aud": "syncline", "sub": "7", "nonce": "once", "iat": NOW, "exp": NOW + 60}


def signed(key=KEY, **changes):
    claims = {name: value for name, value in (CLAIMS | changes).items() if value is not None}
    payload = json.dumps(claims).encode()
    return jwt.PyJWS().encode(payload, key.private_key, "ES256", {"kid": "one", "vendor": "own"})


def check(token):
    now = clock.from_millis(NOW * 1000)
    return verified(token, KeySet([KEY]), issuer=ISSUER, client_id="syncline", nonce="once", now=now)


@pytest.mark.parametrize("changes", [{}, {"aud": ["api", "syncline"], "azp": "syncline"}, {"iat": NOW + 30}])
def test_a_token_for_this_sign_in_is_accepted(changes):
    assert check(signed(**changes))["sub"] == "7"


REFUSED = {
    **{f"no {name}": signed(**{name: None}) for name in CLAIMS},
    **{f"another {name}": signed(**{name: "other"}) for name in ("iss", "aud", "azp", "nonce", "exp")},
    "expired": signed(exp=NOW - 61),
    "not yet": signed(nbf=NOW + 61),
    "a list of issuers": signed(iss=[ISSUER]),
    "a subject that is no text": signed(sub={"$ne": ""}),
    "another key": signed(OTHER_KEY),
    "no signature": jwt.encode(CLAIMS, None, "none"),
    "a shared key": jwt.encode(CLAIMS, "k" * 32, "HS256"),
    "no object": jwt.PyJWS().encode(b"[]", KEY.private_key, "ES256"),
    "no token": "é.é.é",
}


@pytest.mark.parametrize("case", REFUSED)
def test_any_other_token_is_refused(case):
    with pytest.raises(Untrusted):
        check(REFUSED[case])


@pytest.mark.parametrize(
    ("claims", "name", "groups"),
    [
        ({"groups": ["a", 7, {"b": 1}]}, "groups", ["a"]),
        ({"groups": "a,b"}, "groups", ["a,b"]),
        ({"realm_access": {"roles": ["a"]}}, "realm_access.roles", ["a"]),
        ({"realm_access": ["a"]}, "realm_access.roles", []),
        ({"https://example.com/groups": ["a"]}, "https://example.com/groups", ["a"]),
        ({"email": "a@example.com", "email_verified": False}, "email", []),
    ],
)
def test_groups_are_the_texts_of_a_claim(claims, name, groups):
    assert groups_of(claims, name) == groups


def test_an_address_that_is_unverified_or_not_printable_names_nobody():
    given = [{"email": "a@b"}, {"email": "a@b", "email_verified": "false"}, {"email": "a\nb"}, {"email": [1]}, {}]
    assert [name_of(claims | {"sub": "7"}, "email") for claims in given] == ["a@b", "7", "7", "7", "7"]


def test_a_list_of_groups_that_was_left_out_for_its_length_is_explained():
    assert "too many groups" in why_no_role({"_claim_names": {"groups": "src1"}}, "groups")


def test_the_highest_role_wins_in_any_order():
    mapping = {"a": {"x": "admin", "y": "viewer"}, "b": {"x": "operator", "y": "operator"}}
    assert roles_of("abc", mapping) == roles_of("ba", mapping) == {"x": "admin", "y": "operator"}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"oidc_roles": "{}"}, "together"),
        ({"oidc_client_id": None}, "together"),
        ({"oidc_roles": "a=default:admin"}, "write JSON"),
        ({"oidc_roles": '{"a": {"default": "owner"}}'}, "write JSON"),
        ({"oidc_issuer": "http://login.example"}, "https"),
        ({"oidc_console_url": "syncline.example"}, "address"),
    ],
)
def test_settings_that_could_not_work_stop_the_start(change, said):
    given = {"oidc_issuer": ISSUER, "oidc_client_id": "syncline", "oidc_roles": '{"a": {"default": "admin"}}'}
    assert settings_on("", "", **given).oidc_roles == {"a": {"default": "admin"}}
    with pytest.raises(ValidationError, match=said):
        settings_on("", "", **given | change)
