"""The rules for what a provider says about a person."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry

Claims = Mapping[str, Any]
LEEWAY_SECONDS = 60
LONGEST_NAME = 255
# None with a shared key: the provider's public key would then be enough to sign.
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)] + ["Ed25519"]


class Untrusted(Exception):
    """Why an ID token is not accepted."""


def verified(id_token: str, keys: KeySet, *, issuer: str, client_id: str, nonce: str, now: datetime) -> Claims:
    """By OpenID Connect Core, section 3.1.3.7."""
    expected = jwt.JWTClaimsRegistry(
        now=int(now.timestamp()),
        leeway=LEEWAY_SECONDS,
        iss={"essential": True, "value": issuer},
        aud={"essential": True, "value": client_id},
        nonce={"essential": True, "value": nonce},
        sub={"essential": True},
        exp={"essential": True},
        iat={"essential": True},
    )
    try:
        # Providers add headers of their own.
        claims = jwt.decode(
            id_token, keys, registry=JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
        ).claims
        expected.validate(claims)
    except JoseError as error:
        raise Untrusted(error.description or error.error.replace("_", " ")) from None
    except (ValueError, TypeError, AttributeError, KeyError):
        raise Untrusted("it cannot be read") from None
    if claims["iss"] != issuer or claims.get("azp", client_id) != client_id:
        raise Untrusted("it was issued by or for someone else")
    if not _is_name(claims["sub"]):
        raise Untrusted("its subject is no printable text of up to 255 characters")
    return claims


def claim(claims: Claims, name: str) -> Any:
    """By its whole name, which may be a URL, or else by a path with dots. An unverified address counts for nothing."""
    if name == "email" and claims.get("email_verified") in (False, "false"):
        return None
    if name in claims:
        return claims[name]
    found: Any = claims
    for part in name.split("."):
        found = found.get(part) if isinstance(found, Mapping) else None
    return found


def groups_of(claims: Claims, name: str) -> list[str]:
    given = claim(claims, name)
    return [group for group in (given if isinstance(given, list) else [given]) if isinstance(group, str)]


def name_of(claims: Claims, name: str) -> str:
    given = claim(claims, name)
    return str(given if _is_name(given) else claims["sub"])


def _is_name(value: object) -> bool:
    return isinstance(value, str) and value.isprintable() and bool(value.strip()) and len(value) <= LONGEST_NAME


def why_no_role(claims: Claims, name: str) -> str:
    """For the person, who will pass it on to the operator."""
    if groups := groups_of(claims, name):
        shown = ", ".join(repr(group[:100]) for group in groups[:10]) + (", …" if len(groups) > 10 else "")
        return f"None of your groups has a role in a workspace here. The provider names: {shown}."
    elsewhere = claims.get("_claim_names")
    if isinstance(elsewhere, Mapping) and name in elsewhere:
        return "You are in too many groups for the provider to list. It must send only those of this application."
    return f'The provider names no groups for you in the claim "{name}".'
