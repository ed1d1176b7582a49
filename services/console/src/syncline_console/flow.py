"""The picture of how data flows: channels and tasks in columns, from where data starts to where it ends."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from typing import Literal

from syncline_console.apis import Json

WIDTH, HEIGHT, COLUMN, GAP, LANE = 176, 46, 224, 12, 4
MOST_APART = 30
"""With more tasks, those between the same two channels share a box."""
HEALTHS = ("failed", "partial_success", "paused", "running", "success", "cancelled", "never_run")
"""What needs a person most is first."""
TROUBLED = HEALTHS[:2]


def health(task: Json) -> str:
    """A task that fails is not well while it tries again."""
    if task["status"] in TROUBLED:
        return str(task["status"])
    if task["paused"] or task["spec"].get("enabled") is False:
        return "paused"
    return "running" if task["running_run"] else task["status"] if task["status"] in HEALTHS else "never_run"


def looked_up(task: Json) -> list[str]:
    return sorted({each["channel"] for each in task["spec"].get("lookups", {}).values() if each.get("channel")})


def channels_of(task: Json) -> set[str]:
    return {task["source_channel"], task["channel"], *looked_up(task)}


@dataclass(eq=False)
class Box:
    """A channel, or some tasks, or with neither the lane in which a line passes a column."""

    column: int
    channel: str | None = None
    tasks: Sequence[Json] = ()
    y: int = 0
    neighbours: list["Box"] = field(default_factory=list)

    @property
    def x(self) -> int:
        return self.column * COLUMN + 2

    @property
    def height(self) -> int:
        return HEIGHT if self.channel or self.tasks else LANE

    @property
    def middle(self) -> int:
        return self.y + self.height // 2

    @property
    def healths(self) -> list[tuple[str, int]]:
        counts = Counter(map(health, self.tasks))
        return [(name, counts[name]) for name in HEALTHS if counts[name]]


@dataclass(frozen=True)
class Line:
    boxes: list[Box]
    """From left to right."""
    health: str
    kind: Literal["records", "lookup"]
    leftward: bool
    rightward: bool

    @property
    def path(self) -> str:
        path = f"M{self.boxes[0].x + WIDTH + 1} {self.boxes[0].middle}"
        for left, right in pairwise(self.boxes):
            bend, end = (left.x + WIDTH + right.x) // 2, right.x - 1
            path += f"H{left.x + WIDTH + 8}C{bend} {left.middle} {bend} {right.middle} {end - 7} {right.middle}H{end}"
        return path


@dataclass(frozen=True)
class Flow:
    width: int
    height: int
    boxes: list[Box]
    lines: list[Line]


def picture(tasks: Sequence[Json], *, apart: bool = False) -> Flow:
    """Of tasks that have channels. With `apart`, each has a box of its own, however many they are."""
    groups = defaultdict(list)
    for task in sorted(tasks, key=lambda task: (HEALTHS.index(health(task)), task["id"])):
        own = task["id"] if apart or len(tasks) <= MOST_APART else None
        groups[task["source_channel"], task["channel"], own].append(task)
    feeds = {(task["source_channel"], task["channel"]) for task in tasks}
    feeds |= {(channel, task["channel"]) for task in tasks for channel in looked_up(task)}
    channels = {name: Box(2 * rank, name) for name, rank in ranks(feeds).items()}
    boxes, lines = list(channels.values()), []
    for (source, destination, _), group in groups.items():
        start, end = channels[source], channels[destination]
        boxes.append(
            box := Box(max(start.column, end.column, 2) - 1 if start is not end else end.column + 1, None, group)
        )
        two_way = any(task["spec"]["destination"].get("action") == "sync" for task in group)
        writes_back = two_way or start is end or any(task["spec"].get("write_back") for task in group)
        lines.append(_line(start, box, "records", both=writes_back))
        lines += [] if start is end else [_line(box, end, "records", both=two_way)]
        others = sorted({name for task in group for name in looked_up(task)} - {source})
        lines += [_line(channels[name], box, "lookup", both=False) for name in others]
    boxes += [lane for line in lines for lane in line.boxes[1:-1]]
    _arrange(boxes)
    shown = sorted((box for box in boxes if box.height == HEIGHT), key=lambda box: (box.column, box.y))
    width, height = max((box.x + WIDTH for box in boxes), default=0), max((b.y + b.height for b in boxes), default=0)
    return Flow(width + 2, height + 2, shown, sorted(lines, key=lambda line: -HEALTHS.index(line.health)))


def ranks(feeds: Iterable[tuple[str, str]]) -> dict[str, int]:
    """Each channel comes after those that feed it. In a circle, the one that the fewest feed is first."""
    feeders: dict[str, set[str]] = defaultdict(set)
    for source, destination in sorted(feeds):
        feeders[source].update()
        feeders[destination].update({source} - {destination})
    placed: dict[str, int] = {}
    while waiting := {name: len(own - placed.keys()) for name, own in feeders.items() if name not in placed}:
        fed_by_placed = {name: not feeders[name].isdisjoint(placed) for name in waiting}
        first = min(waiting, key=lambda name: (not fed_by_placed[name], waiting[name]))
        for name in [name for name, count in waiting.items() if not count] or [first]:
            placed[name] = max((placed[other] + 1 for other in feeders[name] if other in placed), default=0)
    return placed


def _line(start: Box, end: Box, kind: Literal["records", "lookup"], *, both: bool) -> Line:
    left, right = sorted((start, end), key=lambda box: box.column)
    boxes = [left, *map(Box, range(left.column + 1, right.column)), right]
    for one, other in pairwise(boxes):
        one.neighbours.append(other)
        other.neighbours.append(one)
    worst = (start if start.tasks else end).healths[0][0]
    return Line(boxes, worst, kind, leftward=both or left is end, rightward=both or right is end)


def _arrange(boxes: Sequence[Box]) -> None:
    """Each box moves toward those that it is joined to, which leaves few lines crossing."""
    columns: dict[int, list[Box]] = defaultdict(list)
    for box in boxes:
        columns[box.column].append(box)
    for column in columns.values():
        _stack(column, dict.fromkeys(column, 0))
    for step in (1, -1, 1):
        for number in sorted(columns)[::step]:
            wanted = {
                box: fmean([it.middle for it in box.neighbours if it.column == number - step] or [box.middle])
                for box in columns[number]
            }
            columns[number].sort(key=wanted.__getitem__)
            _stack(columns[number], wanted)
    top = min((box.y for box in boxes), default=0)
    for box in boxes:
        box.y += 2 - top


def _stack(column: Sequence[Box], wanted: dict[Box, float]) -> None:
    """In their order. Boxes that would overlap form a pile, which stands where they want to be on average."""
    piles: list[tuple[list[Box], float, int]] = []
    for box in column:
        pile, top, height = [box], wanted[box] - box.height / 2, box.height + GAP
        while piles and piles[-1][1] + piles[-1][2] > top:
            above, its_top, its_height = piles.pop()
            top = (its_top * len(above) + (top - its_height) * len(pile)) / (len(above) + len(pile))
            above += pile
            pile, height = above, its_height + height
        piles.append((pile, top, height))
    for pile, top, _ in piles:
        y = round(top)
        for box in pile:
            box.y, y = y, y + box.height + GAP
