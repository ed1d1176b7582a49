"""Spares a run the parsing of those files of a glob whose records are all settled.

The ledger does not know which file a record came from. It keeps a tally for each file: the number of its rows, and a
checksum of their digests. A run reads the other files, and then has to prove two things, or else it reads all:

- The settled entries that no row accounts for add up to the tallies. So no record has left, none is due, and no key
  is both in a file that was read and in one that was not.
- The rows that were read lead to the same SQL as all rows did last time. Types and notation only ever widen as rows
  are added, so anything between the two leads to that SQL too.
"""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import xor
from typing import NamedTuple

from syncline_common.stores.ledger_heads import KnownFiles
from syncline_executor.engine import rows, scalar
from syncline_executor.ledger.due import Due
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.mapping.mapper import Mapper
from syncline_executor.plan.sifting import UNPARSED, Digests, settled
from syncline_executor.source.stage import Staged
from syncline_executor.values.digests import salt_of
from syncline_executor.values.sql import matches

FEWEST_FILES = 10
"""With fewer, keeping tallies costs about as much as it saves."""
MOST_FILES = 100_000
"""Their tallies must fit into the ledger's head."""
_WITH_A_COMMA = r"[^\pL,]*,[^.,\pL]*([eE][^\pL]+)?"
"""Takes in every number that may have a decimal comma."""
_STORED = struct.Struct("<16sQQ")


class Tally(NamedTuple):
    rows: int = 0
    checksum: int = 0


def tallies_of(signatures: Mapping[str, bytes], known: KnownFiles | None) -> dict[str, Tally]:
    """By name, for the files that are as they were."""
    stored = {signature: Tally(*tally) for signature, *tally in _STORED.iter_unpack(known.tallies if known else b"")}
    return {name: stored[signature] for name, signature in signatures.items() if signature in stored}


@dataclass(frozen=True)
class Parsed:
    """The files that were read. The mapper's query must have the checks, and the careful conversions, in it."""

    task: object
    staged: Staged
    mapper: Mapper
    digests: Digests
    ledger: Ledger
    due: Due

    @cached_property
    def shape(self) -> int | None:
        """A hash of all that the rows decide together. None if it need not hold for rows in between."""
        values, query = self.mapper.values, self.mapper.values.query
        computed = values.computed_numbers
        texts = [*self.staged.spool.text_columns, *(value.column for value in computed)]
        commas = " OR ".join(f"contains({text}, ',') AND {matches(text, _WITH_A_COMMA)}" for text in texts) or "false"
        # One more row can settle whether 1,234 is a thousand, and the next can unsettle it.
        if not values.notation.decimal and (
            any(value.type.id != "varchar" for value in computed)
            or scalar(query.engine, f"SELECT EXISTS (FROM {query.giving(commas)} WHERE {commas})")
        ):
            return None
        fields = [field.model_dump(mode="json") for field in self.staged.spool.fields]
        return salt_of(self.task, fields, self.digests.salt, query.over(query.whole), self.ledger.head.witnessed)

    def are_completed_by(self, unparsed: Mapping[str, Tally]) -> bool:
        """Leaves the keys of those files' records in the table UNPARSED."""
        if self.digests.salt not in self.ledger.head.salts:
            return False
        keys = f"(SELECT __key AS key FROM {self.mapper.query.giving('__key')})"
        engine, others = self.ledger.engine, f"FROM {self._settled} ANTI JOIN {keys} USING (key)"
        engine.execute(f"CREATE OR REPLACE TABLE {UNPARSED} AS {others}")
        (found,) = rows(engine, f"SELECT count(*), coalesce(bit_xor(hash(digest)), 0) FROM {UNPARSED}")
        counts, checksums = zip(*unparsed.values(), strict=True)
        return found == (sum(counts), reduce(xor, checksums))

    def tallies(self) -> dict[str, Tally]:
        """For the files in which every row is a settled record, with a key that no other row has."""
        listed = f"__origin, __key AS key, {self.digests.sql} AS digest"
        judged = (
            "SELECT __origin, s.digest, l.key IS NOT NULL AND count(*) OVER (PARTITION BY s.key) = 1 AS sound "
            f"FROM (SELECT {listed} FROM {self.mapper.query.giving(listed)}) s "
            f"LEFT JOIN {self._settled} l ON l.key = s.key AND l.digest = s.digest"
        )
        summed = f"SELECT __origin, count(*), bit_xor(hash(digest)), bool_and(sound) FROM ({judged}) GROUP BY 1"
        staged = self.staged
        tallies, flawed = dict.fromkeys(staged.items.values(), Tally()), set(staged.flawed)
        for origin, count, checksum, sound in rows(self.ledger.engine, summed):
            item = staged.items[staged.spool.origins[origin]]
            tallies[item] = Tally(tallies[item].rows + count, tallies[item].checksum ^ checksum)
            if not sound:
                flawed.add(item)
        return {item: tally for item, tally in tallies.items() if item not in flawed}

    @property
    def _settled(self) -> str:
        condition = settled(self.mapper.spec, self.due)
        return f"(SELECT key, digest FROM {self.ledger.sql} WHERE digest IS NOT NULL AND {condition})"


def known_files(shape: int, signatures: Mapping[str, bytes], tallies: Mapping[str, Tally]) -> KnownFiles:
    stored = (_STORED.pack(signatures[name], *tally) for name, tally in tallies.items())
    return KnownFiles(shape=shape, tallies=b"".join(stored))
