"""What the wizard fills in by itself, from the descriptions of the two objects."""

import hashlib
import re
import unicodedata

from syncline_console.apis import Json
from syncline_console.wizard.quoting import as_expression
from syncline_console.wizard.work import mapping_row


def id_for(name: str) -> str:
    """An id is ASCII. Where that leaves out letters, a digest of the name keeps two names apart."""
    spelled = unicodedata.normalize("NFKD", name.casefold())
    plain = "-".join(re.findall("[a-z0-9]+", spelled.encode("ascii", "ignore").decode()))
    if name and (not plain or any(letter.isalnum() and not letter.isascii() for letter in spelled)):
        return f"{plain[:93] or 'task'}-{hashlib.sha256(spelled.encode()).hexdigest()[:6]}"
    return plain[:100]


def generated_key(described: Json) -> list[str]:
    """The parts of the primary key that a new record gets without being given them."""
    required = {field["name"] for field in described["fields"] if field["required"]}
    return [name for name in described["primary_key"] if name not in required]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def pairs(source: Json, destination: Json | None) -> dict[str, str]:
    """Source fields by the destination's, where the names differ only in case and punctuation.

    A destination without fields gets all of the source's. A key that it generates is never among them.
    """
    read = {_plain(field["name"]): field["name"] for field in source["fields"]}
    if destination and destination["fields"]:
        names = [field["name"] for field in destination["fields"] if field["writable"]]
        found = {name: read[_plain(name)] for name in names if _plain(name) in read}
    else:
        found = {field["name"]: field["name"] for field in source["fields"]}
    generated = {name.casefold() for name in generated_key(destination)} if destination else set()
    return {name: field for name, field in found.items() if name.casefold() not in generated}


def mapping(source: Json, destination: Json | None) -> list[Json]:
    return [mapping_row(name, as_expression(field)) for name, field in pairs(source, destination).items()]


def match(source: Json, destination: Json, key: list[str]) -> list[str] | None:
    """Unique fields that get a value, if the key itself is not written and so cannot find a record."""
    paired = pairs(source, destination)
    if set(key) <= set(paired.values()):
        return None
    return next((unique for unique in destination["unique"] if unique and set(unique) <= paired.keys()), None)
