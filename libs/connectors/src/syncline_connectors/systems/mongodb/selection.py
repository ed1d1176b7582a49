"""The pipeline that a read runs. A value from a task or a parameter is only ever compared, never interpreted."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from bson import Decimal128, json_util
from bson.errors import BSONError

from syncline_common.specs import params as parameters
from syncline_common.specs.params import Params
from syncline_common.specs.source import Condition
from syncline_common.specs.values import Scalar
from syncline_connectors.errors import InvalidTask
from syncline_connectors.protocol import ReadRequest
from syncline_connectors.systems.mongodb.client import Document
from syncline_connectors.systems.mongodb.values import ids_of

_SHAPE = 'Write the query as {"aggregate": "COLLECTION", "pipeline": [STAGE, …]}'
_COMPARISONS = {"<": "$lt", "<=": "$lte", ">": "$gt", ">=": "$gte"}
_NUMBER = re.compile(r"-?\d{1,34}(\.\d{1,34})?", re.ASCII)
_OF_ANOTHER_TYPE = re.compile(
    r"[{\[]|\\x|(true|false|-?\d*\.\d+(e.*)?|\d{4}-\d\d-\d\dT.*|-?\d+ ms from 1970)$", re.ASCII
)
_MOST_ID_BYTES = 4 * 2**20


def ids_asked(request: ReadRequest) -> list[Any] | None:
    """None if the read is not by key: a text may be of an id that it does not lead back to, such as a date."""
    if request.keys is None or list(request.keys.fields) != ["_id"] or request.source.query:
        return None
    texts = [text for (text,) in request.keys.values]
    if any(map(_OF_ANOTHER_TYPE.match, texts)) or sum(len(text.encode()) + 16 for text in texts) > _MOST_ID_BYTES:
        return None
    return [each for text in texts for each in ids_of(text) if not isinstance(each, int) or -(2**63) <= each < 2**63]


def parsed_query(query: str, params: Params) -> tuple[str, list[Document]]:
    """The collection and the pipeline."""
    filled = parameters.sql(query, params, _as_json, backslashes=True)[0]
    try:
        command = json_util.loads(filled)
    except (ValueError, TypeError, ArithmeticError, RecursionError, BSONError) as error:
        raise InvalidTask(f"The query is not JSON that MongoDB can read: {error}. {_SHAPE}.") from None
    except (LookupError, AttributeError, AssertionError):
        raise InvalidTask("A value such as $date or $binary in the query lacks a part, or has a wrong one.") from None
    match command:
        case {"aggregate": str(name), "pipeline": list(stages), **rest} if not rest and all(
            isinstance(stage, dict) for stage in stages
        ):
            if any(stage.keys() & {"$out", "$merge", "$changeStream"} for stage in stages):
                raise InvalidTask("The query must only read, and come to an end. Remove $out, $merge or $changeStream.")
            return name, stages
    raise InvalidTask(f"{_SHAPE}.")


def _as_json(_place: int, value: Scalar) -> str:
    if str(value).startswith("$"):
        raise InvalidTask("A parameter of the query starts with $, which MongoDB reads as the name of a field.")
    return json.dumps(value)


def match_stages(request: ReadRequest) -> list[Document]:
    conditions = [_condition(each) for each in request.source.filter]
    if request.source.cursor and request.since is not None:
        conditions.append(_at_least_or_empty(_path(request.source.cursor.field), request.since))
    return [{"$match": {"$and": conditions}}] if conditions else []


def _path(name: str) -> str:
    if name.startswith("$") or "\0" in name:
        raise InvalidTask(f'"{name}" cannot be the name of a field in a filter or a cursor.')
    return name


def _condition(condition: Condition) -> Document:
    """As in SQL, a comparison never selects a document that has no value."""
    path, op, value = _path(condition.field), condition.op, condition.value
    if value is None:
        return {path: {"$eq" if op == "is null" else "$ne": None}}
    if op == "like":
        tokens = re.findall(r"\\.|.", str(value), re.DOTALL)
        pattern = "".join({"%": ".*", "_": "."}.get(token) or re.escape(token[-1]) for token in tokens)
        return {path: {"$regex": rf"\A{pattern}\z".replace("\0", r"\x00"), "$options": "s"}}
    meant = [each for given in (value if isinstance(value, list) else [value]) for each in _meanings(given)]
    if op in _COMPARISONS:
        # Compared as text, "10" would be less than "9".
        bounds = [each for each in meant if not _NUMBER.fullmatch(each if isinstance(each, str) else "")]
        return {"$or": [{path: {_COMPARISONS[op]: bound}} for bound in bounds]}
    return {path: {"$nin": [*meant, None]} if op == "!=" else {"$in": meant}}


def _meanings(value: Scalar) -> list[Any]:
    """YAML has no spelling for a date, a decimal or an ObjectId, so each type that a value may stand for is tried."""
    if value is None or isinstance(value, bool):
        return [] if value is None else [value]
    text = str(value)
    meant = ids_of(text) if isinstance(value, str) else [value] if abs(value) < 2**63 else []
    if _NUMBER.fullmatch(text):
        with suppress(ArithmeticError):
            meant.append(Decimal128(Decimal(text)))
    elif isinstance(value, str):
        with suppress(ValueError):
            meant.append(_instant(text))
    return meant or [text]


def _at_least_or_empty(path: str, since: str) -> Document:
    """Text is compared as what it spells. A value of any other type counts as empty, so that it is not passed over."""
    is_number = bool(_NUMBER.fullmatch(since))
    bound = float(since) - abs(float(since)) * 2**-52 if is_number else _instant(since)
    spelled = {"$convert": {"input": f"${path}", "to": "double" if is_number else "date", "onError": bound}}
    return {
        "$or": [
            {path: {"$gte": bound}},
            {path: {"$type": "string"}, "$expr": {"$gte": [spelled, bound]}},
            {path: {"$not": {"$type": ["number" if is_number else "date", "string"]}}},
        ]
    }


def _instant(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
