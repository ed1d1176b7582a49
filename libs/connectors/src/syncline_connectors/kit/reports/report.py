"""How a system describes what it can read."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar

from syncline_connectors.fields import Description, Field, Kind
from syncline_connectors.json_records import MISSING, at
from syncline_connectors.kit.http.paging import Page
from syncline_connectors.kit.reports.days import Days
from syncline_connectors.kit.reports.money import MICROS_SCALE, from_micros
from syncline_connectors.protocol import Batch, ReadRequest

Api = TypeVar("Api")
Part = Page | Batch | Sequence[Any]
"""A page of `kit.http.paging`, a piece of a downloaded file, or a list of JSON records."""


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    description: str
    """`create_table` stores it as the column's comment."""
    path: str | None = None
    """Where the system's record has it, such as `metrics.clicks` or a CSV file's `Total Cost`. Default: the name."""
    _: KW_ONLY
    convert: Callable[[Any], object] | None = None
    """Of a value that is there. With a ValueError, whose text follows the column's name, the row fails alone."""
    default: object = None
    """For a value that is left out, null or empty, as many systems do with 0. No part of a key may stay empty."""
    precision: int | None = None
    scale: int | None = None

    @property
    def field(self) -> Field:
        digits = {"precision": self.precision, "scale": self.scale}
        return Field(name=self.name, kind=self.kind, description=self.description, writable=False, **digits)

    def value(self, record: Any) -> object:
        """Raises ValueError."""
        found = at(record, self.path or self.name)
        if found is MISSING or found is None or (found == "" and (self.kind != "text" or self.default is not None)):
            return self.default
        try:
            return self.convert(found) if self.convert else found
        except ValueError as error:
            raise ValueError(f"{self.name} {error}") from None


def micros(name: str, description: str, path: str | None = None, *, default: object = None) -> Column:
    """An amount that the system gives in micros, as an exact decimal in the currency's unit."""
    digits = {"precision": 24, "scale": MICROS_SCALE}
    return Column(name, "decimal", description, path, convert=from_micros, default=default, **digits)


@dataclass
class Asked:
    """One read of a report."""

    request: ReadRequest
    period: Days | None
    """None for a report that has no days, or that is read whole."""
    warnings: list[str] = field(default_factory=list)
    complete: bool = True

    @property
    def days(self) -> Days:
        """For a report that always has them. There is at least one."""
        assert self.period, "only a report that has a day is asked for days"
        return self.period

    def lacks(self, why: str) -> None:
        """Something was passed over, such as a day that is not ready. The run warns, and removes nothing."""
        self.warnings.append(why)
        self.complete = False


@dataclass(frozen=True)
class Report(Generic[Api]):
    """A report, or a plain list such as an account's campaigns."""

    name: str
    description: str
    columns: Sequence[Column]
    key: Sequence[str]
    """The default of a task's `key`: the day and the dimensions, and no figure."""
    fetch: Callable[[Api, Asked], Iterable[Part]]
    """Gives all the records, or raises."""
    _: KW_ONLY
    day: str | None = None
    """The column, of kind date, that says which day a row belongs to. The task then gives start_date and end_date."""
    dates_optional: bool = False
    """Without a start_date it is read whole."""
    days_a_call: int | None = None
    """A longer period is fetched in pieces of so many days."""
    made_once: bool = False
    """Its pages cannot shift while they are read, so no second read has to confirm what is missing."""

    def __post_init__(self) -> None:
        kinds = {column.name: column.kind for column in self.columns}
        assert len(kinds) == len(self.columns), f"two columns of {self.name} have one name"
        assert kinds.keys() >= set(self.key), f"the key of {self.name} is not among its columns"
        assert self.day is None or kinds.get(self.day) == "date", f"the day of {self.name} is no date column"

    @cached_property
    def described(self) -> Description:
        key, fields = list(self.key), [column.field for column in self.columns]
        unique = [key] if key else []
        return Description(
            name=self.name,
            description=self.description,
            fields=fields,
            primary_key=key,
            unique=unique,
            needs_dates=bool(self.day) and not self.dates_optional,
        )
