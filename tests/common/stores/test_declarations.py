"""No query stands outside a store, and every store says what becomes of its documents."""

import ast
import inspect
import re
from pathlib import Path

import pytest

from syncline_common.stores import mongo
from syncline_common.stores.store import Backup, Erasure, Store, declared
from syncline_scheduler.stores import all_stores

ROOT = Path(__file__).parents[3]
QUERYING = re.compile(
    r"find_one\w*|(insert|update|delete|replace)_(one|many)|bulk_write|count_documents|get_collection"
    r"|_docs|_blocking"
)
OF_THE_INSTALLATION = {"installation", "keyring", "pools", "tombstones"}
CLEANS_UP = {"log_slots"}
"""An executor deletes its documents, once it has undone in a foreign system what they stand for."""


def ways_into_mongo(source, own_stores=()):
    """The lines that reach a collection other than through a store, and outside a store's module, that query."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        if not isinstance(node, ast.Attribute | ast.Subscript):
            continue
        taken = node.attr if isinstance(node, ast.Attribute) else ast.unparse(node.slice)
        # `execute` and `sql` are DuckDB's, which some code calls `db` too.
        harmless = ["client", "delegate", "name", "execute", "sql", *(f"{store}.name" for store in own_stores)]
        from_database = getattr(node.value, "id", getattr(node.value, "attr", "")) in ("db", "_db")
        if (from_database and taken not in harmless) or (not own_stores and QUERYING.fullmatch(taken)):
            found.add(node.lineno)
    return sorted(found)


@pytest.mark.parametrize(
    ("source", "own_stores", "caught"),
    [
        ("runtime.db.runs.find({})", (), True),
        ("self._db['new']", (), True),
        ("Runs(db)._docs.find({})", (), True),
        ("anything.update_one({}, {})", (), True),
        ("self._db.tasks.find({})", ["Runs"], True),
        ("db[Tasks.name]", ["Runs"], True),
        ("self._docs.update_one({}, {})", ["Runs"], False),
        ("Runs(runtime.db).get(text.find('x'))", (), False),
    ],
)
def test_the_search_for_queries_finds_each_way_to_one(source, own_stores, caught):
    assert bool(ways_into_mongo(source, own_stores)) == caught


def test_no_query_stands_outside_a_store():
    """So no undeclared collection can be reached. A connector's MongoDB, and the demo's shop, are foreign systems."""
    plumbing = {Path(inspect.getfile(each)) for each in (Store, mongo)}
    sources = {path for folder in ("libs/common", "services", "cli") for path in (ROOT / folder).rglob("*.py")}
    stores, found = {}, []
    for store in (each for leaf in all_stores() for each in leaf.__mro__ if issubclass(each, Store)):
        stores.setdefault(Path(inspect.getfile(store)), []).append(store.__name__)
    assert stores.keys() | plumbing <= sources
    for path in sorted(sources - plumbing - {ROOT / "cli/src/syncline/demo/orders.py"}):
        if re.search(rf"db\b|{QUERYING.pattern}", text := path.read_text()):
            found += [f"{path.relative_to(ROOT)}:{line}" for line in ways_into_mongo(text, stores.get(path, ()))]
    assert found == [], "Give the collection's store a method for this."


def test_a_collection_has_one_store():
    names = [store.name for store in all_stores()]
    assert len(names) == len(set(names))


def test_a_store_that_leaves_a_question_open_is_refused():
    answers = {"name": "new", "indexes": [], "backup": Backup.FIRST, "sealed": [], "deleted_with": ["task"]}
    with pytest.raises(TypeError, match="must declare: erasure"):
        type("New", (Store,), answers)
    with pytest.raises(TypeError, match="must have both"):
        type("New", (Store,), answers | {"erasure": Erasure.BY_KEY})


@pytest.mark.parametrize("store", all_stores(), ids=lambda store: store.name)
def test_a_declaration_fits_its_documents(store):
    fields = getattr(store._model, "model_fields", None)
    assert bool(store.deleted_with) != (store.name in OF_THE_INSTALLATION | CLEANS_UP), (
        "It would outlive its workspace."
    )
    assert store.erasure is not Erasure.BY_KEY or store in declared(), "An executor cannot reach it."
    assert not (store.sharded and any(index.document.get("unique") for index in store.indexes))
    if fields and store.deleted_with:
        assert set(store.sealed) <= fields.keys()
        assert ("task" in store.deleted_with) == ("task_uid" in fields)
        if "task_uid" not in fields or fields["task_uid"].annotation is not str:
            assert "workspace" in store.deleted_with
