"""Normalises and hashes what identifies a person. One stray character gives another hash, which matches nobody."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from syncline_connectors.fields import Field
from syncline_connectors.kit.records.calls import invalid

_KEYS = {
    "email": ("EMAIL", "em"),
    "phone": ("PHONE", "ph"),
    "first_name": ("FN", "fn"),
    "last_name": ("LN", "ln"),
    "gender": ("GEN", "ge"),
    "city": ("CT", "ct"),
    "state": ("ST", "st"),
    "zip": ("ZIP", "zp"),
    "country": ("COUNTRY", "country"),
    "external_id": ("EXTERN_ID", "external_id"),
    "madid": ("MADID", "madid"),
}
"""What an audience and an event call each field."""
FIELDS = [*(Field(name=name) for name in _KEYS), Field(name="birth_date", kind="date")]
_GENDERS = {"m": "m", "male": "m", "f": "f", "female": "f"}


def identifiers(record: Mapping[str, Any], *, audience: bool) -> dict[str, str]:
    """By Meta's names, for each of the record's fields. An empty value gives an empty text. Raises Refused."""
    found = {}
    for name in _KEYS.keys() & record.keys():
        text = unicodedata.normalize("NFC", record[name] or "").strip()
        if name != "external_id":
            text = text.lower()
        if text and name not in ("external_id", "madid") and not re.fullmatch(r"[0-9a-f]{64}", text):
            text = _hashed(_normalised(name, text, audience, has_country=bool(record.get("country"))))
        found[_KEYS[name][0 if audience else 1]] = text
    if "birth_date" in record:
        born = record["birth_date"]
        if born and born.year < 1900:
            raise invalid("birth_date", "is before 1900")
        parts = {"DOBY": "%Y", "DOBM": "%m", "DOBD": "%d"} if audience else {"db": "%Y%m%d"}
        found |= {key: _hashed(born.strftime(form)) if born else "" for key, form in parts.items()}
    return found


def _hashed(text: str) -> str:
    return text and hashlib.sha256(text.encode()).hexdigest()


def _normalised(name: str, text: str, audience: bool, *, has_country: bool) -> str:
    match name:
        case "email" if not re.fullmatch(r"[^@\s]+@[^@\s]+\.[^@\s]+", text):
            raise invalid(name, "is not an e-mail address")
        case "phone":
            digits = re.sub(r"[^0-9]", "", text.replace("(0)", "") if text.startswith(("+", "00")) else text)
            if not 7 <= len(digits.lstrip("0")) <= 15:
                raise invalid(name, "is not a phone number")
            if re.match("0[1-9]", digits) and not (audience and has_country):
                raise invalid(name, "has no country code. Put that in place of its leading 0")
            return digits.lstrip("0")
        case "gender" if text not in _GENDERS:
            raise invalid(name, "must be m, f or empty")
        case "gender":
            return _GENDERS[text]
        case "country" if not re.fullmatch("[a-z]{2}", text):
            raise invalid(name, "must be a code of two letters, as in ISO 3166-1")
        case "zip":
            return text[:5] if re.fullmatch(r"\d{5}-\d{4}", text) else re.sub(r"[\s-]", "", text)
        case "city" | "state" if audience:
            return re.sub("[^a-z]", "", unicodedata.normalize("NFKD", text.casefold()))
        case "city" | "state" | "first_name" | "last_name":
            words = "".join(c for c in text if c.isspace() or unicodedata.category(c)[0] in "LM").split()
            return (" " if name.endswith("_name") and not audience else "").join(words)
    return text
