"""Whether a task that can be saved would also run, judged by what its channels say of their objects."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from types import MappingProxyType

from syncline_common.names import caseless, folded
from syncline_common.service.faults import Fault
from syncline_common.specs import expressions, params
from syncline_common.specs.lookup_names import WHOLE
from syncline_common.specs.lookups import scope_in
from syncline_common.specs.parameters import ALWAYS_READABLE
from syncline_common.specs.transfer import Transfer
from syncline_console.apis import Json
from syncline_console.wizard.proposals import generated_key
from syncline_console.wizard.state import End, Wizard

_NUMBERS = ("integer", "decimal", "float")
_SQL_TYPES = {
    "text": "VARCHAR",
    "integer": "BIGINT",
    "decimal": "DECIMAL(9, 2)",
    "float": "DOUBLE",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
    "timestamptz": "TIMESTAMPTZ",
}


@dataclass(frozen=True)
class Finding:
    fault: Fault
    certain: bool
    """A run would fail. Otherwise it is something that could not be checked, or that is likely not meant."""


def _fails(place: str, message: str) -> Finding:
    return Finding(Fault(path=list(place.split(".", 1)), message=message), certain=True)


def _doubt(place: str, message: str) -> Finding:
    return Finding(_fails(place, message).fault, certain=False)


def findings(wizard: Wizard) -> list[Finding]:
    """For a transfer in which the API has found no fault."""
    spec = wizard.spec
    task = Transfer.model_validate(spec | {"destination": spec["destination"] | {"action": wizard.action}})
    source = None if task.transform else wizard.description("source")
    # What a file holds today says nothing of the one that replaces it.
    rewritten = "format" in wizard.at_end("destination")["destination_options"]
    destination = None if rewritten else wizard.description("destination")
    return [
        *_of_the_object(wizard, task, "source"),
        *_of_the_object(wizard, task, "destination"),
        *_of_parameters(task),
        *_of_lookups(wizard, task),
        *(of_the_source(task, source, _looked_up_kinds(wizard, task)) if source else ()),
        *(of_the_destination(task, source, destination) if destination else ()),
        *_of_the_decimal_mark(task, source, destination),
    ]


def _of_the_object(wizard: Wizard, task: Transfer, end: End) -> Iterator[Finding]:
    answer, place = wizard.state.answers.get(end), f"{end}.object"
    name = getattr(task, end).object or ""
    pushed = wizard.channels[getattr(task, end).channel]["type"] == "webhook"
    if answer is None or params.names_in(name) or (end == "source" and (task.transform or pushed)):
        if end == "source":
            yield _doubt("source", "its fields are known only once it is read, so they are not checked")
    elif answer.fault and not answer.missing:
        yield _fails(place, answer.fault)
    elif answer.missing and end == "source":
        yield (_doubt if "*" in name or task.source.consume else _fails)(place, answer.fault or "")
    elif answer.missing and not (task.destination.create_table or task.destination.action == "replace"):
        if "create_table" in wizard.at_end(end)["destination_options"]:
            yield _fails(place, f'"{name}" does not exist. Choose another, or tick "Create the table if it is missing"')
        else:
            yield _doubt(place, f'the channel does not list "{name}". A run fails unless writing creates it')


def _of_parameters(task: Transfer) -> Iterator[Finding]:
    given = {*task.static_params(), *task.loop_params, *ALWAYS_READABLE}
    for name in sorted({name for text in task.templates.values() for name in params.names_in(text)} - given):
        yield _doubt("params", f'"{name}" has no value, so the task runs only in a job that gives it one')


def _of_lookups(wizard: Wizard, task: Transfer) -> Iterator[Finding]:
    for name, lookup in task.lookups.items():
        answer, place = wizard.lookup_answer(name), f"lookups.{name}"
        if answer and answer.fault:
            yield (_doubt if "*" in (lookup.object or "") else _fails)(place, answer.fault)
        elif answer and answer.said:
            for field in dict.fromkeys([*lookup.on, *lookup.types, *task.looked_up.get(name, ())]):
                yield from _lacks(answer.said, place, field) if field != WHOLE else ()
        elif lookup.channel:
            yield _doubt(place, "its fields are known only once it is read, so they are not checked")


def _looked_up_kinds(wizard: Wizard, task: Transfer) -> dict[str, str]:
    """By a name such as `rate.factor`, folded."""
    kinds: dict[str, str] = {}
    for name, lookup in task.lookups.items():
        if not lookup.many and (answer := wizard.lookup_answer(name)) and answer.said:
            given = {field["name"]: field["kind"] for field in answer.said["fields"]}
            kinds |= {folded(f"{name}.{field}"): kind for field, kind in [*given.items(), *lookup.types.items()]}
    return kinds


def _field(described: Json, name: str) -> Json | None:
    """As a run finds it: by the closest of the spellings that count as equal."""
    alike = (
        field
        for spell in (str, caseless, folded)
        for field in described["fields"]
        if spell(field["name"]) == spell(name)
    )
    return next(alike, None)


def _lacks(described: Json, place: str, name: str) -> Iterator[Finding]:
    if _field(described, name) is None and not described["open_ended"]:
        nearest = get_close_matches(name, [field["name"] for field in described["fields"]], n=1)
        advice = f'. Did you mean "{nearest[0]}"?' if nearest else ""
        yield _fails(place, f'{described["name"]} has no field "{name}"{advice}')


def _kind(task: Transfer, source: Json, name: str) -> str:
    declared = {folded(each): kind for each, kind in task.source.types.items()}
    return declared.get(folded(name)) or (_field(source, name) or {}).get("kind", "any")


def of_the_source(
    task: Transfer, source: Json, looked_up: Mapping[str, str] = MappingProxyType({})
) -> Iterator[Finding]:
    if source.get("needs_dates") and "start_date" not in task.static_params():
        yield _doubt(
            "source", f"{source['name']} is read by day. Without a start date it runs only in a job that has one"
        )
    named = {
        "key": task.key,
        "source.types": list(task.source.types),
        "source.cursor": [task.source.cursor.field] if task.source.cursor else [],
        "source.filter": [condition.field for condition in task.source.filter],
        "trace_fields": [] if task.destination.action == "sync" else task.trace_fields,
        "searchable": [] if task.destination.action == "sync" else task.searchable_in_source,
        "mask": [name for name in task.mask if folded(name) not in map(folded, task.mapping or ())],
    }
    for place, names in named.items():
        for name in names:
            may_be_looked_up = task.lookups and (place == "mask" or task.scope.split(name))
            yield from () if may_be_looked_up else _lacks(source, place, name)
    for place, text in task.expression_texts.items():
        if not place.startswith(("mapping.", "where", "delete_when", "lookups.")):
            continue
        scope = scope_in(place.split(".")[1], task.lookups) if place.startswith("lookups.") else task.scope
        used, own = scope.columns(text), scope.source_columns(text)
        for name in own:
            yield from _lacks(source, place, name)
        kinds = {name: _kind(task, source, name) if name in own else looked_up.get(folded(name), "") for name in used}
        types = {name: _SQL_TYPES.get(kind, "") for name, kind in kinds.items()}
        varies = expressions.parse(text).placeholders
        if all(types.values()) and not varies and (cause := expressions.unbound(scope.flattened(text), types)):
            texts = ", ".join(f'"{name}"' for name in used if types[name] == "VARCHAR")
            as_text = f'it computes with {texts}, which the source gives as text. In Source, choose a type to "Read as"'
            if any(types[name] == "VARCHAR" for name in used if name not in own):
                as_text = f'it computes with {texts}, which is text. Under the lookups, choose a type to "Read as"'
            yield _fails(place, as_text if texts and "VARCHAR" in cause else f"this cannot be computed: {cause}")


def of_the_destination(task: Transfer, source: Json | None, destination: Json) -> Iterator[Finding]:
    action, table = task.destination.action, destination["name"]
    match = task.match_fields if destination["can_find"] else []
    for name in task.mapping or match:
        place = f"mapping.{name}" if task.mapping else "destination.match"
        if not task.destination.create_table:
            yield from _lacks(destination, place, name)
        field = _field(destination, name)
        if field and not field["writable"] and name not in match and action not in ("link", "delete", "sync"):
            yield _fails(place, f"{table} computes this field itself. Remove its row")
    if action in ("link", "delete"):
        return
    if task.mapping is None:
        for name in generated_key(destination):
            if (source is None or _field(source, name)) and (_field(destination, name) or {}).get("writable"):
                message = f'copying fields of the same name overwrites "{name}", a key that {table} generates'
                yield _doubt("mapping", f'{message}. To leave it out, take "Choose a value for each field"')
    if action != "update" and (task.mapping or (source and not source["open_ended"])):
        sent = {folded(name) for name in task.mapping or (field["name"] for field in (source or {})["fields"])}
        for field in destination["fields"]:
            if field["required"] and field["writable"] and folded(field["name"]) not in sent:
                yield _doubt("mapping", f'{table} requires "{field["name"]}", so a new record fails without a value')


def _of_the_decimal_mark(task: Transfer, source: Json | None, destination: Json | None) -> Iterator[Finding]:
    kinds = [*task.source.types.values(), *(field["kind"] for field in (destination or {}).get("fields", ()))]
    if task.source.decimal and source and not set(kinds) & set(_NUMBERS):
        yield _doubt("source.decimal", 'no field is read as a number, so text stays text. Choose a type to "Read as"')
