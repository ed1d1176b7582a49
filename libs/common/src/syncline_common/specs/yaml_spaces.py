"""Finds a character that looks like a space and is none to YAML, as text copied from a web page often has."""

import re
import unicodedata
from collections.abc import Iterator

from ruamel.yaml import tokens
from ruamel.yaml.error import YAMLError

from syncline_common.specs.yaml_limits import bounded_yaml

_ODD = "[\u00a0\u2000-\u200b\u202f\u205f\u3000]"
_AT_AN_EDGE = rf"^-?{_ODD}|{_ODD}(?=$|#)|\n *{_ODD}"
_AFTER_A_KEY = rf":{_ODD}"
_IN_BROKEN_TEXT = re.compile(rf"^[ -]*{_ODD}|^[^#\n]*?[:,\"'\]}}] *{_ODD}", re.MULTILINE)


def misplaced_space(text: str) -> tuple[int, str] | None:
    """Its line, and a message that quotes nothing. Inside a text, in quotes or in a comment it is no fault."""
    if not re.search(_ODD, text):
        return None
    try:
        end = next(_ends_in_plain_scalars(text), None)
    except (YAMLError, AssertionError, ValueError):
        end = found.end() if (found := _IN_BROKEN_TEXT.search(text)) else None
    if end is None:
        return None
    character, column = text[end - 1], end - text.rfind("\n", 0, end) - 1
    named = f"a {unicodedata.name(character).lower()} (U+{ord(character):04X})"
    advice = "Type an ordinary space there, or put quotes around a text that needs it"
    return text.count("\n", 0, end) + 1, f"column {column} has {named}, which YAML does not take for a space. {advice}"


def _ends_in_plain_scalars(text: str) -> Iterator[int]:
    brackets = 0
    for token in bounded_yaml().scan(text):
        brackets += isinstance(token, tokens.FlowMappingStartToken | tokens.FlowSequenceStartToken)
        brackets -= isinstance(token, tokens.FlowMappingEndToken | tokens.FlowSequenceEndToken)
        if isinstance(token, tokens.ScalarToken) and token.plain:
            start = token.start_mark.index
            may_be_a_key = brackets or not text[start - token.start_mark.column : start].strip(" -")
            pattern = f"{_AT_AN_EDGE}|{_AFTER_A_KEY}" if may_be_a_key else _AT_AN_EDGE
            if found := re.search(pattern, text[start : token.end_mark.index]):
                yield start + found.end()
