"""What the reports that are made of dimensions and metrics share."""

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from syncline_common.specs.values import Spec
from syncline_connectors.errors import UnreadableSource
from syncline_connectors.kit.records.matching import Record

ReportName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,62}$")]
ApiName = Annotated[str, Field(pattern=r"^\S{1,200}$")]
EMPTY = "(empty)"
"""For a dimension without a value, as no part of a key may be empty. Google itself uses `(not set)` and `(none)`."""


def column_name(name: str) -> str:
    """`customEvent:planType` gives custom_event_plan_type, and `Clicks (Video)` clicks_video."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name)).strip("_").lower()


def require_distinct_columns(*names: str) -> None:
    if twice := [name for name, count in Counter(map(column_name, names)).items() if count > 1]:
        raise ValueError(f"the report would have two columns named {twice[0]}. Remove one. Every report has the date")


class OwnReport(Spec):
    dimensions: list[ApiName] = Field([], max_length=30)
    """By the API's names. Every report has the date, so leave that out."""
    metrics: list[ApiName] = Field(min_length=1, max_length=100)

    @model_validator(mode="after")
    def _has_distinct_columns(self) -> Self:
        require_distinct_columns("date", *self.dimensions, *self.metrics)
        return self


def by_heading(headings: Sequence[str], cells: Sequence[Any], report: str) -> Record:
    if len(cells) != len(headings):
        raise UnreadableSource(f"A row of {report} has {len(cells)} values for {len(headings)} columns. Run again.")
    return dict(zip(headings, cells, strict=True))


def figure(text: object) -> object:
    """A dash stands for a figure that Google withholds, to protect a small group of people. 5% gives 0.05."""
    if percent := re.fullmatch(r"(-?[0-9]{1,18}(\.[0-9]{1,9})?)%", str(text)):
        return Decimal(percent[1]).scaleb(-2)
    return None if text == "-" else text
