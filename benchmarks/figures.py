"""What a benchmark finds, as a table and a chart."""

from dataclasses import dataclass, field
from statistics import median

from benchmarks.rig import SHARERS


@dataclass(frozen=True)
class Figure:
    work: str
    what: str
    value: float | None
    """None if the work failed."""
    at_least: float | None = None
    at_most: float | None = None
    behind: str = ""
    """The measurements that the value comes from."""

    @property
    def row(self):
        target, met = "", True
        if self.value is None:
            return f"| {self.work} | {self.what} | | | **failed** | {self.behind} |"
        if self.at_least is not None:
            target, met = f"≥ {self.at_least:g}", self.value >= self.at_least
        elif self.at_most is not None:
            target, met = f"≤ {self.at_most:.3g}", self.value <= self.at_most
        value = f"{self.value:.0f}" if self.value >= 100 else f"{self.value:.2f}"
        verdict = target and ("met" if met else "**missed**")
        return f"| {self.work} | {self.what} | {value} | {target} | {verdict} | {self.behind} |"


def table(figures):
    heading = ["| Work | Figure | Value | Target | | Measured |", "|---|---|---:|---|---|---|"]
    return "\n".join([*heading, *(figure.row for figure in figures)])


@dataclass
class Timings:
    """By work and tool, one timing for each round."""

    rounds: dict = field(default_factory=dict)

    def add(self, work, tool, timing):
        self.rounds.setdefault(work, {}).setdefault(tool, []).append(timing)
        traced = f", traced after {timing.traced:.2f} s" if timing.traced else ""
        cpu = ", ".join(f"{name} {seconds:.1f}" for name, seconds in timing.cpu.items())
        said = [f"{work}, {tool}: {timing.seconds:.2f} s, {timing.megabytes:.0f} MB{traced}", _phases(timing)]
        print(*filter(None, [*said, cpu and f"CPU: {cpu}"]), sep="; ", flush=True)

    def has(self, work, tool):
        return tool in self.rounds.get(work, ())

    def of(self, work, tool, what="seconds"):
        return median(getattr(timing, what) for timing in self.rounds[work][tool])

    def listed(self, work):
        return ", ".join(f"{tool} {self.of(work, tool):.2f} s" for tool in self.rounds[work])

    def chart(self):
        lines = []
        for work, tools in self.rounds.items():
            longest = max(self.of(work, tool) for tool in tools)
            lines.append(work)
            for tool in tools:
                seconds, megabytes = self.of(work, tool), self.of(work, tool, "megabytes")
                bar = "█" * round(40 * seconds / longest) or "▏"
                lines.append(f"  {tool:24}{bar:41}{seconds:7.2f} s {megabytes:5.0f} MB")
        return "\n".join(lines)

    def split(self, endings):
        """CPU seconds in the middle round of Syncline's runs, for the works whose names end so."""
        lines = [f"| Work | Until | Seconds | {' | '.join(SHARERS)} | Phases, in seconds |"]
        lines.append(f"|---|---|{'---:|' * (len(SHARERS) + 1)}---|")
        for work, tools in self.rounds.items():
            for tool in (tool for tool in tools if tools[tool][0].cpu and work.endswith(endings)):
                middle = sorted(tools[tool], key=lambda timing: timing.seconds)[len(tools[tool]) // 2]
                ends = [("the run ends", middle.seconds, middle.cpu, _phases(middle))]
                ends += [("traces are readable", middle.traced, middle.cpu_traced, "")] if middle.traced else []
                for until, seconds, cpu, phases in ends:
                    numbers = " | ".join(f"{each:.1f}" for each in (seconds, *(cpu[name] for name in SHARERS)))
                    lines.append(f"| {work}{tool.removeprefix('Syncline')} | {until} | {numbers} | {phases} |")
        return "\n".join(lines)


def _phases(timing):
    phases = (timing.run or {}).get("phases", ())
    return ", ".join(f"{phase['name']} {(phase['duration_ms'] or 0) / 1000:.2f}" for phase in phases)
