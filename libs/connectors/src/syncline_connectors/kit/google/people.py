"""Normalises and hashes what identifies a person. One stray character gives another hash, which matches nobody."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from syncline_connectors.fields import Field
from syncline_connectors.kit.records.calls import invalid

FIELDS = [
    Field(name="email", description="Sent as a hash."),
    Field(name="phone", description="With its country code. Sent as a hash."),
    Field(name="first_name", description="Sent as a hash, if last_name, country and zip are there too."),
    Field(name="last_name", description="Sent as a hash."),
    Field(name="country", description="Two letters, as in ISO 3166-1."),
    Field(name="zip", description="The postal code. Google takes it unhashed."),
]
ADDRESS = ("first_name", "last_name", "country", "zip")
"""Google uses an address only if it has them all."""
PERSONAL = frozenset({"email", "phone", "first_name", "last_name", "zip"})
_TITLE = re.compile(r"^(mrs?|ms|dr)\.?\s+")
_SUFFIX = re.compile(r"(,\s*|\s+)(jr|sr|2nd|3rd|ii|iii|iv|md|phd)\.?$")


def identifiers(record: Mapping[str, Any], *, punctuation: bool = True) -> dict[str, str]:
    """For each of these fields that the record has. An empty value gives an empty text. Raises Refused.

    `punctuation`: whether names keep theirs. Campaign Manager has a rule of its own.
    """
    found = {}
    for name in (field.name for field in FIELDS if field.name in record):
        text = unicodedata.normalize("NFC", record[name] or "").strip()
        if name == "country" and text and not re.fullmatch("[A-Za-z]{2}", text):
            raise invalid(name, "must be a code of two letters, as in ISO 3166-1")
        if name in ("country", "zip"):
            found[name] = text.upper()
        elif not text or re.fullmatch("[0-9a-fA-F]{64}", text):
            found[name] = text.lower()
        else:
            plain = _normalised(name, text.lower(), punctuation)
            found[name] = plain and hashlib.sha256(plain.encode()).hexdigest()
    return found


def _normalised(name: str, text: str, punctuation: bool) -> str:
    if name == "email":
        user, _, domain = "".join(text.split()).partition("@")
        if domain in ("gmail.com", "googlemail.com"):
            user = user.partition("+")[0].replace(".", "")
        if not user or not re.fullmatch(r"[^@]+\.[^@]+", domain):
            raise invalid(name, "is not an e-mail address")
        return f"{user}@{domain}"
    if name == "phone":
        number = re.fullmatch(r"(?:\+|00)([1-9][0-9]{6,14})", re.sub(r"\(0\)|[\s()./-]", "", text))
        if not number:
            raise invalid(name, "must be a phone number that starts with + and its country code")
        return f"+{number[1]}"
    text = (_TITLE if name == "first_name" else _SUFFIX).sub("", " ".join(text.split()))
    if punctuation:
        return text
    return (
        text.replace(" ", "") if name == "first_name" else "".join(c for c in text if unicodedata.category(c)[0] != "P")
    )
