import sys

from syncline_executor.functions import calls

LOUD = """
@syncline.function
def loud(text: str) -> str:
    note(text)
    if text == "bad":
        raise ValueError(f"{text[::-1]} is no name")
    return text.upper()
"""
NAMES = {"sku": "sku", "name": "loud(name)"}


def names(bench):
    return dict(bench.shop.rows("select sku, name from products"))


def messages(bench, run):
    return {failure["key"]: failure["message"] for failure in bench.listed(run)}


def test_function_runs_once_for_each_changed_row_and_for_all_after_a_change_of_the_code(bench, write, noted):
    bench.products()
    write(LOUD)
    bench.task(mapping=NAMES, checks=["loud(sku) <> ''"], where="loud(name) <> 'SKIP'")
    bench.file("sku,name", "1,a", "2,b", "3,skip")
    assert bench.did()["created"] == 2
    assert noted() == ["1", "2", "3", "a", "b", "skip"]
    bench.file("sku,name", "1,a", "2,c", "3,skip")
    assert bench.did()["modified"] == 1
    assert noted() == ["2", "c"]
    assert "modified" not in bench.did() and noted() == []

    write(LOUD.replace("text.upper()", "text.upper().replace('C', 'Z')"))
    assert bench.did()["modified"] == 1
    assert names(bench) == {"1": "A", "2": "Z"}
    noted()
    bench.file("sku,name", "1,a", "2,c", "3,skip", "4,d")
    assert bench.did()["created"] == 1
    assert noted() == ["4", "d"]


def test_task_with_children_calls_it_only_for_changed_rows_and_misses_no_changed_item(bench, write, noted):
    bench.products("create table tags (product integer, tag text)")
    write(LOUD + LOUD.replace("loud", "quiet").replace("note(text)", "").replace("upper", "lower"))
    tags = {"items": "string_split(tags, '|')", "parent": "product", "mapping": {"tag": "quiet(item)"}}
    bench.task(mapping=NAMES, children={"tags": tags})
    bench.file("sku,name,tags", "1,a,X|Y", "2,b,Z")
    assert bench.did() == {"created": 2} and noted() == ["a", "b"]
    bench.file("sku,name,tags", "1,a,X|Y", "2,b,W")
    assert bench.did() == {"modified": 1, "neutral": 1} and noted() == ["b"]
    tags["mapping"] = {"tag": "replace(quiet(item), 'x', 'v')"}
    bench.task(mapping=NAMES, children={"tags": tags}, on_mapping_change="changed_only")
    assert bench.did() == {"modified": 1, "neutral": 1}
    assert bench.shop.rows("select tag from tags order by 1") == [("v",), ("w",), ("y",)]
    bench.file("sku,name,tags", "1,a,X|Y", "2,b,bad")
    assert list(messages(bench, bench.run())) == ["2"]


def test_change_of_a_data_file_reaches_rows_behind_the_cursor(bench, write, tmp_path):
    bench.products("create table items (sku text primary key, name text, changed int)")
    bench.shop.run("insert into items values ('1', 'a', 1), ('2', 'b', 2), ('3', 'c', 3)")
    write("""
        WORDS = dict(line.split() for line in open("words.txt"))
        @syncline.function
        def loud(text: str) -> str:
            return WORDS.get(text, text)
    """)
    (tmp_path / "functions/words.txt").write_text("a A")
    bench.task(source={"channel": "shop", "object": "items", "cursor": {"field": "changed"}}, mapping=NAMES)
    assert bench.did()["created"] == 3
    assert bench.run().counts.read < 3
    (tmp_path / "functions/words.txt").write_text("a Z")
    assert bench.did() == {"modified": 1, "neutral": 2}
    assert bench.run().counts.read < 3
    assert names(bench) == {"1": "Z", "2": "b", "3": "c"}


def test_exception_fails_its_record_alone_unless_the_expression_avoids_or_catches_it(bench, write):
    bench.products()
    write(LOUD)
    bench.file("sku,name", "1,a", "2,bad", "3,")
    failing = {"2": 'mapping.name cannot be computed, where name is "bad". '}
    failing["2"] += "loud() raised ValueError at functions/own.py:6: dab is no name."
    for number, (expression, failures) in enumerate(
        [
            ("coalesce(name.loud(), 'none')", failing),
            ("list_transform([name, 'x'], lambda it: LOUD(it))[1]", failing),
            ("CASE WHEN name <> 'bad' THEN loud(name) END", {}),
            ("coalesce(TRY(loud(name)), 'none')", {}),
        ]
    ):
        bench.task(f"t{number}", mapping={"sku": "sku", "name": expression})
        assert messages(bench, bench.run(f"t{number}")) == failures, expression
    assert names(bench) == {"1": "A", "2": "none", "3": "none"}


def test_masked_value_is_neither_told_nor_printed(bench, write, capfd):
    bench.products()
    write(LOUD.replace("note(text)", "print('seen', text)"))
    bench.file("sku,name", "1,bad")
    bench.task(mapping=NAMES, mask=["name"])
    (message,) = messages(bench, bench.run()).values()
    assert message.endswith("loud() raised ValueError at functions/own.py:6.") and "bad" not in message
    assert "seen" not in "".join(capfd.readouterr())
    bench.task("open", mapping=NAMES)
    bench.run("open")
    assert tuple(capfd.readouterr()) == ("", "seen bad\n")


def test_call_that_hangs_or_crashes_fails_its_record_and_many_end_the_run(bench, write, monkeypatch):
    bench.products()
    write("""
        import os, signal, sys
        @syncline.function(timeout=3600)
        def loud(text: str) -> str:
            if text == "hangs":
                assert 3599 < signal.getitimer(signal.ITIMER_REAL)[0] < 3601
                signal.setitimer(signal.ITIMER_REAL, 0.001)  # the hour is over
                sum(range(10**15))
            return os._exit(3) if text == "dies" else sys.exit() if text == "exits" else text.upper()
    """)
    bench.file("sku,name", "1,a", "2,hangs", "3,dies", "4,exits", "5,b")
    bench.task(mapping=NAMES)
    causes = {key: message.partition("loud() ")[2] for key, message in messages(bench, bench.run()).items()}
    assert causes == {
        "2": "took more than 3600 s.",
        "3": "ended its process (exit status 3).",
        "4": "raised SystemExit at functions/own.py:9.",
    }
    assert names(bench) == {"1": "A", "5": "B"}
    monkeypatch.setattr(calls, "MOST_DEATHS", 2)
    error = bench.run().error
    assert error.code == "function_failed" and "2 such calls end a run" in error.message


def test_arrow_function_gets_batches_and_still_fails_one_record(bench, write, noted):
    bench.products()
    write("""
        import pyarrow as pa, pyarrow.compute as pc
        @syncline.function
        def halved(cents: pa.StringArray, net: pa.Decimal128Array) -> pa.DoubleArray:
            note(len(cents))
            return pc.add(pc.divide(cents.cast("float64"), 2), net.cast("float64"))
    """)
    bench.file("sku,cents,net", *(f"{n},{'x' if n == 7 else n},0.5" for n in range(50)), "50,,1")
    bench.task(source={"types": {"net": "decimal"}}, mapping={"sku": "sku", "price": "halved(cents, net)"})
    (message,) = messages(bench, bench.run()).values()
    assert 'cents is "x"' in message and "halved() raised ArrowInvalid" in message
    assert bench.shop.rows("select count(*), sum(price) from products") == [(50, (sum(range(50)) - 7) / 2 + 24.5)]
    assert max(map(int, noted())) >= 50


def test_transform_calls_functions_and_fails_as_a_whole(bench, write):
    bench.products()
    write(LOUD)
    bench.task(transform="SELECT sku, string_agg(loud(name), '' ORDER BY name) AS name FROM source GROUP BY sku")
    bench.file("sku,name", "1,a", "1,b")
    assert bench.did() == {"created": 1} and names(bench) == {"1": "AB"}
    write(LOUD.replace("text.upper()", "text * 2"))
    assert bench.did() == {"modified": 1} and names(bench) == {"1": "aabb"}
    bench.file("sku,name", "1,a", "1,bad")
    error = bench.run().error
    assert error.code == "function_failed" and "loud() raised ValueError at functions/own.py:6: dab" in error.message


def test_two_way_sync_follows_a_change_of_the_code(bench, write):
    bench.products("create table items (sku text primary key, name text)", "insert into items values ('1', 'a')")
    write(LOUD)
    ends = {"source": {"channel": "shop", "object": "items"}, "destination": {"action": "sync", "match": "sku"}}
    bench.task(**ends, mapping=NAMES, reverse_mapping={"sku": "sku", "name": "lower(loud(name))"})
    assert bench.did()["created"] == 1 and names(bench) == {"1": "A"}
    bench.shop.run("update products set name = 'B'")
    assert bench.did()["modified"] == 1 and bench.shop.rows("select name from items") == [("b",)]
    write(LOUD.replace("text.upper()", "text.upper() + '!'"))
    assert bench.did()["modified"] == 1 and names(bench) == {"1": "B!"}


def test_write_back_calls_functions_and_follows_a_change_of_the_code(bench, write):
    bench.products("create table items (sku text primary key, name text, label text)")
    bench.shop.run("insert into items (sku, name) values ('1', 'a'), ('2', 'bad')")
    write(LOUD)
    bench.task(
        source={"channel": "shop", "object": "items"},
        mapping={"sku": "sku", "name": "name"},
        write_back={"label": "loud(name)"},
    )
    (failure,) = bench.listed(bench.run())
    assert (failure["key"], failure["code"]) == ("2", "write_back_failed") and "loud() raised" in failure["message"]
    assert bench.shop.rows("select label from items order by sku") == [("A",), (None,)]
    write(LOUD.replace("text.upper()", "text * 2").replace('"bad"', '"worse"'))
    assert bench.did() == {"neutral": 2}
    assert bench.shop.rows("select label from items order by sku") == [("aa",), ("badbad",)]


def test_lookup_matches_on_a_functions_result_and_gives_it_arguments(bench, write):
    bench.products("create table words (code text, word text)", "insert into words values ('A', 'one'), ('AA', 'two')")
    write(LOUD)
    found = {"channel": "shop", "object": "words", "on": {"code": "loud(name)"}, "optional": True}
    bench.task(lookups={"found": found}, mapping={"sku": "sku", "name": "loud(found.word)"})
    bench.file("sku,name", "1,a", "2,bad", "3,b")
    ((key, message),) = messages(bench, bench.run()).items()
    assert key == "2" and message.startswith("lookups.found.on.code cannot") and "loud() raised" in message
    assert names(bench) == {"1": "ONE", "3": None}
    write(LOUD.replace("text.upper()", "text.upper() * 2"))
    assert bench.did()["modified"] == 1 and names(bench) == {"1": "TWOTWO", "3": None}


def test_name_that_is_unknown_or_ambiguous_fails_the_run_before_any_write(bench, write):
    bench.products()
    write(LOUD + LOUD.replace("loud", "reverse"))
    bench.file("sku,name", "1,a")
    for expression, told in {
        "louder(name)": "there is no function louder(). Did you mean loud()?",
        "reverse(name)": "functions/own.py: SQL has a function or a keyword of that name. Rename yours.",
        "loud(name, 1)": "It calls loud(text: str) -> str.",
    }.items():
        bench.task(mapping={"sku": "sku", "name": expression})
        error = bench.run().error
        assert error.code == "invalid_task" and error.message.endswith(told)
    assert names(bench) == {}
    assert getattr(sys.modules.get("numpy"), "__file__", "absent"), "the stand-in is gone"
