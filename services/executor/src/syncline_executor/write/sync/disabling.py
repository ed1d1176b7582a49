"""What `on_missing: disable` writes on each side."""

from collections.abc import Mapping
from typing import NamedTuple

import pyarrow as pa

from syncline_common.specs.policies import Disable
from syncline_common.specs.transfer import Transfer
from syncline_connectors.errors import InvalidTask
from syncline_executor.mapping.mapper import field_of
from syncline_executor.names import find_name
from syncline_executor.values import ISO
from syncline_executor.values.comparison import Cell, cells
from syncline_executor.write.disabling import disabling_row
from syncline_executor.write.sync.base import Sent
from syncline_executor.write.sync.ends import End
from syncline_executor.write.sync.records import hashed
from syncline_executor.write.sync.units import DESTINATION, SIDES, Side, Unit


class Disabling(NamedTuple):
    row: pa.Table
    cells: Mapping[str, Cell]
    sent: Sent


def disablings(spec: Transfer, ends: Mapping[Side, End]) -> dict[Side, Disabling]:
    if not isinstance(spec.on_missing, Disable):
        return {}
    marks = [(_unit_of(name, ends[DESTINATION]), value) for name, value in spec.on_missing.disable.items()]
    found = {}
    for side in SIDES:
        end, described = ends[side], ends[side].writer.description
        row = disabling_row(end.engine, {unit.fields[side][0]: value for unit, value in marks}, described, ISO)
        (spelled,) = cells(end.engine, row, [field_of(described, name, "on_missing") for name in row.column_names])
        units = dict.fromkeys(unit.name for unit, _ in marks)
        found[side] = Disabling(row, spelled, Sent(side, "disable", units, hashed(spelled, spelled, end.masking)))
    return found


def _unit_of(name: str, end: End) -> Unit:
    for unit in end.layout.units:
        if find_name(name, unit.fields[DESTINATION]) and all(len(unit.fields[side]) == 1 for side in SIDES):
            return unit
    raise InvalidTask(f'on_missing.disable sets "{name}", which is not a field of both sides. Map it both ways.')
