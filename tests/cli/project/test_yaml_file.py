import pytest

from syncline.project.yaml_file import MAX_BYTES, read_yaml


@pytest.fixture
def read(tmp_path):
    def read(text, **variables):
        (tmp_path / "a.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_yaml(tmp_path, "a.yaml", variables)

    return read


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("7", 7),
        ("-1.5", -1.5),
        ("true", True),
        ("null", None),
        ("'7'", "7"),
        ("!!str 7", "7"),
        *(
            (text, text)
            for text in [
                "007",
                "1.10",
                "0x10",
                "0o7",
                "1e3",
                "1_000",
                "+49",
                ".inf",
                "2026-01-02",
                "08:00",
                "no",
                "on",
                "NO",
                "=",
                "12345678901234567.89",
            ]
        ),
    ],
)
def test_a_value_is_never_altered(read, typed, expected):
    value = read(f"a: {typed}").content["a"]
    assert (value, type(value)) == (expected, type(expected))


def test_keys_stay_text(read):
    assert list(read("007: a\n7: b\nnull: c\ntrue: d").content) == ["007", "7", "null", "true"]


@pytest.mark.parametrize("secret", ["a: b\nc: [d", "007", "${OTHER}", r"\1 #x", "*alias"])
def test_a_variable_is_filled_in_as_text_and_never_read_as_yaml(read, secret):
    file = read("url: ${SECRET}\nlist: ['x${SECRET}']", SECRET=secret)
    assert file.content == {"url": secret, "list": [f"x{secret}"]}


def test_a_doubled_dollar_and_a_comment_need_no_variable(read):
    file = read("a: $${NAME} $1 # ${OTHER}")
    assert (file.content, file.faults) == ({"a": "${NAME} $1"}, [])


def test_aliases_and_merges_are_spelled_out(read):
    content = read("a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}\nc: *a").content
    assert content == {"a": {"x": 1, "y": 2}, "b": {"x": 1, "y": 3}, "c": {"x": 1, "y": 2}}


def test_a_missing_key_has_the_line_of_what_should_hold_it(read):
    file = read("\ufeffa: 1\r\nb:\r\n  c:\r\n    - x\r\n    - y\r\n")
    assert [file.line_of(place) for place in (["b", "c", 1], ["b", "c"], ["b", "z"], ["z"])] == [5, 3, 2, 1]


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("variables", "expected"), [({}, "db:-5432/a"), ({"A": ""}, "db:-5432/a"), ({"A": "other"}, "other/a")]
)
def test_a_default_stands_in_for_a_variable_that_is_unset_or_empty(read, variables, expected):
    file = read("a: ${A:-db:-5432}/a\nb: ${B:-}\nc: $${A:-x}", **variables)
    assert (file.content, file.faults) == ({"a": expected, "b": "", "c": "${A:-x}"}, [])


FAULTS = {
    "doubled key": ("a: 1\nb: 2\na: 3", 'a.yaml:3: "a" is already set on line 1'),
    "unset variable": ("a: 1\nb: ${NOPE}", "a.yaml:2: ${NOPE} is not set"),
    "shell's other forms": ("a: ${A:?canary}", "a.yaml:1: only a name"),
    "braces in a default": ("a: ${A:-{canary}}", "a.yaml:1: only a name"),
    "tab": ("a:\n\tb: canary", "a.yaml:2: this is not valid YAML"),
    "open quote": ('a: 1\nb: "canary\n', "from line 2"),
    "password with a star": ("a: *canary", "undefined alias"),
    "password with a bang": ("a: !canary", "tags are not read"),
    "python tag": ("a: !!python/name:os.getcwd", "tags are not read"),
    "unquoted parameter": ("a: {{ canary }}", "a key must be text"),
    "two documents": ("a: 1\n---\nb: 2", "a.yaml:2: this is not valid YAML"),
    "list": ("- a", "must hold `key: value`"),
    "latin-1": (b"a: 1\nb: Gr\xf6\xdfe", "a.yaml:2: this is not UTF-8"),
    "nul": ("a: \0", "control character"),
    "deep": ("a: " + "[" * 60 + "]" * 60, "levels deep"),
    "very deep": ("a:\n" + "- " * 5000, "levels deep"),
    "brackets without end": ("a: 1\nb: " + "{" * 5000, "a.yaml:2: this is nested more than 50 levels deep."),
    "many values": ("a: [" + "0," * 50_000 + "]", "a.yaml:1: this has more than 50,000 values."),
    "blank start of a block": ("a: |\n \n    canary", "a.yaml:3: this block of text begins with a line"),
    "half of a character": ('a: 1\nb: "canary\\ud83d"', "a.yaml:2: a \\u escape names half"),
    "alias of itself": ("a: &a [*a]", "alias holds itself"),
    "merge of itself": ("a: &a {<<: *a}", "alias holds itself"),
    "alias bomb": (ALIAS_BOMB, "aliases spelled out"),
    "large": ("#" * (MAX_BYTES + 1), "larger than"),
}


@pytest.mark.parametrize(("text", "message"), FAULTS.values(), ids=FAULTS)
def test_a_bad_file_gets_one_fault_that_repeats_no_value(read, text, message):
    [fault] = read(text).faults
    assert message in str(fault)
    assert "canary" not in str(fault)


@pytest.mark.parametrize(
    ("text", "line", "column"),
    [
        ("a:\n~~b: canary", 2, 1),
        ("a:\n  b: 1\n ~c: canary", 3, 2),
        ("a:~canary", 1, 3),
        ("a: 1\nb:~canary\nc: 2", 2, 3),
        ("a:\n  b:~canary", 2, 5),
        ("a:\n  -~canary", 2, 4),
        ("a: ~canary", 1, 4),
        ("a: canary~", 1, 10),
        ("a: canary~# why", 1, 10),
        ("a: 'canary'~", 1, 12),
        ("a: {b:~canary}", 1, 7),
        ("a: [b,~canary]", 1, 7),
        ("a: 1\n~\nb: canary", 2, 1),
    ],
)
def test_a_no_break_space_in_place_of_a_space_is_named(read, text, line, column):
    [fault] = read(text.replace("~", "\u00a0")).faults
    assert str(fault).startswith(f"a.yaml:{line}: column {column} has a no-break space (U+00A0)")
    assert "canary" not in str(fault)


@pytest.mark.parametrize("text", ["a: 5~kg", "a~b: c", "a: '~b:~'", "a: b #~c:~", "a: |\n  ~b:~c", "a: Note:~f(b,~c)"])
def test_a_no_break_space_inside_a_text_is_kept(read, text):
    assert read(text.replace("~", "\u00a0")).faults == []


def test_two_escapes_make_one_character_as_in_json(read):
    assert read(r'"\ud83d\ude00": "a\ud83d\ude00"').content == {"😀": "a😀"}
