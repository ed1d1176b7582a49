"""A YAML parser that stops at the limits while it reads. ruamel.yaml's own takes seconds to get past them."""

from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.scanner import Scanner

MAX_DEPTH = 50
MAX_VALUES = 50_000


class PastALimit(MarkedYAMLError):
    pass


def bounded_yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner, yaml.Composer = _Scanner, _Composer
    return yaml


class _Scanner(Scanner):
    def fetch_flow_collection_start(self, *arguments: Any, **named: Any) -> None:
        if self.flow_level > MAX_DEPTH:
            problem = f"this is nested more than {MAX_DEPTH} levels deep"
            raise PastALimit(problem=problem, problem_mark=self.reader.get_mark())
        super().fetch_flow_collection_start(*arguments, **named)


class _Composer(Composer):
    _values = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            problem = f"this has more than {MAX_VALUES:,} values"
            raise PastALimit(problem=problem, problem_mark=self.parser.peek_event().start_mark)
        return super().compose_node(parent, index)
