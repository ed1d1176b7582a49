"""A warm ledger answers from its index just what a scan would."""

from unittest.mock import patch

from syncline_executor.engine import open_engine, rows
from syncline_executor.ledger import index, merging
from syncline_executor.ledger.compaction import rewrite_pages
from syncline_executor.ledger.entry import Entry
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.ledger.update import Update
from syncline_executor.write.holders import Holders


def test_the_index_finds_what_a_scan_does_through_commits_and_rewrites(bench, tmp_path):
    def commit(numbers, link="", **fields):
        ledger.commit(Update.of([Entry(str(n), link=f"{link}{n}", **{"status": "synced"} | fields) for n in numbers]))

    def answers(*, warm):
        ledger.warm = warm
        found = rows(engine, f"FROM {ledger.of_keys('SELECT CAST(range AS VARCHAR) FROM range(0, 400, 3)')} ORDER BY 1")
        claims = [("x", "3"), ("y", "new6"), ("z", "6"), ("12", "12"), ("w", "nowhere")]
        return found, Holders(ledger).others(claims)

    bench.task()
    with (
        patch.object(index, "SMALLEST", 0),
        patch.object(merging, "ENTRIES_PER_PAGE", 50),
        open_engine(tmp_path, "256MB") as engine,
        Ledger(bench.claim(tmp_path), engine) as ledger,
    ):
        steps = [
            lambda: commit(range(300)),
            lambda: rewrite_pages(ledger),
            lambda: commit([6, 9, 330], "new"),
            lambda: commit([9, 15], status="erased"),
            lambda: rewrite_pages(ledger),
        ]
        for step in steps:
            step()
            assert answers(warm=True) == answers(warm=False)
        found, holders = answers(warm=True)
        assert len(found) == 99 and holders.keys() == {"x", "y"} and ledger.head.pages > 1
        assert ledger.with_links("SELECT '3'")
