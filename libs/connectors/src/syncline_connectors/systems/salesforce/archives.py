"""Salesforce archives tasks and events after a year. Only `queryAll` finds them, and it finds deleted records too."""

import re

_ACTIVITIES = frozenset({"task", "event", "tasks", "events"})
_TOKEN = re.compile(r"'(?:[^'\\]|\\.)*+'?|[\w.]+|[()]", re.DOTALL)
_AFTER_WHERE = frozenset({"with", "group", "order", "limit", "offset", "for", "update"})


def is_archived(name: str) -> bool:
    return name.rpartition(".")[2].casefold() in _ACTIVITIES


def for_query_all(query: str) -> str | None:
    """The query without deleted records, or None if it reads no tasks or events."""
    rewritten, names = _undeleted(query)
    return rewritten if any(map(is_archived, names)) else None


def _undeleted(select: str) -> tuple[str, list[str]]:
    """Also gives the objects that it reads, with those of the subqueries among its fields."""
    words: list[re.Match[str]] = []
    brackets: list[tuple[int, int]] = []
    depth = opened = 0
    for token in _TOKEN.finditer(select):
        if token[0] == "(":
            depth, opened = depth + 1, opened if depth else token.end()
        elif token[0] == ")":
            depth -= 1
            brackets += [] if depth else [(opened, token.start())]
        elif not depth:
            words.append(token)
    folded = [word[0].casefold() for word in words]
    if folded[:1] != ["select"] or "from" not in folded[:-1]:
        return select, []
    named = folded.index("from") + 1
    names, clauses = [words[named][0]], list(zip(folded, words, strict=True))[named + 1 :]
    end = next((word.start() for text, word in clauses if text in _AFTER_WHERE), len(select))
    where = next((word.end() for text, word in clauses if text == "where"), None)
    head = f"{select[:where]} ({select[where:end].strip()}) AND" if where else f"{select[:end].rstrip()} WHERE"
    select = f"{head} IsDeleted = false {select[end:]}".rstrip()
    for start, stop in reversed([span for span in brackets if span[0] < words[named].start()]):
        inner, inner_names = _undeleted(select[start:stop])
        select, names = select[:start] + inner + select[stop:], names + inner_names
    return select, names
