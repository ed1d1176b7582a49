"""`{secret_file: NAME}` in place of any text among a channel's settings. No connector ever sees one."""

import hashlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from pydantic import ValidationError
from pydantic_core import InitErrorDetails

from syncline_common.specs.secret_file import SECRET_NAME, SECRET_NAME_RULE
from syncline_connectors.protocol import ChannelSettings

KEY = "secret_file"
_URL_SHAPES = (
    "{type}://{text}",
    "{type}://user@{text}/{text}",
    "https://{text}",
    "sftp://user@{text}",
    "imaps://user@{text}",
    "s3://{text}",
    "gdrive://{text}",
    "/{text}",
)
Place = tuple[str | int, ...]


def _is_reference(value: object) -> bool:
    return isinstance(value, dict) and KEY in value


def _parts(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict | list):
        yield from value.items() if isinstance(value, dict) else enumerate(value)


def references(value: Any, place: Place = ()) -> Iterator[tuple[Place, dict[str, Any]]]:
    for step, part in _parts(value):
        if _is_reference(part):
            yield (*place, step), part
        else:
            yield from references(part, (*place, step))


def _faults(settings: dict[str, Any]) -> Iterator[tuple[Place, str]]:
    for place, reference in references(settings):
        if len(reference) > 1:
            yield place, "write {secret_file: NAME} with no other key"
        elif not isinstance(reference[KEY], str) or not SECRET_NAME.fullmatch(reference[KEY]):
            yield (*place, KEY), SECRET_NAME_RULE


def _filled(value: Any, text_for: Callable[[Place, str], str], place: Place = ()) -> Any:
    if place and _is_reference(value):
        return text_for(place, value[KEY])
    parts = {step: _filled(part, text_for, (*place, step)) for step, part in _parts(value)}
    return parts if isinstance(value, dict) else list(parts.values()) if isinstance(value, list) else value


def restored(shown: Any, written: Any) -> Any:
    """What a connector shows of its settings, with each reference back in its place."""
    if isinstance(shown, dict) and isinstance(written, dict):
        return shown | {
            key: part if _is_reference(part) else restored(shown[key], part)
            for key, part in written.items()
            if key in shown or _is_reference(part)
        }
    if isinstance(shown, list) and isinstance(written, list) and len(shown) == len(written):
        return [
            part if _is_reference(part) else restored(each, part) for each, part in zip(shown, written, strict=True)
        ]
    return shown


def validated(
    model: type[ChannelSettings], channel_type: str, written: dict[str, Any], read: Callable[[str], str] | None
) -> ChannelSettings:
    """Without `read`, each secret gets a stand-in, so that all the other settings can be checked and shown."""
    if wrong := [
        InitErrorDetails(type="value_error", loc=place, input=None, ctx={"error": ValueError(message)})
        for place, message in _faults(written)
    ]:
        raise ValidationError.from_exception_data(model.__name__, wrong, hide_input=True)
    if read:
        return model.model_validate(_filled(written, lambda _, name: read(name)))
    errors = []
    # Which other settings a channel takes may depend on the scheme of its URL, which is then not known.
    for shape in _URL_SHAPES if _is_reference(written.get("url")) else _URL_SHAPES[:1]:
        try:
            return model.model_validate(_filled(written, partial(_stand_in, channel_type, shape)))
        except ValidationError as error:
            errors.append(error)
    raise min(errors, key=lambda error: (any(each["loc"] == ("url",) for each in error.errors()), error.error_count()))


def _stand_in(channel_type: str, url_shape: str, place: Place, name: str) -> str:
    """It differs for each name, so that another file for the URL counts as another address."""
    text = f"secret-{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    if place == ("url",):
        return url_shape.format(type=channel_type, text=text)
    return f"https://{text}" if str(place[-1]).endswith(("url", "endpoint")) else text
