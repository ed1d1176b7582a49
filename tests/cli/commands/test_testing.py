"""`syncline test`. No channel here exists, and none has its variables."""

import pytest

from syncline.testing.comparing import agrees
from syncline.testing.literals import Unquoted

ENDS = "source: {channel: erp, object: items}\ndestination: {channel: shop, object: products}\n"
FROM_CSV = ENDS.replace("erp, object: items", "supplier, object: list.csv")


@pytest.fixture
def project(tmp_path):
    def write(task, test, **others):
        files = {f"channels/{name}": "type: postgres\nurl: ${UNSET_URL}" for name in ("erp", "shop")}
        files |= {"channels/supplier": "type: files\nurl: ./nowhere", "syncline": "timezone: Europe/Berlin"}
        files |= {f"tasks/{name}": text for name, text in (others | {"prices": task}).items()}
        for name, text in (files | {"tests/one": f"task: prices\n{test}"}).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / f"{name}.yaml").write_text(text)
        return tmp_path

    return write


def test_the_test_that_init_writes_passes_until_the_mapping_changes(syncline, tmp_path):
    syncline("init", tmp_path)
    assert "1 passed, 0 failed" in syncline("test", tmp_path).out
    task = tmp_path / "tasks/products-import.yaml"
    task.write_text(
        task.read_text().replace("1.19", "1.2").replace("price > 0", "price > -5").replace("name: n", "title: n")
    )
    assert syncline("test", tmp_path, code=1).out.splitlines()[1:-1] == [
        "  tests/products-import.yaml:8: record 1",
        '    - name: "Stool"',
        '    - price: "11.90"',
        '    + price: "12.00"',
        '    + title: "Stool"',
        "  tests/products-import.yaml:9: record 2",
        "    - failed: check_failed",
        '    + {"sku":"B","title":"Lamp","price":"-1.2"}',
    ]
    assert not (tmp_path / ".syncline").exists()


PASSING = {
    "every fate": (
        ENDS + "key: id\nwhere: id <> 2\ndelete_when: gone\nmapping: {id: id, n: 'cast(n as int)'}\nmask: [n]",
        "given: [{id: 1, n: '7', gone: false}, {id: 2}, {id: 3, gone: true}, {id: 4, n: x}, {id: null, n: '1'},"
        " {id: 5, n: '1'}, {id: 5, n: '2'}, {id: 1, n: '7', gone: false}]\n"
        "expect: [{id: 1, n: 7}, skipped, removed, {failed: expression_failed}, {failed: empty_key},"
        " {failed: duplicate_key}, {failed: duplicate_key}, skipped]",
    ),
    "a database's types and default key": (
        ENDS + "mapping: {id: id, gross: net * 2, due: day + 1, seen: now(), code: code, utc: ts}",
        "given: [{id: 1, net: 10.50, day: 2026-01-31, code: 007, ts: 2026-01-01T10:00:00+02:00}]\nignore: [seen]\n"
        "expect: [{id: 1, gross: 21, due: 2026-02-01, code: '007', utc: 2026-01-01T08:00:00Z}]",
    ),
    "parameters and references": (
        ENDS.replace("items", "'items_{{ region }}'") + "key: id\nparams: {rate: 1}\nloop_by: day\n"
        "mapping: {id: id, n: 'id * {{ rate }}', brand: \"ref('brand', b, 2)\"}",
        "params: {rate: 3}\nrefs: {brand: {'[\"acme\", 2]': 70}}\ngiven: [{id: 2, b: acme}, {id: 3, b: other}]\n"
        "expect: [{id: 2, n: 6, brand: 70}, {failed: missing_reference}]",
    ),
    "a reference to its own type": (
        ENDS + "key: id\nmapping: {id: id, parent: \"ref('products', up)\"}",
        "refs: {products: {9: 90}}\ngiven: [{id: 1, up: 9}]\nexpect: [{id: 1, parent: 90}]",
    ),
    "checks with previous": (
        FROM_CSV.replace("list.csv", "list.csv, types: {price: decimal}")
        + "key: sku\nchecks: ['previous.price is null or price < previous.price * 2', previous.name.lower() is null]",
        "previous: [{sku: A, price: 10.00}, {sku: B, price: 1}, {sku: D, name: Desk}]\n"
        "given: [{sku: A, price: 11}, {sku: B, price: 11}, {sku: C, price: 11}, {sku: D, price: 11}]\n"
        "expect: [{sku: A, price: 11}, {failed: check_failed}, {sku: C, price: 11}, {failed: check_failed}]",
    ),
    "children of an update": (
        ENDS.replace("products", "products, action: update")
        + "key: id\nmapping: {id: id}\nchildren: {lines: {items: lines, parent: [order_id]}}",
        "given: [{id: 1, lines: [{sku: A, qty: 2}]}]\nexpect: [{id: 1, lines: [{sku: A, qty: 2}]}]",
    ),
    "a file without a key": (
        "source: {channel: erp, object: items}\ndestination: {channel: supplier, object: out.csv}\nchecks: [a > 0]",
        "given: [{a: 1}, {a: 1}, {a: 0}]\nexpect: [{a: 1}, {a: 1}, {failed: check_failed}]",
    ),
    "a transform, in any order": (
        ENDS + "key: g\ntransform: 'SELECT g, sum(n) AS n FROM source GROUP BY g'",
        "given: [{g: a, n: 1}, {g: b, n: 2}, {g: a, n: 3}]\nexpect: [{g: b, n: 2}, {g: a, n: 4}]",
    ),
}
BRANDS = ENDS.replace("products", "brands") + "record: brand\nkey: [name, n]"


@pytest.mark.parametrize("name", PASSING)
def test_records_meet_the_fate_of_a_real_run(syncline, project, name):
    assert syncline("test", project(*PASSING[name], brands=BRANDS, broken="${UNSET}: ["), "--json").json["passed"] == 1


def test_a_csv_source_gives_text_so_that_a_missing_type_fails_as_it_would_for_real(syncline, project):
    folder = project(
        FROM_CSV + "key: id\nmapping: {id: id, n: n * 2}", "given: [{id: 1, n: 2}]\nexpect: [{id: 1, n: 4}]"
    )
    assert syncline("test", folder, "--json", code=1).json["items"][0]["error"]["code"] == "invalid_task"


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ("given: [{id: 1}, {id: 2}]\nexpect: [skipped]", "one.yaml:3: expect: this needs one entry for each of the 2"),
        ("given: [{id: 1}]\nexpect: [{failed: check_faild}]", 'Did you mean "check_failed"?'),
        ("given: [{id: 1}]\nexpect: [failed]", "expect.0: write the fields as"),
        ("given: []\nexpect: []", "one.yaml:2: given:"),
        ("given: [{id: 1}]\nexpected: [skipped]", 'Did you mean "expect"?'),
        ("given: [{id: 1}]\nexpect: [skipped]\nparams: {rate: 1}", "params.rate: prices does not use this"),
        ("given: [{id: 1}]\nexpect: [skipped]\nrefs: {brand: {a: 1}}", 'no task makes "brand"'),
    ],
)
def test_a_test_that_could_check_nothing_is_refused_with_its_line(syncline, project, test, message):
    assert message in syncline("test", project(ENDS + "key: id", test), code=1).err


def test_having_no_test_is_not_a_success(syncline, project):
    assert "has no test of other" in syncline("test", project(ENDS, ""), "--task", "other", code=2).err


@pytest.mark.parametrize(
    ("expected", "actual", "same"),
    [
        (Unquoted("11.9"), "11.90", True),
        ("11.9", "11.90", False),
        (Unquoted("7"), "007", False),
        (Unquoted("007"), 7, False),
        (Unquoted("1"), True, False),
        (Unquoted("True"), True, True),
        (None, "", False),
        ("null", None, False),
        (Unquoted("2026-01-02 00:00:00"), "2026-01-02", False),
        ([Unquoted("1")], [1, 2], False),
        ({"a": None}, {}, False),
    ],
)
def test_values_agree_by_spelling_and_unquoted_numbers_by_value(expected, actual, same):
    assert agrees(expected, actual) is same


LOOKS_UP = (
    ENDS + "key: id\nlookups:\n  rate: {channel: erp, object: rates, on: {code: currency}}\n"
    "  lines: {channel: supplier, object: lines.csv, on: id, many: true, optional: true, types: {qty: integer}}\n"
    "  vat: {values: [{currency: USD, share: 0.10}], on: currency}\n"
    "mapping: {id: id, price: net * rate.factor * (1 + vat.share), qty: list_sum(lines.qty)}\n"
    "checks: [previous.price is null or price > previous.price * rate.factor]"
)


@pytest.mark.parametrize(("lines", "qty"), [("[{id: 1, qty: 2}, {id: 1, qty: 3}]", "5"), ("[]", "null")])
def test_lookups_have_the_rows_that_the_test_gives(syncline, project, lines, qty):
    test = (
        "given: [{id: 1, net: 10, currency: USD}, {id: 2, net: 1, currency: CHF}]\n"
        f"lookups: {{rate: [{{code: USD, factor: 0.50}}], lines: {lines}}}\n"
        f"expect: [{{id: 1, price: 5.5, qty: {qty}}}, {{failed: missing_reference}}]"
    )
    assert "1 passed" in syncline("test", project(LOOKS_UP, test)).out


def test_a_test_without_the_rows_of_a_lookup_is_refused(syncline, project):
    told = syncline("test", project(LOOKS_UP, "given: [{id: 1}]\nexpect: [skipped]\nlookups: {rat: []}"), code=1).err
    assert 'Did you mean "rate"?' in told
    assert "give the rows of lines" in told
