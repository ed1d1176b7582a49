"""How a task came by each value that it wrote, told by the mapping that it had then."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation

from syncline_common.names import folded
from syncline_common.specs import expressions
from syncline_common.specs.lookup_names import WHOLE, Scope
from syncline_common.stores.recipes import Recipe
from syncline_common.stores.tasks import Task
from syncline_tracer.diff import same
from syncline_tracer.views import Content, Fields, FieldStory, Trace

_CUT = "$cut"


@dataclass(frozen=True, eq=False)
class Write:
    """A content that got through."""

    trace: Trace
    content: Content
    recipe: Recipe
    exact: bool
    """False if the recipe is today's, because that of the time was not kept."""

    @property
    def values(self) -> Fields:
        return self.content.written or {}

    @property
    def whole(self) -> bool:
        return _CUT not in self.values and _CUT not in (self.content.read or {})

    @property
    def is_undo(self) -> bool:
        return self.content.read is None and self.recipe.action != "sync"

    def rule(self, field: str) -> str | None:
        """None for a constant."""
        rules = {name.casefold(): rule for name, rule in self.recipe.mapping.items()}
        return rules.get(field.casefold(), '"' + field.replace('"', '""') + '"')

    def inputs(self, field: str) -> Fields:
        """With those that have chosen a looked-up row."""
        rule, scope = self.rule(field), self.recipe.scope
        names = list(scope.columns(rule)) if rule else []
        for name in names:
            if parts := scope.split(name):
                others = Scope(tuple(other for other in scope.names if other != parts[0]))
                on = (column for text in self.recipe.lookups[parts[0]].on.values() for column in others.columns(text))
                names += [column for column in on if column not in names]
        columns = {folded(each) for name in names for each in (name, name.removesuffix(f".{WHOLE}"))}
        return {name: value for name, value in (self.content.read or {}).items() if folded(name) in columns}

    def looked_up(self, name: str) -> tuple[str, str] | None:
        """The lookup and its field, if a field that was read is from one."""
        scope = self.recipe.scope
        return scope.split(name) or next(((own, WHOLE) for own, _ in scope.alone if own == name), None)


def writes_of(trace: Trace, task: Task, recipes: Mapping[str, Recipe]) -> list[Write]:
    """Newest first. `recipes` are the task's, by digest."""
    today = Recipe.of(task.in_mode(trace.mode).transfer)
    return [
        Write(trace, content, kept or today, exact=kept is not None or content.task_version == task.version)
        for content in trace.history
        if content.written is not None and content.error is None
        for kept in [recipes.get(content.recipe or "")]
    ]


def story(field: str, writes: Sequence[Write]) -> FieldStory:
    """Of the value in the first of one task's writes."""
    # A field of a group is written only when it is due, so a content without it says nothing about it.
    having = [write for write in writes if write.whole and field in write.values]
    newest, value = having[0], having[0].values[field]
    held = next((age for age, write in enumerate(having) if not same(write.values[field], value)), len(having))
    since, before = having[held - 1], having[held] if held < len(having) else None
    rule, made_from = None if newest.is_undo else newest.rule(field), newest.inputs(field)
    by_task = before is not None and (
        before.rule(field) != since.rule(field) or same(before.inputs(field), since.inputs(field))
    )
    # In a sync a value may have come from the destination, and a content does not say which did.
    unknown = before is None or (newest.recipe.action == "sync" and (by_task or since.content.origin != "source"))
    return FieldStory(
        field=field,
        value=value,
        expression=rule if rule and not expressions.parse(rule).plain_column else None,
        expression_exact=newest.exact,
        inputs=made_from,
        altered=bool(made_from) and not any(alike(value, read) for read in made_from.values()),
        changed=before is not None and all(same(write.values, newest.values) for write in having[:held]),
        previous=before.values[field] if before else None,
        undone=newest.is_undo,
        cause=None if unknown else "undo" if since.is_undo else "task" if by_task else "source",
        since=since.content.at,
        since_run=since.content.run,
        since_exact=before is not None or (all(write.whole for write in writes) and is_all_kept(newest.trace)),
    )


def is_all_kept(trace: Trace) -> bool:
    return not trace.history or trace.history[-1].number <= 1


def alike(written: object, read: object) -> bool:
    """A file's "21.50" that arrives as the number 21.5 is not altered. Its "007" that arrives as 7 is."""
    texts = str(written), str(read)
    if same(written, read) or (isinstance(written, bool) and texts[0].lower() == texts[1].lower()):
        return True
    try:
        numbers = [Decimal(text) for text in texts]
        return numbers[0] == numbers[1] and [str(number) for number in numbers] == list(texts)
    except InvalidOperation:
        return False
