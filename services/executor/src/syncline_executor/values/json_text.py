"""Works on JSON as text, because DuckDB's JSON functions pass every number through a double."""

from syncline_executor.values.sql import case, contains, each, literal, matches, replaced

STRING = r'"(?:[^"\\]|\\.)*"'
_TOKEN = rf'{STRING}|-?\d[\d.eE+-]*|[^"\d-]+|-'
_IS_NUMBER = matches("__token", r"-?\d.*")


def _by_token(json: str, body: str) -> str:
    return f"array_to_string({each(f'regexp_extract_all({json}, {literal(_TOKEN)})', '__token', body)}, '')"


def is_valid(text: str) -> str:
    """DuckDB also accepts NaN, Infinity and trailing commas, which other systems do not."""
    lax = r"(?i),\s*[\]}]|nan|inf"
    outside_strings = f"NOT {contains(replaced(text, STRING, '0'), lax)}"
    return case((f"NOT json_valid({text})", "false"), (contains(text, lax), outside_strings), otherwise="true")


def compact(json: str) -> str:
    return replaced(json, rf"({STRING})|\s+", r"\1")


def with_long_numbers_quoted(json: str) -> str:
    """Numbers that a double would change become strings, as do NaN and Infinity."""
    risky = r"[\d.]{16}|\d[eE][+-]?\d{3}"
    safe_integer = matches("__token", r"-?\d+") + f" AND TRY_CAST(ltrim(__token, '-') AS BIGINT) <= {2**53}"
    token = case(
        (safe_integer, "__token"),
        (f"{_IS_NUMBER} AND {contains('__token', risky)}", """'"' || __token || '"'"""),
        otherwise="__token",
    )
    quoted = case((contains(json, risky), _by_token(json, token)), otherwise=json)
    special = replaced(quoted, rf"({STRING})|(-?Infinity|NaN)", r"\1" + "\x01" + r"\2" + "\x01")
    unmarked = f"""replace(replace({special}, chr(1) || chr(1), ''), chr(1), '"')"""
    return case((contains(json, "Infinity|NaN"), unmarked), otherwise=quoted)


def items(array: str) -> str:
    """The JSON text of each item of a valid array. Numbers travel through DuckDB's parser as marked strings."""
    token = case(
        (_IS_NUMBER, """'"#' || __token || '"'"""),
        ("""starts_with(__token, '"')""", """'"$' || substr(__token, 2)"""),
        otherwise="__token",
    )
    unmarked = replaced("CAST(__marked AS VARCHAR)", r'"#([^"]*)"|(")\$((?:[^"\\]|\\.)*")', r"\1\2\3")
    return each(f"json_extract(TRY_CAST({_by_token(array, token)} AS JSON), '$[*]')", "__marked", unmarked)


def unwrapped(json: str) -> str:
    """A string's content, NULL for null, and any other value's own text."""
    return case(
        (matches(json, r"\s*null\s*"), "NULL"),
        (contains(json, r'^\s*"'), f"json_extract_string(TRY_CAST({json} AS JSON), '$')"),
        otherwise=json,
    )
