"""Which value each parameter has in a run."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from zoneinfo import ZoneInfo

from syncline_common.specs.basics import TaskBasics
from syncline_common.specs.parameters import DATES
from syncline_common.specs.params import ParamError, Params
from syncline_common.specs.values import Scalar
from syncline_common.stores.run_models import Given, Run
from syncline_common.time import dates


@dataclass(frozen=True)
class RunParams:
    """The values at one point of a run. Whatever is assigned outranks whatever is static."""

    static: Params
    assigned: Params
    trigger_date: datetime
    zone: str
    read_only: Params = field(default_factory=dict)

    @classmethod
    def of(cls, spec: TaskBasics, run: Run, zone: str) -> "RunParams":
        static = spec.static_params(run.mode == "development") | run.given.static
        ids = {"task_id": spec.id, "run_id": run.id}
        return cls(static, run.given.assigned, run.triggered_at, zone, ids)

    def assigning(self, values: Params) -> "RunParams":
        return replace(self, assigned={**self.assigned, **values})

    def period(self) -> dict[str, datetime]:
        """`start_date` and `end_date`, as far as they are set. The end is not included."""
        written = {**self.static, **self.assigned}
        period = {}
        for name in DATES:
            if written.get(name) is not None:
                try:
                    period[name] = dates.resolve(written[name], self.trigger_date, self.zone, is_end=name == "end_date")
                except ParamError as error:
                    raise ParamError(f"{name}: {error}.") from None
        if len(period) == len(DATES) and period["end_date"].timestamp() < period["start_date"].timestamp():
            raise ParamError(
                f'end_date "{written["end_date"]}" is before start_date "{written["start_date"]}". Swap them.'
            )
        return period

    def values(self) -> dict[str, Scalar]:
        """What `{{ name }}` reads."""
        period = self.period()
        triggered = self.trigger_date.astimezone(ZoneInfo(self.zone)).isoformat(timespec="seconds")
        spelled = dict(zip(period, dates.spelled(*period.values()), strict=True))
        return {**self.static, **self.assigned, **spelled, "trigger_date": triggered, **self.read_only}

    def passed(self) -> Given:
        """What a subtask is given. Its dates are moments by then, so that no end gains a day twice."""
        moments = {name: moment.isoformat() for name, moment in self.period().items()}
        static = {name: moments.get(name, value) for name, value in self.static.items() if name not in self.assigned}
        return Given(static=static, assigned={name: moments.get(name, value) for name, value in self.assigned.items()})


def as_declared(name: str, given: Scalar, default: Scalar) -> Scalar:
    """A command line or a URL has only text, so text takes the type of the parameter's default."""
    if not isinstance(given, str) or default is None or isinstance(default, str):
        return given
    if isinstance(default, bool):
        if given.lower() not in ("true", "false"):
            raise ParamError(f'"{name}" is true or false, not "{given[:100]}"')
        return given.lower() == "true"
    whole, point, fraction = given.removeprefix("-").partition(".")
    if not (given.isascii() and len(given) <= 40 and whole.isdigit() and (not point or fraction.isdigit())):
        raise ParamError(f'"{name}" is a number, like its default {default}, and "{given[:100]}" is not')
    return float(given) if point else int(given)
