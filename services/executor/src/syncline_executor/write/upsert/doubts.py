"""Settles writes that were begun and never confirmed, by looking in the destination.

They are looked up by the match values that were stored before the write, because the source may have moved
on since. Every record that a crash left in doubt is then open, so it is sent again; and it is looked at once
more in a later run, because the last write of an executor that was only paused may land after this look.
"""

from collections.abc import Mapping, Sequence

from syncline_executor.ledger.entry import Entry
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.ledger.update import Update
from syncline_executor.ledger.witnesses import are_kept
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.report import Report
from syncline_executor.values.masking import Masking
from syncline_executor.write.holders import Holders
from syncline_executor.write.proof import Prover
from syncline_executor.write.recorder import unknown_outcomes
from syncline_executor.write.upsert.locating import outcome_unknown

NO_MATCH = b"{}"


def settle_doubts(
    context: RunContext, ledger: Ledger, prover: Prover, masking: Masking, report: Report, *, again: bool = True
) -> int:
    """`again`: it is time for the second look, too."""
    holders, writer, settled = Holders(ledger), prover.writer, 0
    witnessed = are_kept(writer.description, context.task.transfer.match_fields)
    for entries in ledger.unsettled("intent IS NOT NULL" + " OR recheck IS NOT NULL" * again, size=5_000):
        stored = list({match for entry in entries for match in (entry.match, entry.recheck) if match})
        found = dict(zip(stored, prover.find(list(map(masking.from_ledger, stored))), strict=True))
        strays = _strays(entries, found, holders)
        alive = _alive(prover, [entry for entry in entries if entry.link is not None and entry.key in strays], found)
        after, unknown = [], []
        for entry in entries:
            if entry.link in alive and entry.key in strays:
                report.warn(f'The destination may hold the record "{entry.key}" twice, after an interrupted write.')
            adopted = strays[entry.key][0] if len(strays.get(entry.key, ())) == 1 and entry.link not in alive else None
            if context.task.transfer.destination.action == "append":
                # A message is simply sent again. A second look would only send it a third time.
                after.append(entry._replace(intent=None, owed=None, match=None))
                continue
            if (
                entry.intent == "create"
                and entry.match in (None, NO_MATCH)
                and not writer.description.idempotent_create
            ):
                unknown.append(entry._replace(recheck=None))
                continue
            one = _settled(entry, adopted)
            if witnessed and (landed := _landed(entry, one.link, found)):
                one = one._replace(witness=masking.from_ledger(landed))
            after.append(one)
        update = Update.of(after).plus(unknown_outcomes(context, unknown, outcome_unknown("its run was interrupted")))
        ledger.commit(update)
        holders.learn(update.entries)
        settled += len(entries)
    return settled


def _settled(entry: Entry, adopted: str | None) -> Entry:
    interrupted = entry.intent is not None and entry.open
    owed = entry.owed
    if adopted is not None and entry.link is None:
        owed = "created"
    elif owed == "created" and entry.link is None:
        owed = None
    return entry._replace(
        link=entry.link if adopted is None else adopted,
        open=entry.open or entry.recheck is not None,
        intent=None,
        owed=owed,
        match=None,
        recheck=(entry.match or NO_MATCH) if interrupted else None,
    )


def _strays(entries: Sequence[Entry], found: dict[bytes, Sequence[str]], holders: Holders) -> dict[str, list[str]]:
    """By key: what its stored match values find, and no entry links to."""
    claims = {
        (entry.key, link): None
        for entry in entries
        for match in (entry.match, entry.recheck)
        for link in found.get(match or b"", ())
        if link != entry.link
    }
    # Asked by link rather than by key, as one key may have found several.
    taken = set(holders.others([(f"\0{link}", link) for _, link in claims]))
    strays: dict[str, list[str]] = {}
    for key, link in claims:
        if f"\0{link}" not in taken:
            taken.add(f"\0{link}")
            strays.setdefault(key, []).append(link)
    return strays


def _alive(prover: Prover, entries: Sequence[Entry], found: Mapping[bytes, Sequence[str]]) -> set[str | None]:
    """The links that lead to their record, whether or not the write in doubt has landed."""
    proofs = prover.prove_entries(entries)
    pairs = zip(entries, proofs, strict=True)
    return {entry.link for entry, proof in pairs if proof == "holds" or _landed(entry, entry.link, found)}


def _landed(entry: Entry, link: str | None, found: Mapping[bytes, Sequence[str]]) -> bytes | None:
    """The match values of a write in doubt, if the counterpart at this link has them."""
    return next((match for match in (entry.match, entry.recheck) if match and link in found.get(match, ())), None)
