"""Takes apart the SQL with which a database spells its own definitions."""

import re
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise

_NAME = r'"(?:[^"]|"")*"|[^\W\d][\w$]*'
_COMMENT = r"/\*.*?(?:\*/|\Z)|--[^\n]*"
_PLAIN = r"'(?:[^']|'')*'"
_TOKENS = {
    "postgres": re.compile(rf"{_PLAIN}(?:::regclass)?|(?:{_NAME})(?:\.(?:{_NAME}|[-+*/<>=~!@#%^&|`?]+))?|::|\S"),
    "sqlite": re.compile(rf"{_COMMENT}|{_PLAIN}|`(?:[^`]|``)*`|\[[^\]]*\]?|{_NAME}|\S", re.DOTALL),
    "mysql": re.compile(rf"/\*.*?(?:\*/|\Z)|'(?:[^'\\]|\\.|'')*'?|`(?:[^`]|``)*`|{_NAME}|\S", re.DOTALL),
}
_TOKENS["mariadb"] = _TOKENS["mysql"]
_QUALIFIED = re.compile(rf"({_NAME})\.(.+)", re.DOTALL)


def unquoted(name: str) -> str:
    mark = name[:1]
    return name[1:-1] if mark == "[" else name[1:-1].replace(mark * 2, mark) if mark and mark in "\"`'" else name


def is_comment(token: str) -> bool:
    return token.startswith(("/*", "--"))


def columns_in(sql: str, dialect: str, columns: Collection[str]) -> set[str]:
    """Those of the columns that the SQL names. A function or a type of the same name does not count."""
    tokens = ["", *_TOKENS[dialect].findall(sql), ""]
    named = {
        unquoted(token).casefold()
        for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False)
        if before != "::" and not token.startswith("'") and (after != "(" or token.startswith(("`", '"')))
    }
    return {column for column in columns if column.casefold() in named}


def split_name(qualified: str) -> tuple[str, str]:
    """The schema and the name, without their quotes."""
    parts = _QUALIFIED.fullmatch(qualified)
    return (unquoted(parts[1]), unquoted(parts[2])) if parts else ("", unquoted(qualified))


def qualified_names(sql: str) -> list[str]:
    """Without a search path, PostgreSQL puts a schema before the name of all that is not built in."""
    return [name for token in _TOKENS["postgres"].findall(sql) if (name := _qualified(token))]


def with_names(sql: str, new_name: Callable[[str], str]) -> str:
    """With each of its `qualified_names` replaced."""

    def replaced(token: re.Match[str]) -> str:
        if not (name := _qualified(token[0])):
            return token[0]
        return "'{}'::regclass".format(new_name(name).replace("'", "''")) if token[0][0] == "'" else new_name(name)

    return _TOKENS["postgres"].sub(replaced, sql)


def _qualified(token: str) -> str | None:
    if token.endswith("'::regclass"):
        token = unquoted(token.removesuffix("::regclass"))
    return token if _QUALIFIED.fullmatch(token) else None


def atoms(sql: str, dialect: str) -> Iterator[tuple[str, int]]:
    """Its tokens, each with its place. All that stands in a pair of brackets is one."""
    depth = start = 0
    for token in _TOKENS[dialect].finditer(sql):
        start = start if depth else token.start()
        depth += (token[0] == "(") - (token[0] == ")")
        if not depth:
            yield sql[start : token.end()], start


def items_of(create_table: str, dialect: str) -> tuple[list[str], str]:
    """The columns and constraints of a CREATE TABLE, and what follows them."""
    listed, start = next(((atom, at) for atom, at in atoms(create_table, dialect) if atom[0] == "("), ("()", 0))
    inner = listed[1:-1]
    commas = [-1, *(at for atom, at in atoms(inner, dialect) if atom == ","), len(inner)]
    items = [inner[after + 1 : before].strip() for after, before in pairwise(commas)]
    return list(filter(None, items)), create_table[start + len(listed) :].strip()


def clauses(item: str, dialect: str, openers: Collection[str]) -> list[tuple[str, str]]:
    """Cuts it before each of these keywords, and gives each with the text after it. The first has no keyword."""
    found: list[tuple[str, int, int]] = [("", 0, 0)]
    before = ""
    for atom, at in atoms(item, dialect):
        if is_comment(atom):
            continue
        if atom.upper() in openers and before not in ("DEFAULT", "SET", "ALWAYS"):
            found.append((atom.upper(), at + len(atom), at + len(atom)))
        else:
            found[-1] = (*found[-1][:2], at + len(atom))
        before = atom.upper()
    return [(keyword, item[start:end].strip()) for keyword, start, end in found]
