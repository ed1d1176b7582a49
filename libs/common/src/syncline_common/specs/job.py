"""A job runs steps."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from syncline_common.specs import expressions, params
from syncline_common.specs.basics import TaskBasics
from syncline_common.specs.parameters import DATES, Expression, SqlText, check_date, check_name, check_values
from syncline_common.specs.values import Id, Name, Scalar, Spec

MAX_STEPS = 200
MAX_NESTING = 5
StepKind = Literal["invoke", "assign", "sql", "continue_if", "noop", "parallel"]
_KINDS: tuple[StepKind, ...] = ("invoke", "assign", "sql", "continue_if", "noop", "parallel")
_AFTER_COLUMNS = {"from", "where", "union", "except", "intersect", "order", "limit", ";"}
Place = tuple[str | int, ...]


class ChannelQuery(Spec):
    channel: Id
    query: SqlText

    @property
    def columns(self) -> list[str]:
        """The last word of each item of the outermost SELECT, which is the name that SQL gives it."""
        names: list[str] = []
        depth = 0
        for token in params.sql_tokens(self.query):
            word = token[0].lower()
            depth += (word in ("(", "[")) - (word in (")", "]"))
            if depth or token.lastgroup == "comment" or word.isspace() or not (names or word == "select"):
                continue
            if word in _AFTER_COLUMNS and names[-1].lower() != "distinct":
                break
            if not names or word == ",":
                names.append("")
            else:
                names[-1] = token[0].strip('"`')
        return names


def _names_its_columns(given: ChannelQuery) -> ChannelQuery:
    names = given.columns
    if not names or not all(name.isidentifier() for name in names) or len(set(names)) < len(names):
        raise ValueError("the query must be a SELECT that gives each column a name of its own, as in max(id) AS last")
    for name in names:
        check_name(name)
    return given


def _readable_dates(values: dict[str, Scalar]) -> dict[str, Scalar]:
    for name in DATES:
        if values.get(name) is not None and not params.names_in(str(values[name])):
            check_date(str(values[name]))
    return values


def _form(given: object) -> str:
    asks = isinstance(given, ChannelQuery) or (isinstance(given, dict) and ("query" in given or "channel" in given))
    return "from a query" if asks else "of constants"


Assignment = Annotated[
    Annotated[ChannelQuery, AfterValidator(_names_its_columns), Tag("from a query")]
    | Annotated[dict[str, Scalar], AfterValidator(check_values), AfterValidator(_readable_dates), Tag("of constants")],
    Discriminator(_form),
]


class Step(Spec):
    name: Name | None = None
    """A name for people."""
    invoke: Id | None = None
    """Runs another task, and waits for it."""
    pass_params: bool = False
    assign: Assignment | None = None
    """Sets parameters from the first row of a query, or from constants."""
    sql: ChannelQuery | None = None
    """Statements that run on a channel, in one transaction."""
    continue_if: Expression | ChannelQuery | None = None
    """Unless this is true, the job ends here as a success."""
    noop: Literal[True] | None = None
    parallel: list["Step | list[Step]"] | None = Field(None, min_length=1)
    """Branches that run at the same time. Each is a step or a list of steps."""
    on_failure: Literal["fail", "continue"] = "fail"

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, given: Any) -> Any:
        given = {"noop": True} if given == "noop" else given
        if not isinstance(given, dict):
            return given
        if "noop" in given and given["noop"] in (None, {}) and not any(given.get(kind) for kind in _KINDS):
            return given | {"noop": True}
        if isinstance(given.get("continue_if"), bool):
            return given | {"continue_if": str(given["continue_if"]).lower()}
        return given

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in _KINDS) != 1:
            raise ValueError(f"a step has exactly one of: {', '.join(_KINDS)}")
        if self.pass_params and self.invoke is None:
            raise ValueError('"pass_params" goes with "invoke" only')
        return self

    @property
    def kind(self) -> StepKind:
        return next(kind for kind in _KINDS if getattr(self, kind) is not None)

    @property
    def branches(self) -> list[list["Step"]]:
        return [branch if isinstance(branch, list) else [branch] for branch in self.parallel or ()]

    @property
    def query(self) -> ChannelQuery | None:
        given = getattr(self, self.kind)
        return given if isinstance(given, ChannelQuery) else None

    @property
    def label(self) -> str:
        """What it does, for people."""
        subject = self.invoke or ", ".join(self.assigned_names) or (self.query and f"on {self.query.channel}")
        return self.name or f"{self.kind} {subject or str(self.continue_if or '')[:60]}".strip()

    @property
    def assigned_names(self) -> list[str]:
        return self.assign.columns if isinstance(self.assign, ChannelQuery) else list(self.assign or {})

    @property
    def used_names(self) -> set[str]:
        """The parameters that it reads. A condition may also name one without braces."""
        if self.query:
            return params.names_in(self.query.query)
        if isinstance(self.continue_if, str):
            return params.names_in(self.continue_if) | set(expressions.parse(self.continue_if).columns)
        constants = self.assign.values() if isinstance(self.assign, dict) else ()
        return {name for value in constants for name in params.names_in(str(value))}


def placed(steps: Sequence[Step], at: Place = ("steps",)) -> Iterator[tuple[Place, Step]]:
    """Every step, those in branches included, with its place in the task."""
    for number, step in enumerate(steps):
        yield (*at, number), step
        for branch, inner in enumerate(step.branches):
            yield from placed(inner, (*at, number, "parallel", branch))


class LoopFiles(Spec):
    channel: Id
    object: Name
    """A glob."""


class Job(TaskBasics):
    steps: list[Step] = Field(min_length=1)
    loop_files: LoopFiles | None = None
    """The files for `loop_by: file`."""

    @property
    def invoked(self) -> list[str]:
        """The ids of the tasks that it invokes, each once."""
        return list(dict.fromkeys(step.invoke for _, step in placed(self.steps) if step.invoke))

    @property
    def channels(self) -> list[str]:
        uses = [*(step.query for _, step in placed(self.steps)), self.loop_files]
        return list(dict.fromkeys(use.channel for use in uses if use))

    @model_validator(mode="after")
    def _is_not_verified(self) -> Self:
        if self.verify:
            raise ValueError('a job has no destination. Give "verify" to the tasks that it runs')
        return self

    @model_validator(mode="after")
    def _loop_has_its_files(self) -> Self:
        if (self.loop_by == "file") != (self.loop_files is not None):
            raise ValueError('in a job, "loop_by: file" and "loop_files" go together')
        return self

    @model_validator(mode="after")
    def _is_within_limits(self) -> Self:
        places = [place for place, _ in placed(self.steps)]
        if len(places) > MAX_STEPS or max(place.count("parallel") for place in places) > MAX_NESTING:
            raise ValueError(
                f"a job has at most {MAX_STEPS} steps, and {MAX_NESTING} levels of branches. Move some to a subtask"
            )
        return self
