"""Which fields each written field is made from. Without a mapping, only a run can tell."""

from itertools import islice

from syncline_common.stores.ledger_heads import Head, MadeFrom
from syncline_executor.mapping.mapper import Mapper
from syncline_executor.names import find_name

MOST_FIELDS = 2_000


def made_from(head: Head, task_version: int, forward: Mapper, back: Mapper | None = None) -> dict[str, str]:
    """The change of the head, if it needs one."""
    found = MadeFrom(task_version=task_version, forward=_fields(forward), back=_fields(back) if back else [])
    return {} if (text := found.model_dump_json()) == head.made_from else {"made_from": text}


def _fields(mapper: Mapper) -> list[tuple[str, list[str]]]:
    spec, found = mapper.spec, []
    for name, value in islice(mapper.mapped.items(), MOST_FIELDS):
        if spec.mapping is None:
            found.append((name, sorted(value.inputs)))
            continue
        # `inputs` is for masking, and for a lookup's field it names more than was used.
        rule = spec.mapping.get(find_name(name, spec.mapping) or name)
        columns = spec.scope.columns(rule) if isinstance(rule, str) else ()
        found.append((name, [find_name(column, mapper.values.fields) or column for column in columns]))
    return found
